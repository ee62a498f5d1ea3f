"""Where sweep=1 costs most: pauses with a large heap, and runtimes with a heap of their own."""

from harness import tables
from harness.figures import probe
from harness.measure import Command, find_program
from harness.settings import Settings, progress
from harness.workloads import FOLDER

HEAP_MEBIBYTES = {"1GiB": 1024, "10GiB": 10240}
# The Debian package, and the arguments before the number of buffers.
RUNTIMES = {
    "node": ("nodejs", ["buffers.js"]),
    "java": ("default-jdk-headless", ["-XX:MaxDirectMemorySize=256m", "Buffers.java"]),
}
BUFFERS = 200000


def measure(settings: Settings) -> None:
    pauses, times = {}, {}
    for name in settings.chosen([*HEAP_MEBIBYTES, *RUNTIMES]):
        progress(name)
        if name in HEAP_MEBIBYTES:
            size = settings.scaled(HEAP_MEBIBYTES[name])
            commands = settings.under_each(Command([settings.built("pause"), size]))
            pauses[f"{size} MiB"] = probe(commands, settings.rounds)["longest"]
        else:
            package, arguments = RUNTIMES[name]
            words = [find_program(name, package), *arguments, settings.scaled(BUFFERS)]
            commands = settings.under_each(Command(words, cwd=FOLDER))
            times[name] = probe(commands, settings.rounds)["time"]
    if pauses:
        tables.print_medians("longest pause", pauses, tables.seconds)
    if times:
        tables.print_ratios("churning native buffers", times, tables.seconds, mean=False)
