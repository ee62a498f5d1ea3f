"""Output that starts in a live object is checked whatever its length, and dumps still pass."""

import signal
from pathlib import Path

import pytest

from support import Arm64, Result, Target

CALLS = ["write", "pwrite", "writev", "pwritev", "send", "sendto", "sendmsg", "sendmmsg", "fwrite"]


def dumps(target: Target, *words: str | int, options: str = "sample=0") -> Result:
    program = target.compile(Path(__file__).with_name("dumps.c"), "-w")
    return target.run(program, *words, options=options)


@pytest.mark.parametrize("call", CALLS)
def test_a_reply_of_whole_pages_is_stopped(native: Target, call: str) -> None:
    dumps(native, "reply", call, 4000, 16384).assert_report("heap-overflow", "read", call)


@pytest.mark.parametrize(
    "options", ["sample=0", "hardening=strict:sample=0", "mode=alias:sample=0"]
)
@pytest.mark.parametrize(
    ("size", "length"), [(4, 8), (48, 4096), (20000, 65536), (1 << 19, 1 << 20)]
)
def test_every_size_is_checked(native: Target, options: str, size: int, length: int) -> None:
    dumps(native, "reply", "write", size, length, options=options).assert_report("heap-overflow")


@pytest.mark.parametrize("situation", ["after-dump", "signals-blocked"])
def test_a_reply_is_not_taken_for_a_dump(native: Target, situation: str) -> None:
    dumps(native, "reply", "write", 4000, 8192, situation).assert_report("heap-overflow")


def test_a_freed_page_is_not_sent(native: Target) -> None:
    dumps(native, "reply", "write", 4096, 4096, "freed").assert_report("use-after-free")


@pytest.mark.parametrize(
    "way", ["whole", "short-writes", "pages", "probes", "probed-pages", "with-headers", "sparse"]
)
def test_a_dump_passes(native: Target, way: str) -> None:
    dumps(native, "dump", way).assert_clean()


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT])
def test_a_crash_handler_may_send_any_page(native: Target, number: int) -> None:
    assert "dumped" in dumps(native, "crash", int(number)).assert_clean().stdout


def test_other_handlers_may_not(native: Target) -> None:
    dumps(native, "crash", int(signal.SIGUSR1)).assert_report("heap-overflow")


def test_a_crash_handler_is_recognised_on_arm64(arm64: Arm64) -> None:
    target = arm64.on(cpu="cortex-a72")
    assert "dumped" in dumps(target, "crash", int(signal.SIGBUS)).assert_clean().stdout
