"""The little that the command needs to know of an ELF file."""

import mmap
import os
import re
import stat
import struct
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from stickymalloc.errors import CommandError

MACHINES = {3: "i386", 40: "arm", 62: "x86-64", 183: "arm64", 243: "riscv"}
PT_LOAD, PT_INTERP, PT_NOTE = 1, 3, 4
SHT_SYMTAB, SHT_DYNAMIC, SHT_DYNSYM = 2, 6, 11
DT_NEEDED = 1
STT_FUNC, STT_GNU_IFUNC = 2, 10
NT_GNU_BUILD_ID = 3


class ElfError(CommandError):
    """The file cannot be read, is not ELF, or is damaged."""


class Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int  # in the file
    alignment: int


class Section(NamedTuple):
    name: int  # its place among the names of sections
    kind: int
    offset: int
    size: int
    link: int  # the number of the section that has its strings


class Symbol(NamedTuple):
    name: str  # mangled
    address: int
    size: int


class Elf:
    """Of a file that is not 64-bit and little-endian, only `machine` is known."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        try:
            if not stat.S_ISREG(os.stat(path).st_mode):
                raise ElfError(f"{path} is not a regular file")
            with self.path.open("rb") as stream:
                if stream.read(4) != b"\x7fELF":
                    raise ElfError(f"{path} is not an ELF file")
                self._data = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        except OSError as error:
            raise ElfError(f"cannot read {path}: {error.strerror}") from error
        except ValueError as error:
            raise ElfError(f"cannot read {path!r}: {error}") from error
        width, order, number = self._unpack("4xBB12xH", 0)
        self.machine: str = MACHINES.get(number, f"machine {number}")
        self.segments: list[Segment] = []
        self._headers, self._names_section = range(0), 0
        if (width, order) != (2, 1):
            self.machine += " (32-bit)" if width == 1 else " (big-endian)"
            return
        segments, sections, segment_count, section_count = self._unpack("QQ8xH2xH", 32)
        for offset in range(segments, segments + 56 * segment_count, 56):
            self.segments.append(Segment(*self._unpack("I4xQQ8xQ8xQ", offset)))
        self._headers = range(sections, sections + 64 * section_count, 64)
        (self._names_section,) = self._unpack("H", 62)

    def _unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        if offset + struct.calcsize("<" + layout) > len(self._data):
            raise ElfError(f"{self.path} is cut short or damaged")
        return struct.unpack_from("<" + layout, self._data, offset)

    def _string(self, offset: int) -> str:
        offset = min(offset, len(self._data))
        return os.fsdecode(self._data[offset : max(offset, self._data.find(b"\0", offset))])

    @property
    def interpreter(self) -> str | None:
        """The dynamic loader, or None for a static program or a library."""
        return next((self._string(s.offset) for s in self.segments if s.kind == PT_INTERP), None)

    def notes(self) -> Iterator[tuple[bytes, int, bytes]]:
        """The owner, type and contents of each note."""
        for segment in self.segments:
            if segment.kind != PT_NOTE:
                continue
            mask = 7 if segment.alignment == 8 else 3
            offset = segment.offset
            while offset + 12 <= segment.offset + segment.size:
                owner_size, size, kind = self._unpack("III", offset)
                start = (offset + 12 + owner_size + mask) & ~mask
                owner = self._data[offset + 12 : offset + 12 + owner_size].rstrip(b"\0")
                yield owner, kind, self._data[start : start + size]
                offset = (start + size + mask) & ~mask

    @cached_property
    def build_id(self) -> str | None:
        for owner, kind, contents in self.notes():
            if (owner, kind) == (b"GNU", NT_GNU_BUILD_ID):
                return contents.hex()
        return None

    def read(self, address: int, size: int) -> bytes:
        """The bytes that are loaded at `address`; fewer or none where the file has none."""
        for segment in self.segments:
            inside = address - segment.address
            if segment.kind == PT_LOAD and 0 <= inside < segment.size:
                start = segment.offset + inside
                return self._data[start : start + min(size, segment.size - inside)]
        return b""

    @cached_property
    def _sections(self) -> list[Section]:
        return [Section(*self._unpack("II16xQQI", header)) for header in self._headers]

    def _with_strings(self, *kinds: int) -> Iterator[tuple[Section, Section]]:
        for section in self._sections:
            if section.kind in kinds and section.link < len(self._sections):
                yield section, self._sections[section.link]

    def _named(self, name: str) -> list[Section]:
        if self._names_section >= len(self._sections):
            return []
        names = self._sections[self._names_section].offset
        return [each for each in self._sections if self._string(names + each.name) == name]

    def _holds(self, section: Section, data: bytes) -> bool:
        start, end = (
            min(at, len(self._data)) for at in (section.offset, section.offset + section.size)
        )
        return self._data.find(data, start, end) >= 0

    def has_section(self, name: str) -> bool:
        return bool(self._named(name))

    def has_constant(self, data: bytes) -> bool:
        return bool(data) and any(self._holds(each, data) for each in self._named(".rodata"))

    @property
    def needed(self) -> list[str]:
        """The libraries that it is linked with."""
        entries = (
            (*self._unpack("QQ", entry), strings.offset)
            for table, strings in self._with_strings(SHT_DYNAMIC)
            for entry in range(table.offset, table.offset + table.size, 16)
        )
        return [self._string(strings + name) for tag, name, strings in entries if tag == DT_NEEDED]

    def _entries(self, table: Section) -> Iterator[tuple[Any, ...]]:
        """Of each symbol: the place of its name, its kind, section, address and size."""
        entries = range(table.offset, table.offset + table.size, 24)
        return (self._unpack("IBxHQQ", entry) for entry in entries)

    def _functions_in(self, table: Section, strings: Section) -> Iterator[Symbol]:
        for name, info, section, address, length in self._entries(table):
            if info & 15 in (STT_FUNC, STT_GNU_IFUNC) and section != 0:
                yield Symbol(self._string(strings.offset + name), address, length)

    def imports(self, pattern: str) -> bool:
        """Whether it takes a symbol with such a name from a library."""
        return any(
            section == 0 and re.fullmatch(pattern, self._string(strings.offset + name))
            for table, strings in self._with_strings(SHT_DYNSYM)
            for name, _, section, _, _ in self._entries(table)
        )

    def functions(self, *, dynamic_only: bool = False) -> list[Symbol]:
        """The functions that the file defines, by address."""
        tables = self._with_strings(SHT_DYNSYM, *[SHT_SYMTAB] * (not dynamic_only))
        found = {symbol for table in tables for symbol in self._functions_in(*table)}
        return sorted(found, key=lambda symbol: (symbol.address, symbol.name))

    def defines(self, names: Collection[str], *, dynamic_only: bool = False) -> bool:
        """Whether one of them is among its functions. Quick where the name does not occur."""
        return any(
            symbol.name in names
            for table, strings in self._with_strings(SHT_DYNSYM, *[SHT_SYMTAB] * (not dynamic_only))
            if any(self._holds(strings, name.encode() + b"\0") for name in names)
            for symbol in self._functions_in(table, strings)
        )
