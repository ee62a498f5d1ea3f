"""The library's system calls fail, one by one and in series, and the kernel lacks guard regions."""

import errno
import re
import signal
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

from support import Result, Target, run

HERE = Path(__file__).parent
MODES = ["redzone", "alias"]
SCENARIOS = [
    "first",
    "slabs",
    "large",
    "sparse",
    "aligned",
    "growth",
    "isolated",
    "threads",
    "fork",
]
SLACK_KIB = 1024
# What gets no guard pages goes to the isolated domain, which keeps its addresses for good.
ISOLATED_SLACK_KIB = 32 * 1024


class Round(NamedTuple):
    refused: int
    allocated_bytes: int
    address_space_kib: int
    memory_kib: int


@dataclass(frozen=True)
class Machine:
    native: Target
    mode: str
    kernel: str

    def run(self, source: str, *args, first=0, period=0, error=errno.ENOMEM) -> Result:
        injector = self.native.compile(HERE / "inject.c")
        program = self.native.compile(HERE / source, link=True)
        options = {"STICKYMALLOC_OPTIONS": f"mode={self.mode}:sample=0"}
        return run(injector, self.kernel, first, period, error, program, *args, env=options)


def calls_in(result: Result) -> int:
    return int(re.search(r"inject: (\d+) calls", result.assert_clean().stderr)[1])


def complaints_in(result: Result) -> list[str]:
    """All messages but the one which says that an isolated object got no guard pages."""
    weakened = [line for line in result.messages if "a limit on guard pages" in line]
    return (
        [] if "isolated" in result.command and result.messages == weakened[:1] else result.messages
    )


def rounds_of(result: Result) -> list[Round]:
    assert "the child aborted" not in result.stderr, str(result)
    assert not complaints_in(result), str(result)
    return [Round(*map(int, line.split())) for line in result.check().stdout.splitlines()]


@cache
def startup_calls(machine: Machine) -> int:
    return calls_in(machine.run("scenarios.c", "first", 0))


def own_calls(machine: Machine, scenario: str) -> range:
    calls = range(startup_calls(machine) + 1, calls_in(machine.run("scenarios.c", scenario, 1)) + 1)
    assert calls, "there is no call to fail"
    return calls


def assert_no_leak(after: Round, before: Round, result: Result):
    slack = ISOLATED_SLACK_KIB if "isolated" in result.command else SLACK_KIB
    assert after.allocated_bytes <= before.allocated_bytes, f"objects leak: {result}"
    assert after.address_space_kib <= before.address_space_kib + slack, (
        f"addresses leak, from {before}: {result}"
    )
    assert after.memory_kib <= before.memory_kib + SLACK_KIB, (
        f"memory leaks, from {before}: {result}"
    )


@pytest.fixture(params=[f"{mode}-{kernel}" for mode in MODES for kernel in ("real", "old")])
def machine(request, native):
    return Machine(native, *request.param.split("-"))


def test_a_failure_at_startup_is_survived_or_explained(machine):
    for call in range(1, startup_calls(machine) + 1):
        result = machine.run("scenarios.c", "first", 2, first=call)
        assert "inject: failing" in result.stderr
        if result.status == 0:
            assert rounds_of(result)[-1].refused == 0, str(result)
        else:
            assert result.status != 128 + signal.SIGSEGV, str(result)
            assert re.search(r"memory|address space", result.messages[0]), str(result)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_each_call_fails_in_turn(machine, scenario):
    undisturbed = rounds_of(machine.run("scenarios.c", scenario, 2))
    assert [each.refused for each in undisturbed] == [0, 0]
    for call in own_calls(machine, scenario):
        result = machine.run("scenarios.c", scenario, 2, first=call)
        struck, recovered = rounds_of(result)
        assert struck.refused + recovered.refused <= 1, str(result)
        assert_no_leak(recovered, undisturbed[-1], result)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_all_calls_fail_from_some_point_on(machine, scenario):
    """As when a program enters a sandbox: the fallbacks fail too."""
    calls = own_calls(machine, scenario)
    for call in calls[:: 1 + len(calls) // 16]:
        result = machine.run("scenarios.c", scenario, 2, first=call, period=1, error=errno.EPERM)
        assert len(result.check().stdout.splitlines()) == 2
        # By the time that a child maps its copy of the heap, fork has succeeded.
        for message in complaints_in(result):
            assert (machine.mode, scenario) == ("alias", "fork"), str(result)
            assert message.startswith("this child has no heap"), str(result)


def assert_recurring_failures_leak_nothing(machine: Machine, scenario: str, *leak: str):
    first = startup_calls(machine) + 1
    rounds = 150 if scenario == "isolated" else 20  # its quarantine takes long to fill
    undisturbed = rounds_of(machine.run("scenarios.c", scenario, rounds))
    for period in (7, 3):
        result = machine.run("scenarios.c", scenario, rounds, *leak, first=first, period=period)
        lowest = Round(*map(min, zip(*rounds_of(result)[-5:], strict=True)))
        assert_no_leak(lowest, undisturbed[-1], result)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_recurring_failures_leak_nothing(machine, scenario):
    assert_recurring_failures_leak_nothing(machine, scenario)


@pytest.mark.parametrize("leak", ["objects", "addresses", "memory"])
def test_a_leak_would_be_seen(native, leak):
    """In the scenario with the widest bounds."""
    with pytest.raises(AssertionError, match=f"^{leak} leak"):
        assert_recurring_failures_leak_nothing(Machine(native, "redzone", "real"), "isolated", leak)


def test_the_injector_makes_allocations_fail(machine):
    result = machine.run("scenarios.c", "large", 1, first=startup_calls(machine) + 1, period=1)
    assert rounds_of(result)[0].refused > 0


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kernel", ["real", "old", "pretending"])
def test_large_objects_are_guarded_on_every_kernel(native, mode, kernel):
    machine = Machine(native, mode, kernel)
    machine.run("guards.c", "none").assert_clean()
    for kind in ("heap-overflow", "heap-underflow", "use-after-free"):
        result = machine.run("guards.c", kind)
        assert result.status == 128 + signal.SIGSEGV, str(result)
        assert result.messages[0].startswith(kind), str(result)


@pytest.mark.parametrize("mode", MODES)
def test_guards_leave_the_program_mappings_on_an_old_kernel(native, mode):
    Machine(native, mode, "old").run("guards.c", "many").assert_clean()
