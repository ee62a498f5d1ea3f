"""Finds reports in saved stderr, syslog, logcat and tombstones, among other lines."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from stickymalloc.errors import Complain, refuse
from stickymalloc.reports import Frame, Leak, Report, Subject

NUMBER = r"\d{1,20}"
HEX = r"0x[0-9a-fA-F]{1,16}"
BUILD_ID = r"\s+\(BuildId:\s+(?P<build_id>[0-9a-fA-F]+)\)"
SUMMARY = re.compile(
    r"stickymalloc:\s+(?P<kind>[a-z]+(?:-[a-z]+)+)\s+(?:on\s+(?P<access>read|write|free|access)|"
    rf"of\s+(?P<size>{NUMBER})\s+bytes?\s+in\s+(?P<objects>{NUMBER})\s+objects?,\s+(?P<in>in)?direct)\b"
    r".*?(?=stickymalloc:\s+[a-z]+-|$)"  # the next may begin where this one was cut off
)
LAST_LINE = re.compile(r'turns\sthis\sinto\ssource\slines[^"]*$')
SUBJECT = re.compile(
    rf", (?P<distance>{NUMBER}) bytes? (?P<side>before|inside|past)(?: the \w+ of)? the "
    r"(?P<freed>freed |ended )?(?P<isolated>isolated )?(?P<storage>heap|stack|global) object"
    rf"(?: '(?P<name>.*)')? of (?P<size>{NUMBER}) bytes? at (?P<start>{HEX})"
)
FOUND_BY = re.compile(r", found by ([^:]+)")
DECLARED = re.compile(rf"\bdeclared at (?P<file>.*):(?P<line>{NUMBER})$")
PROCESS = re.compile(
    r"\bin thread \d+.* of process \d+, mode (?P<mode>\w+)(?:, program (?P<program>.+))?"
)
HEADING = re.compile(r"\b(?P<name>stack|allocated at|freed at):$")
FRAME = re.compile(rf"#({NUMBER})\s+({HEX})\s+(\(.*)")
PLACE = re.compile(
    rf"\((?:(?P<module>.+)\+(?P<offset>{HEX})|unknown module)\)"
    rf"(?:{BUILD_ID})?(?P<exact>\s+<- fault)?"
)
TOMBSTONE_FRAME = re.compile(
    rf"#(?P<number>{NUMBER}) pc (?P<offset>[0-9a-f]{{1,16}})\s+(?P<module>.+?)(?: \(|$)"
)
# Whose line it is, by syslog's tag or logcat's usual forms.
SENDER = re.compile(r"\[(\d+)\]: |\(\s*(\d+)\): |\d\d:\d\d\.\d+ +(\d+) +\d+ [VDIWEF] ")
# Passes over the bulk of a large log.
OF_INTEREST = re.compile(r"stickymalloc:|#\d|stack:|backtrace:|ed\sat|in\sthread|turns\sthis")
COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# No line of a report is this long, and the patterns above are slow on one that is.
LONGEST_LINE = 8192


def unescape(text: str) -> str:
    raw = text.encode(errors="surrogateescape")
    return os.fsdecode(re.sub(rb"\\x([0-9a-f]{2})", lambda m: bytes([int(m[1], 16)]), raw))


def report_of(match: re.Match[str], summary: str, source: str) -> Report:
    report = Report(source, summary, match["kind"], match["access"] or "access")
    if match["size"]:
        report.leak = Leak(int(match["size"]), int(match["objects"]), bool(match["in"]))
    report.tolerated = summary.endswith(": tolerated by the policy")
    if found_by := FOUND_BY.search(summary):
        report.found_by = found_by[1]
    if subject := SUBJECT.search(summary):
        report.subject = Subject(
            start=int(subject["start"], 16),
            size=int(subject["size"]),
            storage=subject["storage"],
            side=subject["side"].replace("past", "after"),
            distance=int(subject["distance"]),
            freed=bool(subject["freed"]),
            isolated=bool(subject["isolated"]),
            name=subject["name"],
        )
    return report


@lru_cache(4096)
def place_of(text: str) -> tuple[str | None, str | None, int, bool] | None:
    """The fields of a frame after its address. A log repeats these, though addresses change."""
    if not (match := PLACE.match(text)):
        return None
    module, build_id = match["module"], match["build_id"]
    offset = int(match["offset"] or "0", 16)
    return module and unescape(module), build_id and build_id.lower(), offset, bool(match["exact"])


def tombstone_frame_of(match: re.Match[str]) -> Frame:
    """debuggerd gives no absolute address, and has already stepped back from a return address."""
    build_id = re.search(BUILD_ID, match.string)
    offset = int(match["offset"], 16)
    # base.apk!libapp.so is a library that was loaded from inside the package.
    module = match["module"].replace("!", "/") if match["module"].startswith("/") else None
    return Frame(offset, module, build_id["build_id"] if build_id else None, offset, exact=True)


@dataclass
class Reading:
    """A report whose further lines may still come."""

    report: Report
    is_tombstone: bool
    frames: list[Frame] | None = None

    def add(self, number: str, frame: Frame) -> None:
        # A frame out of sequence is another tool's, or another process's.
        if self.frames is not None and int(number) == len(self.frames):
            self.frames.append(frame)

    def take(self, line: str) -> None:
        report = self.report
        if self.is_tombstone:
            # Only the first backtrace is the crashed thread's.
            if line.endswith("backtrace:"):
                self.frames = None if report.stack else report.stack
            elif match := TOMBSTONE_FRAME.search(line):
                self.add(match["number"], tombstone_frame_of(match))
        elif (match := FRAME.search(line)) and (place := place_of(match[3])):
            self.add(match[1], Frame(int(match[2], 16), *place))
        elif LAST_LINE.search(line):
            report.cut_off = False
        elif match := HEADING.search(line):
            lists = {"stack": report.stack, "allocated at": report.allocated_at}
            self.frames = lists.get(match["name"], report.freed_at)
        elif match := PROCESS.search(line):
            report.mode = match["mode"]
            report.executable = match["program"] and unescape(match["program"])
        elif (match := DECLARED.search(line)) and report.subject:
            file = unescape(match["file"])
            report.subject = replace(report.subject, file=file, line=int(match["line"]))


def without_repeats(readings: list[Reading]) -> list[Report]:
    """A tombstone repeats the first line of a report, and may quote the whole from the log."""
    repeated = {reading.report.summary for reading in readings if reading.is_tombstone}
    fullest: dict[str, Report] = {}
    for reading in sorted(readings, key=lambda r: (bool(r.report.stack), not r.is_tombstone)):
        fullest[reading.report.summary] = reading.report
    reports = (reading.report for reading in readings)
    return [r for r in reports if r.summary not in repeated or fullest[r.summary] is r]


def lines_of_interest(text: str) -> Iterator[tuple[int, str, str]]:
    """With their numbers, and what a logger has put in front. Other lines cost no step."""
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n") + "\n"
    text = COLOUR.sub("", text).replace("\xa0", " ")
    number, end = 0, 0
    while match := OF_INTEREST.search(text, end):
        middle = match.start()
        start = text.rfind("\n", 0, middle) + 1
        number += 1 if start == end else text.count("\n", end, start) + 1
        end = text.index("\n", middle) + 1
        line = text[start:end]
        yield number, line[: middle - start][-LONGEST_LINE:], line[-LONGEST_LINE:].rstrip()


@lru_cache(256)
def sender_of(lead: str) -> tuple[str, ...]:
    return found.groups() if (found := SENDER.search(lead)) else ()


def parse(text: str, source: str, complain: Complain = refuse) -> list[Report]:
    readings: list[Reading] = []
    by_sender: dict[tuple[str, ...], Reading] = {}
    for number, lead, line in lines_of_interest(text):
        if '"summary":' in line:  # of a JSON report
            continue
        sender = sender_of(lead)
        matches = list(SUMMARY.finditer(line)) if "stickymalloc:" in line else ()
        for match in matches:
            is_tombstone = line[: match.start()].endswith("Abort message: '")
            summary = match[0].removesuffix("'" * is_tombstone)
            report = report_of(match, summary, f"{source}:{number}")
            report.cut_off = not is_tombstone
            readings.append(Reading(report, is_tombstone))
            by_sender[sender] = readings[-1]
        if readings and not matches:
            by_sender.get(sender, readings[-1]).take(line)
        elif not readings and LAST_LINE.search(line):
            complain(f"{source}:{number}: the start of this report is cut off")
    return without_repeats(readings)
