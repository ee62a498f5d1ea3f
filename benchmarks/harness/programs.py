"""Real programs: time and peak memory, or instructions."""

import re
import tempfile
from functools import partial
from pathlib import Path

from harness import tables
from harness.allocators import uses_aliases
from harness.measure import Command, Run, compare, find_program, interleave, peak_pss, run
from harness.settings import Settings, progress
from harness.workloads import PROGRAMS, workload

Runs = dict[str, list[Run]]


def _commands(settings: Settings) -> dict[str, dict[str, Command]]:
    return {
        name: settings.under_each(workload(name, settings.size))
        for name in settings.chosen(PROGRAMS)
    }


def column(runs: dict[str, Runs], field: str) -> tables.Samples:
    return {
        name: {label: [getattr(one, field) for one in taken] for label, taken in row.items()}
        for name, row in runs.items()
    }


def measure(settings: Settings) -> tables.Samples:
    """Prints the tables, and returns the times."""
    commands = _commands(settings)
    runs: dict[str, Runs] = {}
    for name, each in commands.items():
        progress(name)
        runs[name] = compare(each, settings.rounds)

    times = column(runs, "seconds")
    tables.print_ratios("time", times, tables.seconds)
    if "mimalloc" in list(settings.allocators)[1:]:
        means = [str(tables.mean_ratio(times, label, "mimalloc")) for label in settings.allocators]
        tables.print_table(["time against mimalloc", *settings.allocators], [["mean", *means]])
    tables.print_ratios("peak RSS", column(runs, "peak_bytes"), tables.mebibytes)
    baseline = next(iter(settings.allocators))
    if aliased := [label for label, env in settings.allocators.items() if uses_aliases(env)]:
        peaks = {
            name: {label: [peak_pss(each[label])] for label in (baseline, *aliased)}
            for name, each in commands.items()
        }
        tables.print_ratios("peak Pss + page tables", peaks, tables.mebibytes)
    return times


def _instructions(commands: dict[str, Command], prefix: Path, label: str) -> float:
    command = commands[label]
    profile = prefix.with_suffix("." + re.sub(r"\W", "-", label))
    callgrind = [find_program("valgrind", "valgrind"), "--tool=callgrind", "--trace-children=yes"]
    run(Command([*callgrind, f"--callgrind-out-file={profile}", *command.words()], cwd=command.cwd))
    return float(re.findall(r"^summary: (\d+)", profile.read_text(), re.MULTILINE)[0])


def count_instructions(settings: Settings, profiles: Path | None) -> None:
    """Counts do not depend on the machine's load, but they leave out the kernel and the caches."""
    counts = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = (profiles or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        for name, commands in _commands(settings).items():
            progress(name)
            count = partial(_instructions, commands, folder / name)
            counts[name] = interleave(commands, settings.rounds, count)
    tables.print_ratios("instructions", counts, lambda count: f"{count / 1e6:.1f} M")
