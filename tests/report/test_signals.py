"""The SIGSEGV handler is there when we need it, and the program cannot tell."""

import signal
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ON_ANY_MACHINE = [
    "default_action",
    "flags_read_back",
    "mask_and_info",
    "alternate_stack",
    "reset_on_entry",
    "older_calls",
    "many_handlers",
    "backtrace_in_handler",
]
# qemu-user cannot exec a guest, and its vfork shares no memory.
NATIVE_ONLY = [
    "bus_errors",
    "restarted_calls",
    "ignored_across_exec",
    "vfork_child_resets",
    "fork_under_each_action",
]
REPORTED = ["reported_after_sigaction", "reported_after_reset", "reported_after_older_calls"]


@pytest.mark.parametrize("case", ON_ANY_MACHINE + NATIVE_ONLY)
def test_the_program_sees_what_it_would_on_libc(native, case):
    program = native.compile(HERE / "signals.c")
    native.run(program, case, preload=False).check()
    for mode in ("redzone", "alias", "off"):
        native.run(program, case, options=f"mode={mode}").assert_clean()


@pytest.mark.parametrize("case", ON_ANY_MACHINE)
def test_the_same_on_arm64(arm64, case):
    arm64.run(arm64.compile(HERE / "signals.c"), case, options="mte_check=sync").assert_clean()


@pytest.mark.parametrize("case", REPORTED)
def test_our_faults_are_reported_whatever_the_program_installed(native, case):
    result = native.run(native.compile(HERE / "signals.c"), case)
    result.assert_report("heap-overflow", by=signal.SIGSEGV)


def test_pythons_faulthandler_gets_its_faults(native):
    crash = "import ctypes; ctypes.string_at(8)"
    result = native.run("/usr/bin/python3", "-X", "faulthandler", "-c", crash)
    assert (result.status, result.messages) == (-signal.SIGSEGV, []), result
    assert "Fatal Python error: Segmentation fault" in result.stderr


def test_the_jvm_turns_faults_into_exceptions(native, tmp_path):
    result = native.run("java", HERE / "NullFaults.java", options="track=1", cwd=tmp_path)
    assert result.assert_clean().stdout == "20 overflow\n"


def test_node_turns_faults_into_traps(native):
    result = native.run("node", HERE / "wasm_trap.js", options="track=1").assert_clean()
    assert result.stdout == "memory access out of bounds\n"
