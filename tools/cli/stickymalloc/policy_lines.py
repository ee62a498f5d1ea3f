"""From a line of source to the calls on it that allocate, by debug info and disassembly."""

import itertools
import re
import shutil
import subprocess
from functools import cached_property
from pathlib import Path, PurePath
from typing import NamedTuple

from stickymalloc import symbols
from stickymalloc.elf import Elf
from stickymalloc.errors import CommandError
from stickymalloc.policy_rule import Call, Rule

ALLOCATOR = re.compile(
    r"(m|c|re|v|pv|aligned_)alloc|reallocarray|(posix_)?memalign|[mr]allocx|_Zn[wa]m.*"
)
# The C library's functions that return memory from malloc, and those of others that sound so.
MAY_ALLOCATE = re.compile(r"alloc|new|dup|asprintf|getline|getdelim|realpath|getcwd|^_Z", re.I)
# A function's label, or a call or jump and the address that follows it.
LABEL_OR_BRANCH = re.compile(
    r"\n(?:[0-9a-f]+ <(?P<label>.+)>:| *[0-9a-f]+:[ \t]+(?:(?:bnd|notrack|addr32) )?"
    r"(?:(?P<call>callq?|blr?)|jmpq?|b)[ \t](?P<operand>.*)"
    r"(?=(?:\n+(?:[0-9a-f]+ <.+>:\n)? *(?P<next>[0-9a-f]+):)?))"
)
TARGET = re.compile(r"<([^+@>]+)(@[^+]*)?>$")
WRAPPER_LEVELS = 3
# A call with more ways to the allocator is no wrapper, and gets one rule with a depth.
MOST_WAYS = 64
# For a call whose way to the allocator cannot be read from the code.
BLIND_DEPTH = 6


class Branch(NamedTuple):
    target: str | None  # None if it is indirect
    returns_to: int | None  # None for a tail call


def same_file(first: str, second: str) -> bool:
    """Whether one path ends with all the components of the other."""
    parts = [reversed(PurePath(path.rpartition("../")[2]).parts) for path in (first, second)]
    return all(a == b for a, b in zip(*parts, strict=False))


class Binary:
    def __init__(self, path: Path) -> None:
        self.elf = Elf(path)
        self._ways: dict[tuple[str, int], list[tuple[int, ...]]] = {}

    def _disassembly(self) -> str:
        cross = ["aarch64-linux-gnu-objdump"] if self.elf.machine == "arm64" else []
        for name in (*cross, "objdump", "llvm-objdump", "llvm-objdump-19"):
            if tool := shutil.which(name):
                words = [tool, "-d", "--no-show-raw-insn", str(self.elf.path.absolute())]
                done = subprocess.run(words, capture_output=True, check=False)
                if done.returncode == 0:
                    return done.stdout.decode(errors="replace")
        raise CommandError(f"cannot disassemble {self.elf.path}: install objdump or llvm-objdump")

    @cached_property
    def _branches(self) -> dict[str, list[Branch]]:
        """The calls and tail calls of each function."""
        result: dict[str, list[Branch]] = {}
        branches: list[Branch] = []
        for match in LABEL_OR_BRANCH.finditer(self._disassembly()):
            if match["label"]:
                branches = result.setdefault(match["label"], [])
                continue
            named = TARGET.search(match["operand"])
            target = named[1] if named and (named[2] or "*" not in match["operand"]) else None
            if match["call"] and match["next"]:
                branches.append(Branch(target, int(match["next"], 16)))
            elif target:
                branches.append(Branch(target, None))
        return result

    @cached_property
    def calls(self) -> list[Branch]:
        return [b for branches in self._branches.values() for b in branches if b.returns_to]

    def _ways_down(self, branch: Branch, levels: int) -> list[tuple[int, ...]]:
        """The return addresses, innermost first, of each way from a branch to the allocator."""
        own = () if branch.returns_to is None else (branch.returns_to,)
        return [way + own for way in self._ways_from(branch.target or "", levels)]

    def _ways_from(self, function: str, levels: int) -> list[tuple[int, ...]]:
        if ALLOCATOR.fullmatch(function):
            return [()]
        if (function, levels) not in self._ways:
            inner = self._branches.get(function, []) if levels else []
            inner = [] if any(callee.target is None for callee in inner) else inner
            ways = (way for callee in inner for way in self._ways_down(callee, levels - 1))
            self._ways[function, levels] = list(itertools.islice(ways, MOST_WAYS + 1))
        return self._ways[function, levels]

    @cached_property
    def _calls_by_line(self) -> dict[int | None, list[tuple[str, Branch]]]:
        calls = {(call.returns_to or 0) - 1: call for call in self.calls}
        result: dict[int | None, list[tuple[str, Branch]]] = {}
        for address, places in symbols.symbolize(self.elf.path, calls).items():
            for place in places:
                if place.file:
                    result.setdefault(place.line, []).append((place.file, calls[address]))
        if not result:
            raise CommandError(f"{self.elf.path} has no debug info, so lines cannot be found in it")
        return result

    def _calls_on(self, file: str, line: int) -> list[Branch]:
        calls = self._calls_by_line.get(line, [])
        return list(dict.fromkeys(call for source, call in calls if same_file(source, file)))

    def rules_for(self, file: str, line: int) -> list[Rule]:
        """One for each way that the line allocates; none if it makes no such call."""
        name, build_id = self.elf.path.resolve().name, self.elf.build_id or ""
        calls = self._calls_on(file, line)
        for levels in (0, WRAPPER_LEVELS):
            groups = [self._ways_down(call, levels) for call in calls]
            if any(len(group) > MOST_WAYS for group in groups):
                break
            if ways := [way for group in groups for way in group]:
                return [Rule("heap", tuple(Call(name, build_id, a) for a in way)) for way in ways]
        return [
            Rule("heap", (Call(name, build_id, returns_to or 0),), depth=BLIND_DEPTH)
            for target, returns_to in calls
            if target is None or target in self._branches or MAY_ALLOCATE.search(target)
        ]
