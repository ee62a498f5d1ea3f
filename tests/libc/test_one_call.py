"""Output, buffers, scanf and the readers: every call of one_call.c's table, in every situation."""

import signal
from pathlib import Path

import pytest

from support import Arm64, Result, Target, run

READS, NEW = 8, 32
STRICT = "hardening=strict:sample=0"


def program(target: Target) -> Path:
    return target.compile(Path(__file__).with_name("one_call.c"), "-w")


@pytest.fixture(scope="module")
def calls(native: Target) -> dict[str, int]:
    lines = run(program(native), "--list").check().stdout.splitlines()
    return {name: int(traits) for name, traits in map(str.split, lines)}


def assert_stopped(result: Result, kind: str, name: str) -> None:
    result.assert_report(kind, name.split("-")[0].rstrip("2"), by=signal.SIGABRT)
    assert "returned" not in result.stdout, result


@pytest.mark.parametrize("options", ["", STRICT, "mode=alias:hardening=strict", "mode=off"])
def test_an_exact_fit_does_what_glibc_does(native, calls, options):
    for name, traits in calls.items():
        result = native.run(program(native), name, "exact", options=options).assert_clean()
        if not traits & NEW:
            assert result.stdout == run(program(native), name, "exact").check().stdout, name


@pytest.mark.parametrize(
    ("scenario", "kind"), [("short", "heap-overflow"), ("freed", "use-after-free")]
)
def test_a_mistake_is_stopped_in_the_call(native, calls, scenario, kind):
    for name, traits in calls.items():
        options = STRICT if traits & READS else "sample=0"
        assert_stopped(native.run(program(native), name, scenario, options=options), kind, name)


@pytest.mark.parametrize("scenario", ["short", "freed"])
def test_on_error_log_goes_on_without_damage(native, calls, scenario):
    for name in calls:
        result = native.run(program(native), name, scenario, options=f"{STRICT}:on_error=log")
        assert "returned" in result.check().stdout, name
        assert len(result.messages) == 1, result


def test_readers_are_not_checked_by_default(native):
    native.run(program(native), "strlen", "short", options="sample=0").assert_clean()


def test_compiled_code_has_its_readers_checked(native):
    exe = native.compile(Path(__file__).with_name("one_call.c"), "-w", cc="sticky-cc", link=True)
    for name in ("strlen", "strcmp", "strchr", "memchr", "strdup"):
        native.run(exe, name, "exact", options="sample=0").assert_clean()
        native.run(exe, name, "short", options="sample=0").assert_report("heap-overflow")


@pytest.mark.parametrize(("scenario", "mode"), [("denied", "redzone"), ("locked", "alias")])
def test_compartments_and_buffer_locks_hold(native, calls, scenario, mode):
    for name in calls:
        result = native.run(program(native), name, scenario, options=f"mode={mode}:sample=0")
        assert_stopped(result, "access-denied", name)


def test_a_lock_holds_on_an_object_between_guard_pages(native):
    for name in ("write", "fwrite", "readv", "getcwd", "strlen"):
        result = native.run(program(native), name, "locked-apart", options="mode=alias")
        result.assert_report("access-denied")


@pytest.mark.parametrize("scenario", ["denied", "locked"])
def test_compartments_and_buffer_locks_hold_on_mte(arm64: Arm64, scenario):
    for name in ("printf", "write", "strcmp", "sscanf", "sscanf-source"):
        options = "mode=mte:mte_check=sync:sample=0"
        arm64.run(program(arm64), name, scenario, options=options).assert_report("access-denied")


def test_arm64(arm64: Arm64):
    exe = program(arm64)
    for name in ("sscanf-numbered", "fprintf-numbered", "fprintf-rare", "recvmsg", "strcmp"):
        result = arm64.run(exe, name, "exact", options=STRICT).assert_clean()
        assert result.stdout == arm64.run(exe, name, "exact", preload=False).stdout
        assert_stopped(arm64.run(exe, name, "short", options=STRICT), "heap-overflow", name)
