"""From one of our reports to the rule for the object that it blames."""

import contextlib
import re
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

from stickymalloc import symbols
from stickymalloc.elf import Elf, ElfError, Symbol
from stickymalloc.errors import CommandError
from stickymalloc.policy_rule import Call, Proposal, Rule
from stickymalloc.reports import Frame, Report
from stickymalloc.triage_census import Census

# An object on guard pages costs microseconds and a page.
HOT = 4096
MOST_CALLS = 8
RUNTIME = re.compile(r"lib(c|stdc\+\+|c\+\+|c\+\+abi)\.so|ld-")
WRAPPER = re.compile(
    r"(m|c|re|z|_|^x?)alloc(ate)?\d*_?$|(m|c|re)alloc|(strn?|mem|wcs)dup|operator new"
    r"|(^| )(std|__gnu_cxx)::",
    re.IGNORECASE,
)


def is_wrapper_name(function: str) -> bool:
    """Whether the name is that of a function that allocates on behalf of its caller."""
    return bool(WRAPPER.search(re.split(r"[(.<]", function)[0]))


def placement_for(kind: str) -> str:
    return "underflow" if kind.endswith("underflow") else "overflow"


def module_name(frame: Frame) -> str:
    return Path((frame.module or "").removesuffix(" (deleted)")).name


@cache
def exported_functions(module: str, build_id: str | None) -> list[Symbol]:
    try:
        elf = Elf(module)
        return elf.functions(dynamic_only=True) if elf.build_id == build_id else []
    except ElfError:
        return []


def call_of(frame: Frame) -> Call:
    """A call in the C or C++ library goes by symbol, so that the rule outlives their updates."""
    if frame.module and RUNTIME.match(module_name(frame)):
        functions = exported_functions(frame.module, frame.build_id)
        if function := symbols.function_at(functions, frame.instruction):
            return Call(module_name(frame), symbol=function.name)
    return Call(module_name(frame), frame.build_id or "", frame.offset)


class Stack:
    """An allocating stack, and what the run showed of the stacks that begin like it."""

    def __init__(self, report: Report, census: Census) -> None:
        frames = report.allocated_at
        self._addresses = [frame.pc for frame in frames]
        self._at_fault = {frame.pc for frame in report.stack[1:]}
        nameable = next((i for i, frame in enumerate(frames) if not frame.module), len(frames))
        self.frames = frames[: min(nameable, MOST_CALLS)]
        self._census = census
        try:
            self._locations = symbols.symbolize_frames(self.frames)
        except CommandError:  # no symbolizer: as for a stripped program
            self._locations = {frame: [] for frame in self.frames}

    def objects(self, length: int) -> int:
        return self._census.objects([frame.pc for frame in self.frames[:length]])

    def _is_recursive(self, index: int) -> bool:
        """Whether the call is part of a cycle, so that its place depends on the input's shape."""
        stacks = [self._addresses, *(s.frames for s in self._census.through(self._addresses[:1]))]
        return any(stack.count(self._addresses[index]) > 1 for stack in stacks)

    def _function(self, index: int) -> str | None:
        locations = self._locations[self.frames[index]]
        return locations[-1].function if locations else None

    def _is_known_wrapper(self, index: int) -> bool:
        in_runtime = RUNTIME.match(module_name(self.frames[index]))
        return bool(in_runtime) or is_wrapper_name(self._function(index) or "")

    def _seems_wrapper(self, index: int) -> bool:
        """Without a name, one shows by serving several callers with different sizes, and by having
        returned before the bad access."""
        if self._function(index) or index + 1 == len(self.frames):
            return False
        if self._addresses[index + 1] in self._at_fault or self._is_recursive(index + 1):
            return False
        sites = self._census.through(self._addresses[: index + 1])
        callers = {site.frames[index + 1] for site in sites}
        return len(callers) > 1 and len({site.sizes for site in sites}) > 1

    def site(self) -> tuple[int, bool]:
        """The fewest calls that get past the wrappers and keep the site cold, and whether guard
        pages suit it. They do also if it would take a recursion, which is never named."""
        count = len(self.frames)
        first = next((i for i in range(count) if not self._is_known_wrapper(i)), count - 1)
        shortest = first + 1 + self._seems_wrapper(first)
        cold = next((n for n in range(shortest, count + 1) if self.objects(n) <= HOT), None)
        if cold is None:
            return shortest, False
        return next((n for n in range(shortest, cold) if self._is_recursive(n)), cold), True

    def fork_after(self, length: int) -> int | None:
        """The fewest calls that leave out some of the objects which the first `length` name."""
        longer = range(length + 1, len(self.frames) + 1)
        return next((n for n in longer if self.objects(n) < self.objects(length)), None)

    def describe(self, frame: Frame) -> str:
        places = [
            " ".join(filter(None, [function, file and f"at {file}:{line}"]))
            for function, file, line in self._locations[frame]
        ]
        return ", inlined in ".join(places) or f"{module_name(frame)}+{frame.offset:#x}"


def propose(report: Report, census: Census | None = None, backend: str | None = None) -> Proposal:
    """Raises CommandError if the report does not say where its object came from."""
    subject = report.subject
    if subject is None:
        raise CommandError(f"this report blames no object: {report.summary}")
    reasons = [report.summary.removeprefix("stickymalloc: ")]
    placement = placement_for(report.kind)
    if subject.storage != "heap":
        if not subject.file or not (subject.line or subject.name):
            raise CommandError(f"the report names no variable; build with -g: {report.summary}")
        reasons.append(f"{subject.name or 'it'} is declared at {subject.file}:{subject.line}")
        reasons.append("takes effect in a build by sticky-cc with -fsticky-policy")
        rule = Rule(
            subject.storage,
            file=subject.file,
            line=subject.line or 0,
            variable=subject.name or "",
            backend=backend if backend and subject.storage == "stack" else "guard",
            placement=placement,
        )
        return Proposal(rule, tuple(reasons))

    stack = Stack(report, census or Census())
    if not stack.frames:
        raise CommandError(
            "the report does not say where the object was allocated; "
            f"get one with track=1, or use `stickymalloc triage`: {report.summary}"
        )
    length, suits_guard = stack.site()
    backend = backend or ("guard" if suits_guard else "domain")

    def naming(count: int) -> Proposal:
        frames, objects = stack.frames[:count], stack.objects(count)
        notes = [f"allocated in {stack.describe(frames[0])}"]
        notes += [f"called from {stack.describe(frame)}" for frame in frames[1:]]
        if census is not None:
            heat = "hot" if objects > HOT else "cold"
            notes.append(f"a {heat} site: {objects} allocation{'s' * (objects != 1)} in that run")
        rule = Rule("heap", tuple(map(call_of, frames)), backend=backend, placement=placement)
        return Proposal(rule, (*reasons, *notes))

    longer = stack.fork_after(length) if backend == "guard" else None
    return replace(naming(length), narrower=naming(longer) if longer else None)


def propose_for_all(reports: Iterable[Report]) -> list[Proposal]:
    """A crash loop's reports are worked on once, and all others with one run of the symbolizer."""
    distinct: dict[Hashable, Report] = {}
    for report in reports:
        calls = tuple((f.module, f.build_id, f.offset) for f in report.allocated_at[:MOST_CALLS])
        variable = report.subject and (
            report.subject.file,
            report.subject.line,
            report.subject.name,
        )
        distinct.setdefault((report.kind, calls, variable), report)
    with contextlib.suppress(CommandError):
        symbols.symbolize_frames(f for r in distinct.values() for f in r.allocated_at[:MOST_CALLS])
    return [propose(report) for report in distinct.values()]
