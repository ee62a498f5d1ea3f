"""What the library makes of its options, in a running process or in one that would start now."""

import os
import struct
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from stickymalloc import launch, reader

CONFIG = "STICKYMALLOC_CONFIG"
SYSTEM_FILE = Path("/etc/stickymalloc.conf")
# These follow config/options.h: an Option, and the members of Options from its mark on.
ROW = struct.Struct("<20sBB42sI")
BOOLEAN, CHOICE, LIST, NUMBER, PATH = range(5)
UNSET = 2**32 - 1
PATH_CAPACITY = 1024
MARK = b"stickymalloc-options=2\0\0"
AFTER_MARK = struct.Struct("<4Q2I2?")

# Gives the bytes at an address, up to a number of them.
Memory = Callable[[int, int], bytes]


class Option(NamedTuple):
    key: str
    kind: int
    offset: int
    words: list[str]
    highest: int

    def value(self, memory: Memory, options: int) -> str:
        """Empty if it has none."""
        size = {NUMBER: 4, PATH: 8}.get(self.kind, 1)
        number = int.from_bytes(memory(options + self.offset, size), "little")
        if self.kind == PATH:
            return text_of(memory(number, PATH_CAPACITY))
        if self.kind == LIST:
            return ",".join(word for bit, word in enumerate(self.words) if number >> bit & 1)
        if self.kind == CHOICE and number < len(self.words):
            return self.words[number]
        return "" if number == UNSET else str(number)

    @property
    def takes(self) -> str:
        if self.kind == NUMBER:
            return " or ".join([f"a number from 0 to {self.highest}", *self.words[:1]])
        if self.kind == LIST:
            return f"any of {', '.join(self.words)}, with commas between"
        return {BOOLEAN: "0 or 1", PATH: "a path"}.get(self.kind, f"one of {', '.join(self.words)}")


class Explanation(NamedTuple):
    lines: list[reader.Entry]  # of the file: section, matching (a section too), setting or mistake
    values: dict[str, str]
    complaints: list[str]  # about the variable
    table: list[Option]


class Record(NamedTuple):
    """Of a running process."""

    values: dict[str, str]
    policy_crc: int | None = None
    has_other_malloc: bool = False
    did_without: bool = False
    has_fewer_roots: bool = False


def text_of(data: bytes) -> str:
    return os.fsdecode(data.partition(b"\0")[0])


def read_table(data: bytes) -> list[Option]:
    return [
        Option(text_of(key), kind, offset, text_of(words).split(), highest)
        for key, kind, offset, words, highest in ROW.iter_unpack(data)
    ]


def read_values(table: list[Option], memory: Memory, options: int) -> dict[str, str]:
    return {option.key: value for option in table if (value := option.value(memory, options))}


def text_record(data: bytes) -> Record | None:
    """Release 0.2.0, which runs on after an upgrade, wrote its options out."""
    text = data.partition(b"stickymalloc-options=1\0")[2].partition(b"\0\0")[0]
    pairs = (entry.partition("=") for entry in os.fsdecode(text).split("\0"))
    values = {key: value for key, _, value in pairs}
    crc = values.pop("policy_crc", "")
    flags = [bool(values.pop(key, "")) for key in ("other_malloc", "did_without")]
    return Record(values, int(crc), *flags) if crc.isdecimal() else None


def find_record(memory: Memory, start: int, size: int) -> Record | None:
    """In one of the library's mappings. The marks stand among its constants too."""
    data = memory(start, size)
    try:
        fields = AFTER_MARK.unpack_from(data.partition(MARK)[2])
        options, table, version, fewer_roots, rows, policy_crc, other_malloc, did_without = fields
        if not start <= options < start + size:
            return None
        values = read_values(read_table(memory(table, min(rows, 256) * ROW.size)), memory, options)
    except struct.error:
        return text_record(data)
    values = {"version": text_of(memory(version, 32)), **values}
    return Record(values, policy_crc, other_malloc, did_without, any(memory(fewer_roots, 1)))


def config_file() -> Path:
    return Path(os.environ.get(CONFIG) or SYSTEM_FILE)


def explain(executable: str, environment: Mapping[str, str]) -> Explanation:
    """The file's lines, and the options that the executable gets in that environment."""
    file = environment.get(CONFIG) or str(SYSTEM_FILE)
    entries = reader.ask("options", file, executable, environment.get(launch.OPTIONS, ""))
    first_part = next(index for index, entry in enumerate(entries) if entry.kind == "table")
    parts = [(entry.number, bytes.fromhex(entry.text)) for entry in entries[first_part:]]

    def memory(address: int, size: int) -> bytes:
        start, data = next(part for part in parts if 0 <= address - part[0] < len(part[1]))
        return data[address - start :][:size]

    table = read_table(parts[0][1])
    return Explanation(
        [entry for entry in entries[:first_part] if entry.kind != "complaint"],
        read_values(table, memory, parts[1][0]),
        [entry.text for entry in entries if entry.kind == "complaint"],
        table,
    )


def mistakes_in(settings: list[str]) -> list[str]:
    variables = {CONFIG: os.devnull, launch.OPTIONS: launch.join_options(settings)}
    return explain("", variables).complaints
