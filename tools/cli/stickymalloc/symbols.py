"""From addresses in a module to functions and source lines."""

import bisect
import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from stickymalloc.elf import Elf, ElfError, Symbol
from stickymalloc.errors import CommandError, warn
from stickymalloc.reports import Frame

# Both take the same options and give the same form of answer.
SYMBOLIZERS = {
    "llvm-symbolizer": ["--output-style=GNU"],
    "llvm-symbolizer-19": ["--output-style=GNU"],
    "addr2line": [],
}
DEBUG_FILES = Path("/usr/lib/debug/.build-id")


class Location(NamedTuple):
    function: str | None  # demangled
    file: str | None
    line: int | None


@cache
def symbolizer() -> list[str]:
    for name, options in SYMBOLIZERS.items():
        if path := shutil.which(name):
            return [path, *options, "-a", "-f", "-i", "-C"]
    raise CommandError("neither llvm-symbolizer nor addr2line is installed")


def location_of(function: str, place: str) -> Location:
    file, _, line = re.sub(r" \(discriminator \d+\)$", "", place).rpartition(":")
    known = line.isdecimal() and len(line) < 11 and int(line) > 0 and file not in ("", "??")
    return Location(
        None if function == "??" else function,
        file if known else None,
        int(line) if known else None,
    )


@cache
def known_locations(module: Path) -> dict[int, list[Location]]:
    return {}


def symbolize(module: Path | str, addresses: Iterable[int]) -> dict[int, list[Location]]:
    """For each ELF address, the function there, then each that it was inlined into."""
    known, wanted = known_locations(Path(module)), set(addresses)
    if new := sorted(address for address in wanted if address not in known):
        known.update(run_symbolizer(module, new))
    return {address: known[address] for address in sorted(wanted)}


def run_symbolizer(module: Path | str, wanted: list[int]) -> dict[int, list[Location]]:
    done = subprocess.run(
        [*symbolizer(), "-e", Path(module).absolute()],
        input="".join(f"{address:#x}\n" for address in wanted).encode(),
        capture_output=True,
        env={**os.environ, "DEBUGINFOD_URLS": ""},  # a report's build ids stay on this machine
        check=False,
    )
    result: dict[int, list[Location]] = {address: [] for address in wanted}
    locations: list[Location] = []
    lines = iter(os.fsdecode(done.stdout).split("\n"))
    for line in lines:
        if re.fullmatch(r"0x[0-9a-f]+", line):
            locations = result.get(int(line, 16), [])
        elif line and any(location := location_of(line, next(lines, ""))):
            locations.append(location)
    return result


def function_at(functions: list[Symbol], address: int) -> Symbol | None:
    """`functions` are in order of address. Of a function's several names, the first."""
    end = bisect.bisect(functions, address, key=lambda symbol: symbol.address)
    if end == 0:
        return None
    start = bisect.bisect_left(functions, functions[end - 1].address, key=lambda s: s.address)
    return next((s for s in functions[start:end] if address - s.address < s.size), None)


def debug_file(build_id: str) -> Path:
    return DEBUG_FILES / build_id[:2] / f"{build_id[2:]}.debug"


def find_module_file(module: str, build_id: str | None, places: Iterable[Path] = ()) -> Path:
    """The file that a frame came from: in `places`, at its old path, or among the debug files."""
    recorded = Path(module.removesuffix(" (deleted)"))
    candidates = [place / recorded.name if place.is_dir() else place for place in places]
    if build_id is None:
        candidates = [candidate for candidate in candidates if candidate.name == recorded.name]
    candidates.append(recorded)
    if build_id is not None:
        candidates.append(debug_file(build_id))
    problem = ""
    for candidate in candidates:
        try:
            found = Elf(candidate).build_id
        except ElfError as error:
            problem = str(error) if candidate == recorded else problem
            continue
        if build_id in (None, found):
            return candidate
        if candidate == recorded:
            problem = f"{recorded} has changed: its build id is {found}, the report's {build_id}"
    raise CommandError(problem)


@cache
def file_or_warning(module: str, build_id: str | None, places: tuple[Path, ...]) -> Path | None:
    try:
        return find_module_file(module, build_id, places)
    except CommandError as error:
        warn(f"{error}; its frames are left as addresses")
        return None


def symbolize_frames(
    frames: Iterable[Frame], places: Iterable[Path] = ()
) -> dict[Frame, list[Location]]:
    """Warns once of each module that cannot be had, and gives its frames no location."""
    places = tuple(places)
    result: dict[Frame, list[Location]] = {frame: [] for frame in frames}
    modules: dict[tuple[str, str | None], list[Frame]] = {}
    for frame in result:
        if frame.module is not None:
            modules.setdefault((frame.module, frame.build_id), []).append(frame)
    for (module, build_id), group in modules.items():
        if file := file_or_warning(module, build_id, places):
            locations = symbolize(file, (frame.instruction for frame in group))
            result.update((frame, locations[frame.instruction]) for frame in group)
    return result
