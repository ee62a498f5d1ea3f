"""Carries a rule from one build of a program or library to the next."""

import itertools
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import NamedTuple

from stickymalloc import policy_check, symbols
from stickymalloc.elf import Elf, Symbol
from stickymalloc.errors import CommandError
from stickymalloc.policy_lines import Binary
from stickymalloc.policy_rule import Call, Rule

MOST_COPIES = 64


class UnplacedError(CommandError):
    """The new build has nothing that is surely the same call."""


class Place(NamedTuple):
    """Of a call. With debug info, each function that it was inlined through, innermost first."""

    returns_to: int
    functions: tuple[str, ...]
    lines: tuple[int, ...]


def plain(symbol: str) -> str:
    """Without what the compiler adds for a part or a specialised copy."""
    return re.sub(r"( \(| \[clone )?\.\w.*", "", symbol)


class Build:
    def __init__(self, path: Path) -> None:
        self.binary, self.module = Binary(path), policy_check.Module(path)
        self.path, self.build_id = path, self.binary.elf.build_id or ""

    @cached_property
    def _functions(self) -> list[Symbol]:
        debug = symbols.debug_file(self.build_id)
        return (Elf(debug) if debug.is_file() else self.binary.elf).functions()

    def unplaced(self, cause: str) -> UnplacedError:
        """For something that was not found in this build."""
        if self._functions == self.binary.elf.functions(dynamic_only=True):
            cause = f"{self.path} is stripped; give this build with its symbols"
        return UnplacedError(cause)

    @cached_property
    def callees(self) -> dict[int, str]:
        """By return address. Empty for an indirect call."""
        return {call.returns_to or 0: plain(call.target or "") for call in self.binary.calls}

    def places(self, callee: str, *, by_line: bool) -> list[Place]:
        addresses = [address for address, name in self.callees.items() if name == callee]
        if not by_line:
            functions = (symbols.function_at(self._functions, at - 1) for at in addresses)
            pairs = zip(addresses, functions, strict=True)
            return [Place(at, (plain(function.name),), ()) for at, function in pairs if function]
        found = symbols.symbolize(self.path, (address - 1 for address in addresses))
        return [
            Place(
                address + 1,
                tuple(f"{plain(str(p.function))} of {PurePath(p.file or '').name}" for p in chain),
                tuple(p.line or 0 for p in chain),
            )
            for address, chain in found.items()
            if chain and chain[0].line
        ]


class Rebase:
    def __init__(self, old: Path, new: Path) -> None:
        self._old, self._new = Build(old), Build(new)
        self.notes: list[str] = []

    def _counterparts(self, offset: int, is_outermost: bool) -> list[int]:
        callee = self._old.callees.get(offset)
        if callee is None:
            raise UnplacedError(f"no call returns to {offset:#x} in {self._old.path}")
        for by_line in (True, False):
            olds, news = (b.places(callee, by_line=by_line) for b in (self._old, self._new))
            own = next((place for place in olds if place.returns_to == offset), None)
            if own and news:
                break
        if own is None:
            raise self._old.unplaced(f"{self._old.path} has no symbol or line for {offset:#x}")
        what = f"{'call of ' + callee if callee else 'indirect call'} in {own.functions[0]}"
        olds = [place for place in olds if place.functions == own.functions]
        same = [place for place in news if place.functions == own.functions]
        # Lines move when code is added above them, but they keep their order.
        before, after = (sorted({place.lines for place in group}) for group in (olds, same))
        if by_line and len(before) == len(after):
            return [p.returns_to for p in same if p.lines == after[before.index(own.lines)]]
        # If it is inlined differently now, a further `from` would no longer be its caller.
        if not same and is_outermost:
            same = [place for place in news if place.functions[0] == own.functions[0]]
        if not same:
            raise self._new.unplaced(f"{self._new.path} has no {what}")
        if len(same) > 1:
            self.notes.append(f"it now names each {what}, since they cannot be told apart")
        return [place.returns_to for place in same]

    def _is_old(self, call: Call) -> bool:
        old, new = self._old, self._new
        if not call.module:
            return old.module.problem_with(call) is None
        is_named = old.module.is_meant_by(call) or new.module.is_meant_by(call)
        if is_named and call.build_id not in ("", old.build_id, new.build_id):
            raise UnplacedError(f"it is for another build than {old.path} ({call.build_id})")
        return call.build_id == old.build_id if call.build_id else is_named

    def _carry(self, call: Call, is_outermost: bool) -> list[Call]:
        if not self._is_old(call):
            return [call]
        if call.module == self._old.path.resolve().name:
            call = replace(call, module=self._new.path.resolve().name)
        if not call.symbol:
            offsets = self._counterparts(call.offset, is_outermost)
            return [replace(call, build_id=self._new.build_id, offset=at) for at in offsets]
        call = replace(call, build_id=call.build_id and self._new.build_id)
        if problem := self._new.module.problem_with(call):
            raise self._new.unplaced(problem)
        return [call]

    def carry(self, rule: Rule) -> list[Rule]:
        """One rule for each copy of its calls. `notes` then says where it has become wider."""
        self.notes = []
        choices = [self._carry(call, n == len(rule.calls)) for n, call in enumerate(rule.calls, 1)]
        chains = list(itertools.islice(itertools.product(*choices), MOST_COPIES + 1))
        if len(chains) > MOST_COPIES:
            raise UnplacedError(f"it would become more than {MOST_COPIES} rules")
        return [replace(rule, calls=chain) for chain in chains]
