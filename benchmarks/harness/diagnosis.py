"""What it costs to look for a bug or a leak in the real programs."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

from harness import allocators, programs, tables
from harness.measure import BenchmarkError, Run, find_program, interleave, run
from harness.settings import Settings, progress
from harness.workloads import PROGRAMS, workload

PLAIN, CHECK, MEMCHECK = "glibc", "stickymalloc check", "Memcheck"
REPORTED = 23  # the status of `check` then
# Both tools look for the same leaks.
MEMCHECK_OPTIONS = ("--leak-check=full", "--errors-for-leak-kinds=definite,indirect")
OUR_REPORT = re.compile(rb"^stickymalloc: [a-z]+-[a-z-]+ o[nf] ", re.MULTILINE)
MEMCHECK_SUMMARY = re.compile(rb"ERROR SUMMARY: \d+ errors from (\d+) contexts")


def _run_with_each(name: str, tools: dict[str, list[str]], settings: Settings) -> programs.Runs:
    plain = workload(name, settings.size)
    expected = run(plain).stdout

    def take(label: str) -> Run:
        result = run(replace(plain, argv=[*tools[label], *plain.argv]), statuses=(0, REPORTED))
        if result.stdout != expected:
            raise BenchmarkError(f"{name} prints something else under {label}")
        return result

    return interleave(tools, settings.rounds, take)


def measure_check(settings: Settings, prefix: Path) -> None:
    command = prefix.resolve() / "bin/stickymalloc"
    if not command.is_file():
        raise BenchmarkError(f"{command} is missing: --prefix names an installed tree")
    tools = {
        PLAIN: [],
        CHECK: [str(command), "check", "--"],
        MEMCHECK: [find_program("valgrind", "valgrind"), *MEMCHECK_OPTIONS],
    }
    runs = {}
    for name in settings.chosen(PROGRAMS):
        progress(name)
        runs[name] = _run_with_each(name, tools, settings)
    tables.print_ratios("time", programs.column(runs, "seconds"), tables.seconds)
    tables.print_ratios("peak RSS", programs.column(runs, "peak_bytes"), tables.mebibytes)
    found = {
        name: {
            CHECK: [len(OUR_REPORT.findall(each.stderr)) for each in row[CHECK]],
            MEMCHECK: [int(MEMCHECK_SUMMARY.findall(each.stderr)[-1]) for each in row[MEMCHECK]],
        }
        for name, row in runs.items()
    }
    tables.print_medians("places reported", found, "{:.0f}".format)


def measure_profile(settings: Settings, library: Path, *, instructions: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        contenders = {
            allocators.OURS: allocators.preload(library),
            "profile=DIR": allocators.preload(library, f"profile={folder}"),
        }
        settings = replace(settings, allocators=contenders)
        if instructions:
            programs.count_instructions(settings, None)
        else:
            programs.measure(settings)
        if not any(Path(folder).iterdir()):
            raise BenchmarkError(f"{library} wrote no profile")
