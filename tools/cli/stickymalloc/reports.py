"""Reports as data. docs/reports.md describes both of their forms."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Frame(NamedTuple):
    pc: int
    module: str | None = None  # None for code in no file, such as a JIT's
    build_id: str | None = None
    offset: int = 0  # the address in the module's ELF file
    exact: bool = False  # the faulting instruction itself, and not a return address

    @property
    def instruction(self) -> int:
        """An offset inside the instruction that was running: for a return address, the call."""
        return self.offset if self.exact else max(self.offset - 1, 0)


@dataclass(frozen=True)
class Subject:
    """The object that a report is about."""

    start: int
    size: int
    storage: str  # heap, stack or global
    side: str  # the bad byte is before, inside or after it
    distance: int
    freed: bool = False
    isolated: bool = False
    name: str | None = None
    file: str | None = None
    line: int | None = None


class Leak(NamedTuple):
    """The lost objects of one allocation stack."""

    size: int  # in bytes
    objects: int
    indirect: bool  # other lost objects point at them


@dataclass
class Report:
    source: str  # the file, or file:line, that it was read from
    summary: str  # the first line
    kind: str
    access: str = "access"  # read, write or free; "access" if that is not known
    found_by: str | None = None
    mode: str | None = None
    tolerated: bool = False  # by a policy, so the program went on
    executable: str | None = None
    time: str | None = field(default=None, compare=False)  # only JSON has these two
    host: str | None = field(default=None, compare=False)
    cut_off: bool = False  # text that lacks its last line
    subject: Subject | None = None
    leak: Leak | None = None
    stack: list[Frame] = field(default_factory=list)
    allocated_at: list[Frame] = field(default_factory=list)
    freed_at: list[Frame] = field(default_factory=list)
