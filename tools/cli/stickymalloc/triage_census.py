"""What the processes of a run have counted. src/report/census.cpp writes the file."""

import contextlib
import struct
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from stickymalloc.policy_rule import MAX_FRAMES

HEADER = struct.Struct("=4Q")
SITE = struct.Struct(f"={4 + MAX_FRAMES}Q")
SITES = 1 << 17


class Site(NamedTuple):
    objects: int
    sizes: tuple[int, int]
    frames: tuple[int, ...]


@dataclass
class Census:
    processes: int = 0  # that had the library
    unguarded: int = 0  # objects that got no guard pages
    named: int = 0  # objects that the policy isolated
    reports: int = 0  # that were begun
    sites: list[Site] = field(default_factory=list)

    def through(self, frames: Sequence[int]) -> list[Site]:
        """The stacks that begin with these return addresses."""
        start = tuple(frames)
        return [site for site in self.sites if site.frames[: len(start)] == start]

    def objects(self, frames: Sequence[int]) -> int:
        return sum(site.objects for site in self.through(frames))


@contextlib.contextmanager
def report_dir(prefix: str) -> Iterator[Path]:
    """A new one with an empty census. Its parent is new too, and only we can list or write that."""
    with tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as name:
        # Workers that have become another user can write here, and only they know the name.
        folder = Path(tempfile.mkdtemp(dir=name))
        with (folder / "census").open("xb") as stream:
            stream.truncate(HEADER.size + SITES * SITE.size)
        for path, mode in ((folder.parent, 0o711), (folder, 0o1777), (folder / "census", 0o666)):
            path.chmod(mode)
        yield folder


def load(folder: Path, *, with_sites: bool = True) -> Census:
    with (folder / "census").open("rb") as stream:
        processes, unguarded, named, reports = HEADER.unpack(stream.read(HEADER.size))
        rows = SITE.iter_unpack(stream.read() if with_sites else b"")
    sites = [Site(row[1], (row[2], row[3]), row[4:]) for row in rows if row[0]]
    return Census(processes, unguarded, named, reports, sites)
