"""Beside the tools that want the heap too."""

from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("ordinary.c")
# GCC 12's sanitizers cannot cope with as much address randomisation as some kernels have.
SAME_ADDRESSES = ["setarch", "--addr-no-randomize"]


def run_sanitized(native, flags, *arguments):
    program = native.compile(PROGRAM, *flags.split())
    preload = ["env", f"LD_PRELOAD={native.library}"]
    # The check for leaks at exit needs ptrace.
    env = {"LSAN_OPTIONS": "detect_leaks=0"}
    return native.run(
        *SAME_ADDRESSES, *preload, program, *arguments, preload=False, options="verbose=1", env=env
    )


@pytest.mark.parametrize(
    "flags", ["-fsanitize=thread", "-fsanitize=leak", "-fsanitize=address -static-libasan"]
)
def test_a_sanitizer_keeps_the_heap(native, flags):
    assert "the heap is not protected" in run_sanitized(native, flags).check().stderr


def test_and_still_finds_the_bug(native):
    result = run_sanitized(native, "-fsanitize=address -static-libasan", "overflow")
    assert "AddressSanitizer: heap-buffer-overflow" in result.stderr


def test_ubsan_leaves_the_heap_to_us(native):
    program = native.compile(PROGRAM, "-fsanitize=undefined")
    native.run(program).assert_clean()
    native.run(program, "overflow").assert_report("heap-overflow")


def test_valgrind(native):
    command = ["valgrind", "-q", "--error-exitcode=9", native.compile(PROGRAM)]
    native.run(*command).assert_clean()
    result = native.run(*command, "overflow")
    assert result.status == 9 and "Invalid write of size 1" in result.stderr
