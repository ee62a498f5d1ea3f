"""Beside the tools that want the heap too."""

import re
from pathlib import Path

import pytest

from support import run

PROGRAM = Path(__file__).with_name("ordinary.c")
SANITIZED = Path(__file__).with_name("sanitized.cpp")
# GCC 12's sanitizers cannot cope with as much address randomisation as some kernels have.
SAME_ADDRESSES = ["setarch", "--addr-no-randomize"]


def run_sanitized(native, flags, *arguments, source=PROGRAM):
    program = native.compile(source, "-w", *flags.split())
    preload = ["env", f"LD_PRELOAD={native.library}"]
    # The check for leaks at exit needs ptrace.
    env = {"LSAN_OPTIONS": "detect_leaks=0"}
    return native.run(
        *SAME_ADDRESSES, *preload, program, *arguments, preload=False, options="verbose=1", env=env
    )


@pytest.mark.parametrize(
    "flags",
    [
        "-fsanitize=thread",
        "-fsanitize=leak",
        "-fsanitize=address",
        "-fsanitize=address -static-libasan",
    ],
)
def test_a_sanitizer_keeps_the_heap(native, flags):
    assert "the heap is not protected" in run_sanitized(native, flags).check().stderr


def test_and_still_finds_the_bug(native):
    result = run_sanitized(native, "-fsanitize=address -static-libasan", "overflow")
    assert "AddressSanitizer: heap-buffer-overflow" in result.stderr


@pytest.mark.parametrize("call", ["memcpy", "strcpy", "strlen", "write", "free"])
def test_asan_sees_the_calls_that_we_check(native, call):
    result = run_sanitized(native, "-fsanitize=address", call, source=SANITIZED)
    assert re.search(r"AddressSanitizer: (\w+-buffer-overflow|alloc-dealloc)", result.stderr)


def test_asan_keeps_the_programs_default_options(native):
    flags = "-fsanitize=address -DOWN_DEFAULTS"
    run_sanitized(native, flags, source=SANITIZED).check()
    assert run_sanitized(native, flags, "memcpy", source=SANITIZED).status == 9


def test_asan_starts_under_the_systems_preload(native):
    """The file exists only in a mount namespace of the test's own."""
    private = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    if run(*private, "mount -t tmpfs none /etc").status != 0:
        pytest.skip("no mount namespace can be had here")
    script = 'mount -t tmpfs none /etc; echo "$0" > /etc/ld.so.preload; exec "$@"'
    program = native.compile(SANITIZED, "-w", "-fsanitize=address")
    command = [*private, script, native.library, *SAME_ADDRESSES, program]
    env = {"LSAN_OPTIONS": "detect_leaks=0", "STICKYMALLOC_OPTIONS": "verbose=1"}
    assert "libasan" in run(*command, env=env).check().messages[-1]
    assert "AddressSanitizer: heap-buffer-overflow" in run(*command, "memcpy", env=env).stderr


def test_ubsan_leaves_the_heap_to_us(native):
    program = native.compile(PROGRAM, "-fsanitize=undefined")
    native.run(program).assert_clean()
    native.run(program, "overflow").assert_report("heap-overflow")


def test_valgrind(native):
    command = ["valgrind", "-q", "--error-exitcode=9", native.compile(PROGRAM)]
    native.run(*command).assert_clean()
    result = native.run(*command, "overflow")
    assert result.status == 9 and "Invalid write of size 1" in result.stderr
