"""Whether a rule would match in given binaries, judged as src/isolate/targets.cpp does."""

import re
from functools import cached_property
from pathlib import Path

from stickymalloc.elf import Elf
from stickymalloc.policy_rule import Call, Rule

# The encodings of x86-64's calls, which end at a return address.
X86_CALL = re.compile(
    rb"(\xe8....|\xff([\x10-\x13\x16\x17\xd0-\xd7]|[\x14\x50-\x53\x55-\x57].|\x54.."
    rb"|[\x15\x90-\x93\x95-\x97]....|[\x14\x94].....))\Z",
    re.DOTALL,
)


def short_name(path: str) -> str:
    return re.sub(r"\.so\..*", ".so", path.rpartition("/")[2])


def plain_name(symbol: str) -> str | None:
    """ns::Class::method, for a mangled name that has such a form."""
    start = re.match(r"_Z(N[KRO]*)?", symbol)
    if not start:
        return None
    rest, parts = symbol[start.end() :], list[str]()
    while match := re.match(r"(C[12])|(?:L|(B))?(\d+)", rest):
        end = match.end() + int(match[3] or 0)
        identifier, rest = rest[match.end() : end], rest[end:]
        if match[1]:
            parts += parts[-1:]
        elif not match[2] and not identifier.startswith("_GLOBAL__N"):
            parts.append(identifier)
        if not start[1]:
            break
    return "::".join(parts) if not start[1] or rest.startswith(("E", "I")) else None


class Module:
    def __init__(self, path: Path, known_as: str | None = None) -> None:
        self.elf = Elf(path)
        self.path = known_as or str(path)
        self._names = {short_name(self.path), short_name(known_as or path.resolve().name)}

    @cached_property
    def _functions(self) -> set[str | None]:
        names = [symbol.name for symbol in self.elf.functions()]
        return {form for n in names for form in (n, re.split("[.@]", n)[0], plain_name(n))}

    def is_meant_by(self, call: Call) -> bool:
        is_build = call.build_id == self.elf.build_id
        return is_build or not call.module or short_name(call.module) in self._names

    def _follows_call(self, offset: int) -> bool:
        if self.elf.machine == "arm64":
            word = int.from_bytes(self.elf.read(offset - 4, 4), "little")
            return word >> 26 == 0b100101 or word & 0xFEFFF000 == 0xD63F0000
        return bool(X86_CALL.search(self.elf.read(offset - 7, 7)))

    def problem_with(self, call: Call) -> str | None:
        if call.build_id not in ("", self.elf.build_id):
            return f"it is for an outdated build of {self.path} (build id {call.build_id})"
        if call.symbol and call.symbol not in self._functions:
            return f"{self.path} has no function {call.symbol}"
        if not call.symbol and not self._follows_call(call.offset):
            return f"no call returns to {call.offset:#x} in {self.path}"
        return None


def concerns(rule: Rule, modules: list[Module]) -> bool:
    """Whether the rule is meant for these files, be it for this build of them or another."""
    return all(any(module.is_meant_by(call) for module in modules) for call in rule.calls)


def check(rule: Rule, modules: list[Module]) -> tuple[bool | None, str]:
    """Whether the rule matches, or None if these files cannot tell; and the words for that."""
    if rule.kind != "heap":
        return None, "not checked: the compiler applies stack and global rules"
    absent = []
    for call in rule.calls:
        problems = [module.problem_with(call) for module in modules if module.is_meant_by(call)]
        if not problems:
            absent.append(call.module)
        elif all(problems):
            return False, f"does not match: {problems[0]}"
    if len(absent) == len(rule.calls):
        return False, f"does not match: it is for {absent[-1]}, which is not there"
    return True, "matches" + "".join(f" (its call in {name} was not checked)" for name in absent)
