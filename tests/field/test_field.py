"""Correct programs of the kinds that replacement allocators have broken, on each glibc."""

import re
import subprocess
from pathlib import Path

import pytest

from compat.suite import Case, cases_in
from pages.suite import assert_done
from support import run

HERE = Path(__file__).parent
CASES = cases_in(HERE / "forks.c", HERE / "habits.c", HERE / "memory.c")
# docs/compatibility.md explains each.
NOT_IN_ALIAS = {
    "mlockall_under_the_usual_limit",
    "real_time_loop_takes_no_faults",
    "memory_is_kept_on_request_only",
}
UNPROTECTED = "the heap is not protected: {} has a malloc of its own"


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(any_glibc, case):
    case.assert_passes(any_glibc, None)


@pytest.mark.parametrize(
    ("options", "case"),
    [(options, case) for options in ("mode=off", "hardening=strict") for case in CASES]
    + [("mode=alias", case) for case in CASES if case.name not in NOT_IN_ALIAS],
    ids=str,
)
def test_case_with_options(native, options, case):
    assert_done(case.start(native, options), *["keep its memory"] * ("strict" in options))


@pytest.mark.parametrize("options", ["", "sample=50", "hardening=strict"])
def test_no_system_call_that_glibc_does_not_make(any_glibc, options):
    Case(HERE / "sandbox.c", "any_advice").assert_passes(any_glibc, options)


def test_nor_any_advice_without_huge_pages(any_glibc):
    # Where the system gives huge pages unasked, the option has to advise against them.
    setting = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    name = "any" if setting.exists() and "[always]" in setting.read_text() else "unnoticed"
    Case(HERE / "sandbox.c", f"{name}_advice").assert_passes(any_glibc, "huge_pages=0")


@pytest.mark.parametrize("options", ["", "hardening=strict"])
def test_nor_once_the_filter_has_been_noticed(any_glibc, options):
    Case(HERE / "sandbox.c", "listed_advice").assert_passes(any_glibc, options)


def test_alias_is_refused_where_memory_could_not_go_back(native):
    case = Case(HERE / "sandbox.c", "no_holes_in_shared_memory")
    case.assert_passes(native, None)
    result = case.start(native, "mode=alias")
    assert result.status > 0
    assert re.match("mode=alias cannot be had: .*MADV_REMOVE", result.messages[0])


@pytest.mark.parametrize(
    ("handler", "size", "allowed"),
    [("one-shot", 4096, True), ("one-shot", 4000, False), ("lasting", 4096, False)],
)
def test_only_a_crash_report_may_copy_whole_pages(native, handler, size, allowed):
    result = native.run(native.compile(HERE / "page_copier.c"), handler, size)
    if allowed:
        result.assert_clean()
    else:
        result.assert_report("heap-overflow", "memcpy")


def test_too_small_a_delete_is_reported_on_request_only(native):
    program = native.compile(HERE / "small_delete.cpp", "-w")
    native.run(program).assert_clean()
    native.run(program, options="allocator_mismatch=1").assert_report("size-mismatch")


@pytest.mark.parametrize("build", ["native", "built_by_clang", "arm64"])
def test_the_library_needs_no_glibc_after_2_31(request, build):
    needs = run("readelf", "--version-info", request.getfixturevalue(build).library).check().stdout
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= 31
    assert "GLIBC_PRIVATE" not in needs and "GLIBC_ABI" not in needs


@pytest.mark.parametrize("options", ["", "mode=off", "mode=alias", "mode=targeted", "sample=1"])
@pytest.mark.parametrize("source", ["pool", "libc", "next"])
def test_a_program_keeps_its_own_malloc(any_glibc, source, options):
    program = any_glibc.compile(HERE / "own_malloc.cpp", "-w")
    any_glibc.run(program, source, options=options).assert_clean()


def test_verbose_says_when_the_heap_is_not_protected(native):
    program = native.compile(HERE / "own_malloc.cpp", "-w")
    said = native.run(program, "pool", options="verbose=1").check().messages
    assert UNPROTECTED.format("the program") in said
    assert "not protected" not in native.run("true", options="verbose=1").check().stderr


def test_so_does_run(native):
    program = native.compile(HERE / "own_malloc.cpp", "-w")
    said = run(native.bin / "stickymalloc", "run", "--", program, "pool").check().stderr
    assert "has a malloc of its own, so its heap is not protected" in said


def test_so_does_doctor(native):
    env = {"LD_PRELOAD": f"libjemalloc.so.2:{native.library}"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(["/bin/cat"], env=env, **pipes) as process:
        process.stdin.write(b"x")
        process.stdout.read(1)
        result = run(native.bin / "stickymalloc", "doctor", process.pid)
    assert result.status == 1 and "another malloc has the heap" in result.stdout


def linked_with(native, library, take, give):
    names = [f"-DTAKE={take}", f"-DGIVE={give}"]
    return native.compile(HERE / "linked_malloc.cpp", "-w", *names, f"-l:{library}")


ALLOCATORS = pytest.mark.parametrize(
    ("library", "take", "give"),
    [
        ("libjemalloc.so.2", "mallocx", "dallocx"),
        ("libmimalloc.so.2", "mi_malloc", "mi_free"),
        ("libtcmalloc_minimal.so.4", "tc_malloc", "tc_free"),
    ],
)


@ALLOCATORS
def test_mode_off_leaves_a_linked_allocator_whole(native, library, take, give):
    native.run(linked_with(native, library, take, give), options="mode=off").assert_clean()


@ALLOCATORS
def test_an_allocator_keeps_the_heap_if_its_own_names_are_used(native, library, take, give):
    said = native.run(linked_with(native, library, take, give), options="verbose=1").check().stderr
    # jemalloc's names are ours too.
    assert (f"{library} has a malloc of its own" in said) == (take != "mallocx")


@pytest.mark.parametrize(
    ("library", "name"),
    [("libmimalloc.so.2", "mi_version"), ("libtcmalloc_minimal.so.4", "tc_version")],
)
def test_but_not_for_a_name_that_handles_no_block(native, library, name):
    flags = [f"-Wl,--no-as-needed,-u,{name}", f"-l:{library}"]
    program = native.compile(HERE / "ordinary.c", *flags)
    assert name in run("nm", "-D", program).check().stdout
    native.run(program, "overflow").assert_report("heap-overflow")


@ALLOCATORS
def test_an_allocator_that_comes_first_keeps_the_heap(native, library, take, give):
    env = {"LD_PRELOAD": f"{library}:{native.library}"}
    native.run(linked_with(native, library, take, give), env=env).assert_clean()
    said = native.run("ls", "-l", "/usr/lib", env=env, options="verbose=1").check().messages
    assert any(re.fullmatch(UNPROTECTED.format(f".*/{library}"), line) for line in said)


def test_plugins_with_runtimes_of_their_own_get_bad_alloc(any_glibc):
    source, shared = HERE / "static_runtime.cpp", ["-shared", "-fPIC"]
    plugins = [
        any_glibc.compile(source, *shared, *flags)
        for flags in (["-static-libstdc++"], ["-static-libstdc++", "-O2"], [])
    ]
    host = any_glibc.compile(HERE / "plugin_host.c")
    for chosen in (plugins[:1], plugins[2:], plugins):
        any_glibc.run(host, *chosen).assert_clean()


@pytest.mark.parametrize("kind", ["heap-overflow", "double-free", "invalid-free", "use-after-free"])
def test_mistakes_are_stopped(other_glibc, kind):
    program = other_glibc.compile(HERE.parent / "android/c_abi.c", "-w")
    other_glibc.run(program, kind).assert_report(kind, r"#1 ")
