"""Turn reports and heap profiles into functions, files, lines and source.

A FILE is a JSON report, a report_dir, saved stderr, syslog, logcat, a Docker log, a tombstone, or
- for standard input. Reports of one kind from one place are shown once, with their number.
A FILE may also be a heap profile or a folder of them; the sites that hold most are then listed.
"""

import argparse
import gc
import itertools
import os
from collections.abc import Hashable, Iterable, Iterator
from functools import cache
from pathlib import Path

from stickymalloc import profile_summary, report_files
from stickymalloc.errors import CommandError, one_line, printable, say, warn
from stickymalloc.profiles import Profile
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


def places_of(frames: list[Frame]) -> Hashable:
    return tuple((frame.build_id or frame.module, frame.offset) for frame in frames)


def identity(report: Report) -> Hashable:
    """What stays the same when one bug strikes twice, whatever the addresses were."""
    if report.leak and report.allocated_at:
        return report.kind, report.leak.indirect, places_of(report.allocated_at)
    if not report.stack:
        return report.summary
    return report.kind, report.access, places_of(report.stack)


def beginning(report: Report, depth: int) -> Hashable:
    """Without build ids, which a cut may have taken."""
    places = tuple((frame.module, frame.offset) for frame in report.stack[:depth])
    return report.kind, report.access, places or report.summary


def grouped(reports: list[Report]) -> list[list[Report]]:
    """One that is cut off joins the first group that begins as it does."""
    groups: dict[Hashable, list[Report]] = {}
    by_beginning: dict[Hashable, Hashable] = {}
    cut_depths = {len(report.stack) for report in reports if report.cut_off}
    for report in sorted(reports, key=lambda r: (r.cut_off, -len(r.stack) * r.cut_off)):
        key = identity(report)
        if report.cut_off and key not in groups:
            key = by_beginning.get(beginning(report, len(report.stack)), key)
        if key not in groups:
            for depth in cut_depths.intersection(range(min(len(report.stack), DEEPEST_STACK) + 1)):
                by_beginning.setdefault(beginning(report, depth), key)
        groups.setdefault(key, []).append(report)
    return list(groups.values())


@cache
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


def leaked(report: Report) -> int:
    return report.leak.size if report.leak else 0


def fullest(group: list[Report]) -> Report:
    return max(group, key=lambda r: (bool(r.allocated_at) + bool(r.freed_at), leaked(r)))


def importance(group: list[Report]) -> tuple[bool, int, int]:
    """Bugs by their number, then leaks by their size."""
    return group[0].leak is None, max(map(leaked, group)), len(group)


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


def load_all(paths: list[Path]) -> tuple[list[Report], list[Profile], bool]:
    """One bad file does not hide the others. Also returns whether all could be read."""
    reports: list[Report] = []
    profiles: list[Profile] = []
    problems: list[str] = []
    for path in paths:
        known = len(problems)
        files = report_files.files_of(path, (".json", ".heap"))
        found = list(report_files.contents_of(files, problems.append))
        if not found and len(problems) == known:
            problems.append(f"no report in {report_files.name_of(path)}")
        reports += (each for each in found if isinstance(each, Report))
        profiles += profile_summary.select([each for each in found if isinstance(each, Profile)])
    if cut := [report.source for report in reports if report.cut_off]:
        problems.append(f"{some_of(cut)}: the report is cut off, or mixed with another")
    for problem in problems:
        say(f"error: {problem}")
    return reports, profiles, not problems


def locate(frames: Iterable[Frame], symbols: list[Path]) -> Locations:
    try:
        symbolizer()
    except CommandError as error:
        warn(f"{error}; frames are left as addresses")
        return {}
    return symbolize_frames(frames, symbols)


def show_paragraph(lines: Iterable[str]) -> None:
    print("".join([f"{printable(one_line(line))}\n" for line in lines]))


def show_reports(reports: list[Report], symbols: list[Path]) -> None:
    groups = grouped(reports)
    shown = map(fullest, groups)
    locations = locate(
        (f for r in shown for f in (*r.stack, *r.allocated_at, *r.freed_at)), symbols
    )
    for group in sorted(groups, key=importance, reverse=True):
        show_paragraph(describe(group, locations))
    print(f"{len(reports)} report{'s' * (len(reports) > 1)}, {len(groups)} distinct")


def show_profile(profile: Profile, symbols: list[Path]) -> None:
    sites = profile_summary.largest_sites(profile)
    stacks = [profile.stack_of(site) for site in sites]
    locations = locate(itertools.chain(*stacks), symbols)
    show_paragraph([profile_summary.heading(profile, sites)])
    for site, stack in zip(sites, stacks, strict=True):
        show_paragraph(describe_stack(profile_summary.share(site, profile), stack, locations))


def execute(args: argparse.Namespace) -> int:
    for place in args.symbols:
        if not place.exists():
            raise CommandError(f"--symbols {place}: no such file or folder")
    gc.disable()  # it would go through a large log's objects again and again, and find no cycle
    reports, profiles, all_read = load_all(args.files)
    for profile in profiles:
        show_profile(profile, args.symbols)
    if reports:
        show_reports(reports, args.symbols)
    return 0 if all_read else 1
