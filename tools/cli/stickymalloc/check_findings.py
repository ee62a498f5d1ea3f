"""Takes the reports of a run under `check` out of their folder, and shows them."""

import contextlib
import os
import shutil
import sys
from collections.abc import Hashable
from pathlib import Path

from stickymalloc import report_files
from stickymalloc.commands.report import describe, fullest, grouped, identity, importance, locate
from stickymalloc.errors import one_line, printable, warn
from stickymalloc.reports import Report
from stickymalloc.triage_census import Census

SYSTEM_FOLDERS = ("/bin/", "/sbin/", "/lib", "/usr/bin/", "/usr/sbin/", "/usr/lib")


def is_whole(file: Path) -> bool:
    """The library writes a report piece by piece, and only its last brace starts a line."""
    try:
        return file.read_bytes().endswith(b"\n}\n")
    except OSError:
        return False


def is_the_systems(leak: Report) -> bool:
    """Whether nothing but the system's own programs and libraries had a part in it."""
    paths = [leak.executable, *(frame.module for frame in leak.allocated_at)]
    return all(path is None or path.startswith(SYSTEM_FOLDERS) for path in paths)


def show(reports: list[Report]) -> None:
    if not reports or sys.stderr is None:
        return
    groups = sorted(grouped(reports), key=importance, reverse=True)
    stacks = ((*r.stack, *r.allocated_at, *r.freed_at) for r in map(fullest, groups))
    locations = locate((frame for stack in stacks for frame in stack), [])
    with contextlib.suppress(OSError):
        for group in groups:
            lines = (f"{printable(one_line(line))}\n" for line in describe(group, locations))
            print("".join(lines), file=sys.stderr, flush=True)


class Findings:
    """A bug is shown when it first appears. Leaks wait for the end, to come in order of size."""

    def __init__(self, folder: Path, keep_in: Path | None) -> None:
        self._folder, self._keep_in = folder, keep_in
        self._taken = 0
        self.bugs: dict[Hashable, Report] = {}
        self.leaks: list[Report] = []
        self.leaks_of_system: list[Report] = []
        self.lost = 0  # reports that were made, and did not arrive

    def has_any(self) -> bool:
        return bool(self.bugs or self.leaks or self.lost)

    def _take(self, file: Path) -> list[Report]:
        reports = report_files.load(file, warn)
        self._taken += len(reports)
        for report in reports:
            report.source = f"process {file.name.split('-')[1]}"
        if self._keep_in is not None:
            try:
                shutil.copy(file, self._keep_in)
            except OSError as error:
                warn(f"cannot keep a report in {self._keep_in}: {error.strerror}")
        file.unlink()
        return reports

    def show_new_bugs(self) -> None:
        new: list[Report] = []
        for file in filter(is_whole, report_files.files_of(self._folder)):
            for report in self._take(file):
                if report.leak:
                    self.leaks.append(report)
                elif identity(report) not in self.bugs:
                    new.append(report)
        self.bugs.update((identity(report), report) for report in new)
        show(new)

    def show_the_rest(self, census: Census) -> None:
        self.show_new_bugs()
        self.lost = max(census.reports - self._taken, 0)
        # The shells, makes and compilers of a test suite leave much for exit to free.
        if census.processes > 1:
            self.leaks_of_system = [leak for leak in self.leaks if is_the_systems(leak)]
            self.leaks = [leak for leak in self.leaks if not is_the_systems(leak)]
        show(self.leaks)

    def leaking_programs_of_system(self) -> list[str]:
        return sorted({os.path.basename(leak.executable or "?") for leak in self.leaks_of_system})
