"""What an allocator costs short processes."""

import re
import tempfile
from pathlib import Path

from harness import tables
from harness.figures import probe
from harness.measure import BASE_ENVIRONMENT, Command, find_program, interleave, run
from harness.settings import Settings, progress
from harness.workloads import FOLDER

MEMORY = "memory"
# The program, its Debian package, its arguments, and how often it runs in a round.
COMMANDS = {
    "true": ("true", "coreutils", [], 100),
    "ls": ("ls", "coreutils", ["/"], 100),
    "script": ("sh", "dash", [str(FOLDER / "tidy.sh"), "."], 1),
    "make": ("make", "make", ["-B", "-f", str(FOLDER / "small.mk")], 1),
}


def _times(settings: Settings, name: str, folder: Path) -> dict[str, list[float]]:
    program, package, arguments, count = COMMANDS[name]
    launcher = (settings.built("startup"), settings.scaled(count))
    commands = {}
    for label, env in settings.allocators.items():
        variables = (f"{key}={value}" for key, value in (BASE_ENVIRONMENT | env).items())
        words: list[str | Path] = [
            *launcher,
            *variables,
            find_program(program, package),
            *arguments,
        ]
        commands[label] = Command(words, cwd=folder)
    return probe(commands, settings.rounds)["time"]


def _private_bytes(command: Command) -> float:
    return int(re.findall(rb"Anonymous: +(\d+)", run(command).stdout)[0]) * 1024


def measure(settings: Settings) -> None:
    chosen, times = settings.chosen([*COMMANDS, MEMORY]), {}
    for name in filter(COMMANDS.__contains__, chosen):
        progress(name)
        with tempfile.TemporaryDirectory() as folder:
            times[name] = _times(settings, name, Path(folder))
    if times:
        tables.print_ratios("time", times, tables.seconds, mean=False)
    if MEMORY in chosen:
        cats = settings.under_each(Command(["cat", "/proc/self/smaps_rollup"]))
        sizes = interleave(cats, settings.rounds, lambda label: _private_bytes(cats[label]))
        tables.print_medians("private memory", {"cat": sizes}, lambda n: f"{n / 1024:.0f} KiB")
