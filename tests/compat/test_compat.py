"""Correct programs run in every mode."""

import pytest

from compat.suite import ALL_CASES, API_CASES, HERE
from support import run

# What shared memory cannot give; docs/alias.md explains each.
NOT_IN_ALIAS = {
    "fork_snapshot",
    "fork_heap_stack",
    "fork_no_handlers",
    "rlimit_as_1g",
    "rlimit_as_lowered",
    "oom_recovers",
}
# Another allocator rounds sizes up in its own way, so sallocx can say more than nallocx.
NOT_ON_A_BASE_HEAP = {"jemalloc_probe"}
# mimalloc 2.0.9 fails these on its own too: they are about how much memory and time it takes.
NOT_ON_MIMALLOC = {
    "calloc_zeroes",
    "introspection",
    "memory_returned",
    "thread_exit_allocates",
}
LEFT_OUT = {
    "auto": set(),
    "alias": NOT_IN_ALIAS,
    "off": NOT_ON_A_BASE_HEAP,
    "targeted": NOT_ON_A_BASE_HEAP | NOT_ON_MIMALLOC,
}


@pytest.mark.parametrize(
    ("mode", "case"),
    [(mode, case) for mode in LEFT_OUT for case in ALL_CASES if case.name not in LEFT_OUT[mode]],
    ids=str,
)
def test_native(native, mode, case):
    case.assert_passes(native, f"mode={mode}")


@pytest.mark.parametrize("case", ALL_CASES, ids=str)
def test_strict(native, case):
    result = case.start(native, "hardening=strict").check()
    assert "case-done" in result.stderr
    may_say = case.name.startswith(("rlimit_as", "oom"))
    assert len(result.messages) <= may_say, result
    assert all("address space has run out" in message for message in result.messages), result


@pytest.mark.parametrize("case", ALL_CASES, ids=str)
def test_sweep(native, case):
    result = case.start(native, "sweep=1").check()
    assert "case-done" in result.stderr
    may_say = case.name.startswith(("rlimit", "oom", "seccomp"))
    assert len(result.messages) <= may_say, result
    assert all(message.startswith("warning: sweep=1 ") for message in result.messages), result


@pytest.mark.parametrize("case", ALL_CASES, ids=str)
def test_other_glibc(other_glibc, case):
    case.assert_passes(other_glibc, None)


@pytest.mark.parametrize("case", API_CASES, ids=str)
@pytest.mark.parametrize("options", ["mte_check=sync", "mte_check=sync:neighbours=2"])
def test_mte(arm64, case, options):
    case.assert_passes(arm64, f"mode=mte:{options}")


@pytest.mark.parametrize("case", API_CASES, ids=str)
def test_library_built_by_clang(built_by_clang, case):
    case.assert_passes(built_by_clang, None)


@pytest.mark.parametrize("build", ["native", "built_by_clang"])
@pytest.mark.parametrize(
    ("source", "case"), [("api.c", "realloc_contents"), ("cxx.cpp", "cxx_all_forms")]
)
@pytest.mark.parametrize("cpu", ["Nehalem", "Haswell"], ids=["without AVX", "without AVX-512"])
def test_older_cpu(request, build, source, case, cpu):
    target = request.getfixturevalue(build)
    program = target.compile(HERE / source)
    preload = f"LD_PRELOAD={target.library}"
    result = run("qemu-x86_64", "-cpu", cpu, "-E", preload, program, case).check()
    assert "cannot be preloaded" not in result.stderr
