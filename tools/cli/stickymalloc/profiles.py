"""Reads heap profiles. docs/profiles.md describes their format."""

import bisect
import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from stickymalloc.errors import CommandError
from stickymalloc.report_text import unescape
from stickymalloc.reports import Frame

VERSION = 1
NUMBER = r"(\d{1,20})"
HEX = r"([0-9a-f]{1,16})"
# jemalloc's own profiles begin in the second way.
START = re.compile(r"\s*+(heap profile:|heap_v2/)")
HEADER = re.compile(rf"# stickymalloc-profile {NUMBER}(?: process {NUMBER} reason (\w+))?")
SITE = re.compile(rf"{NUMBER}: {NUMBER} \[\d+: \d+\] @((?: 0x[0-9a-f]{{1,16}})+)")
MODULE = re.compile(rf"# base 0x{HEX} build-id ?([0-9a-f]*)")
MAPPING = re.compile(rf"{HEX}-{HEX} r-xp [0-9a-f]+ 00:00 0 ?(.*)")
MAPPINGS_BEGIN, END = "MAPPED_LIBRARIES:", "# end"


class Site(NamedTuple):
    size: int  # in bytes
    objects: int
    addresses: str  # as in the file, since few of a folder's sites are ever shown


class Mapping(NamedTuple):
    start: int
    end: int
    base: int
    build_id: str
    path: str


@dataclass(frozen=True)
class Profile:
    source: str
    process: int
    reason: str  # growth, request or exit
    sites: list[Site]
    mappings: list[Mapping]  # in order of address

    @cached_property
    def size(self) -> int:
        return sum(site.size for site in self.sites)

    def frame_at(self, pc: int) -> Frame:
        place = bisect.bisect_left(self.mappings, pc, key=lambda mapping: mapping.start)
        if place == 0 or not (mapping := self.mappings[place - 1]).base < pc <= mapping.end:
            return Frame(pc)
        return Frame(pc, mapping.path or None, mapping.build_id or None, pc - mapping.base)

    def stack_of(self, site: Site) -> list[Frame]:
        first, *others = (int(word, 16) for word in site.addresses.split())
        return [self.frame_at(pc) for pc in (first + 1, *others)]


def mappings_of(lines: list[str], source: str, first: int) -> list[Mapping]:
    """`first` is the number of the first line."""
    found, module = [], None
    for number, line in enumerate(lines, first):
        if module and (match := MAPPING.fullmatch(line)):
            start, end, base = (int(text, 16) for text in (match[1], match[2], module[1]))
            found.append(Mapping(start, end, base, module[2], unescape(match[3])))
            module = None
        elif not (module := MODULE.fullmatch(line)) and line and not line.startswith("#"):
            raise CommandError(f"{source}:{number}: expected a mapping, found {line!r:.40}")
    return sorted(found)


def parse(text: str, source: str) -> Profile:
    """`text` begins as START says."""
    lines = [line.strip() for line in text.strip().split("\n")]
    header = HEADER.match(lines[1]) if len(lines) > 1 else None
    if header is None:
        raise CommandError(f"{source}: this heap profile is not stickymalloc's; try jeprof")
    if int(header[1]) != VERSION:
        raise CommandError(
            f"{source}: the profile has format version {header[1]}, "
            f"and this stickymalloc reads only version {VERSION}"
        )
    if header[2] is None or lines[-1] != END or MAPPINGS_BEGIN not in lines:
        raise CommandError(f"{source}: the profile is cut off, or is still being written")
    if lines.count(END) > 1:
        raise CommandError(f"{source}: this is several profiles in a row; name each by itself")
    middle = lines.index(MAPPINGS_BEGIN)
    mappings = mappings_of(lines[middle + 1 :], source, middle + 2)
    sites = []
    for number, line in enumerate(lines[1:middle], 2):
        if match := SITE.fullmatch(line):
            sites.append(Site(int(match[2]), int(match[1]), match[3]))
        elif line and not line.startswith("#"):
            raise CommandError(f"{source}:{number}: expected a site, found {line!r:.40}")
    return Profile(source, int(header[2]), header[3], sites, mappings)
