"""Turn reports into functions, files, lines and source.

A FILE is a JSON report, a report_dir, saved stderr, syslog, logcat, a Docker log, a tombstone, or
- for standard input. Reports of one kind from one place are shown once, with their number.
"""

import argparse
import itertools
import os
from collections.abc import Hashable, Iterator
from pathlib import Path

from stickymalloc import report_files
from stickymalloc.errors import CommandError, one_line, say, show, warn
from stickymalloc.reports import Frame, Report
from stickymalloc.symbols import Location, symbolize_frames, symbolizer

CONTEXT_LINES = 2
SOURCES_NAMED = 3
DEEPEST_STACK = 64
SYSTEM_SOURCE = ("/usr/include/", "/usr/lib/")

Locations = dict[Frame, list[Location]]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument(
        "--symbols",
        action="append",
        default=[],
        type=Path,
        metavar="PATH",
        help="a binary or debug file, or a folder of them, to try first; may be repeated",
    )


def identity(report: Report) -> Hashable:
    """What stays the same when one bug strikes twice, whatever the addresses were."""
    if not report.stack:
        return report.summary
    places = tuple((frame.build_id or frame.module, frame.offset) for frame in report.stack)
    return report.kind, report.access, places


def beginning(report: Report, depth: int) -> Hashable:
    """Without build ids, which a cut may have taken."""
    places = tuple((frame.module, frame.offset) for frame in report.stack[:depth])
    return report.kind, report.access, places or report.summary


def grouped(reports: list[Report]) -> list[list[Report]]:
    """One that is cut off joins the first group that begins as it does."""
    groups: dict[Hashable, list[Report]] = {}
    by_beginning: dict[Hashable, Hashable] = {}
    for report in sorted(reports, key=lambda r: (r.cut_off, -len(r.stack) * r.cut_off)):
        key = identity(report)
        if report.cut_off and key not in groups:
            key = by_beginning.get(beginning(report, len(report.stack)), key)
        if key not in groups:
            for depth in range(min(len(report.stack), DEEPEST_STACK) + 1):
                by_beginning.setdefault(beginning(report, depth), key)
        groups.setdefault(key, []).append(report)
    return list(groups.values())


def excerpt(location: Location) -> list[str]:
    file, line = location.file, location.line
    if file is None or line is None or not os.path.isfile(file):
        return []
    if os.path.normpath(file).startswith(SYSTEM_SOURCE):
        return []
    try:
        with open(file, encoding="utf-8-sig", errors="replace") as stream:
            window = itertools.islice(
                enumerate(stream, 1), max(line - 1 - CONTEXT_LINES, 0), line + CONTEXT_LINES
            )
            return [
                f"      {'>' if number == line else ' '} {number:5} | {text}".rstrip()
                for number, text in window
            ]
    except OSError:
        return []


def describe_stack(title: str, frames: list[Frame], locations: Locations) -> Iterator[str]:
    """The first frame whose source is at hand gets an excerpt."""
    if frames:
        yield f"  {title}:"
    shown: list[str] = []
    for number, frame in enumerate(frames):
        address = f"{frame.module}+{frame.offset:#x}" if frame.module else f"{frame.pc:#x}"
        found = locations.get(frame) or [Location(None, None, None)]
        for depth, location in enumerate(found, 1):
            place = f"{location.file}:{location.line}" if location.file else f"({address})"
            inlined = " (inlined)" if depth < len(found) else ""
            yield f"    #{number} {location.function or '??'} {place}{inlined}"
            if not shown:
                shown = excerpt(location)
                yield from shown


def fullest(group: list[Report]) -> Report:
    return max(group, key=lambda report: bool(report.allocated_at) + bool(report.freed_at))


def some_of(names: list[str]) -> str:
    more = len(names) - SOURCES_NAMED
    return ", ".join(names[:SOURCES_NAMED]) + f" and {more} more" * (more > 0)


def describe(group: list[Report], locations: Locations) -> Iterator[str]:
    report = fullest(group)
    yield report.summary
    sources = some_of([member.source for member in group])
    yield f"  seen {'once' if len(group) == 1 else f'{len(group)} times'}: {sources}"
    if programs := sorted({member.executable for member in group if member.executable}):
        hosts = sorted({member.host for member in group if member.host})
        times = [member.time for member in group if member.time]
        where = f"  in {some_of(programs)}" + f" on {some_of(hosts)}" * bool(hosts)
        yield where + (f", last at {max(times)}" if times else "")
    if report.subject and report.subject.file:
        yield f"  declared at {report.subject.file}:{report.subject.line}"
    yield from describe_stack("stack", report.stack, locations)
    yield from describe_stack("allocated at", report.allocated_at, locations)
    yield from describe_stack("freed at", report.freed_at, locations)


def load_all(paths: list[Path]) -> tuple[list[Report], bool]:
    """One bad file does not hide the others. Also returns whether all could be read."""
    reports: list[Report] = []
    problems: list[str] = []
    for path in paths:
        known = len(reports) + len(problems)
        reports += report_files.load(path, problems.append)
        if len(reports) + len(problems) == known:
            problems.append(f"no report in {report_files.name_of(path)}")
    if cut := [report.source for report in reports if report.cut_off]:
        problems.append(f"{some_of(cut)}: the report is cut off, or mixed with another")
    for problem in problems:
        say(f"error: {problem}")
    return reports, not problems


def execute(args: argparse.Namespace) -> int:
    for place in args.symbols:
        if not place.exists():
            raise CommandError(f"--symbols {place}: no such file or folder")
    reports, all_read = load_all(args.files)
    if not reports:
        return 1
    groups = grouped(reports)

    locations: Locations = {}
    try:
        symbolizer()
    except CommandError as error:
        warn(f"{error}; frames are left as addresses")
    else:
        shown = map(fullest, groups)
        frames = [f for r in shown for f in (*r.stack, *r.allocated_at, *r.freed_at)]
        locations = symbolize_frames(frames, args.symbols)

    for group in sorted(groups, key=len, reverse=True):
        show("".join(f"{one_line(line)}\n" for line in describe(group, locations)))
    print(f"{len(reports)} report{'s' * (len(reports) > 1)}, {len(groups)} distinct")
    return 0 if all_read else 1
