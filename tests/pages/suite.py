"""The programs that work with pages, and the settings that each case applies to."""

from pathlib import Path

from compat.suite import Case, cases_in
from support import Result, Target

HERE = Path(__file__).resolve().parent
KERNEL_STATE = cases_in(HERE / "kernel_state.c")
# These pass on glibc too.
CORRECT_PROGRAMS = cases_in(HERE / "pins.c", HERE / "limits.c", HERE / "habits.c")
PROMISES = cases_in(HERE / "promises.c")
BUSY = cases_in(HERE / "busy.c")


def start(target: Target, case: Case, options: str | None, when: str = "always") -> Result:
    """Without options, the case runs on glibc."""
    program = target.compile(case.source, link="stickymalloc.h" in case.source.read_text())
    preload = options is not None
    return target.run(program, case.name, options=options, preload=preload, env={"WHEN": when})


def assert_done(result: Result, *warnings: str) -> None:
    """The library may have said each of `warnings` once, and nothing else."""
    assert "case-done" in result.check().stderr, str(result)
    said = [word for line in result.messages for word in warnings if word in line]
    assert len(result.messages) == len(set(said)), str(result)
