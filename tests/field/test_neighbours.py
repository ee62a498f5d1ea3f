"""Other code in the process that wraps, replaces or reuses our names, or that confines us."""

import os
import re
import shutil
from pathlib import Path

import pytest

from support import Target, run

HERE = Path(__file__).parent
SHARED = ("-shared", "-fPIC")


@pytest.mark.parametrize("place", ["preload", "program"])
@pytest.mark.parametrize("kind", ["-DNEXT_ONLY", "-DSECOND", "-DHEADER=16"])
def test_the_heap_is_protected_behind_a_wrapper(native: Target, place: str, kind: str) -> None:
    wrapper = native.compile(
        HERE / "malloc_wrapper.c", kind, *(SHARED if place == "preload" else ["-c"])
    )
    linked = [wrapper, "-rdynamic"] if place == "program" else []
    program = native.compile(HERE / "wrapped.cpp", "-w", *linked)
    env = {} if linked else {"LD_PRELOAD": f"{wrapper}:{native.library}"}
    for options in ("", "mode=off"):
        native.run(program, env=env, options=options).assert_clean()
    for mistake in ("heap-overflow", "double-free"):
        native.run(program, mistake, env=env).assert_report(mistake)
    # One with a malloc_usable_size of its own cannot be told from an allocator.
    said = native.run(program, env=env, options="verbose=1").check().stderr
    assert ("not protected" in said) == ("HEADER" in kind)


def assert_own_names_are_kept(target: Target, linking: str) -> None:
    source, flags = HERE / "own_names.c", ["-w", linking, "-Wl,--no-as-needed"]
    owner = target.compile(source, *SHARED, *flags)
    user = target.compile(source, "-DUSER=use", *SHARED, *flags, owner)
    program = target.compile(source, "-DUSER=main", *flags, user, owner)
    target.run(program, preload=False).check()
    for options in ("", "mode=off"):
        target.run(program, options=options).assert_clean()


@pytest.mark.parametrize("linking", ["-Wl,-z,now", "-Wl,-z,lazy,--hash-style=sysv"])
def test_a_library_keeps_its_own_names(any_glibc: Target, linking: str) -> None:
    assert_own_names_are_kept(any_glibc, linking)


def test_on_arm64_too(arm64: Target) -> None:
    assert_own_names_are_kept(arm64, "-Wl,-z,now")


def test_and_its_own_operators(native: Target) -> None:
    library = native.compile(HERE / "own_operators.cpp", "-w", *SHARED)
    program = native.compile(HERE / "own_operators.cpp", "-w", "-DUSER", library)
    for options in ("", "mode=off", "allocator_mismatch=1"):
        native.run(program, options=options).assert_clean()
    native.run(program, "overflow").assert_report("heap-overflow", "memset")


@pytest.mark.parametrize("build", ["native", "arm64"])
def test_a_resolver_may_make_system_calls(request: pytest.FixtureRequest, build: str) -> None:
    target = request.getfixturevalue(build)
    early = target.compile(HERE / "early_resolver.c", *SHARED, "-Wl,-z,now")
    env = {"LD_PRELOAD": f"{target.library}:{early}"}
    target.run(target.compile(HERE / "environment.c"), env=env).assert_clean()


@pytest.mark.parametrize(
    ("call", "counted"),
    [(call, "y") for call in ("prctl", "strict", "raw-prctl", "seccomp", "listener")]
    + [("probe", "n"), ("refused", "n")],
)
def test_a_filter_is_noticed(native: Target, call: str, counted: str) -> None:
    if call == "strict" and "Seccomp:\t0" not in Path("/proc/self/status").read_text():
        pytest.skip("strict mode cannot follow a filter")
    symbols = run("nm", "--demangle", native.library).check().stdout
    (offset,) = re.findall(r"^(\w+) . .*::filter_count$", symbols, re.MULTILINE)
    assert native.run(native.compile(HERE / "filters.c"), call, offset).check().stdout == counted


def test_a_privileged_program_hands_on_none_of_our_variables(
    native: Target, tmp_path: Path
) -> None:
    program = Path(shutil.copy(native.compile(HERE / "environment.c", link=True), tmp_path))
    ours = ["STICKYMALLOC_OPTIONS=mode=off", "STICKYMALLOC_CONFIG=/dev/null", "STICKYMALLOC_X="]
    given = [ours[0], "A=1", ours[1], "STICKYMALLOCS=2", ours[2]]
    assert run("env", "-i", *given, program).check().stdout.split() == ["0", *given]
    if os.geteuid() != 0:
        pytest.skip("it takes root to give the program another group")
    os.chown(program, -1, 65534)
    program.chmod(0o2755)
    privileged, *kept = run("env", "-i", *given, program).check().stdout.split()
    if privileged == "0":
        pytest.skip("set-gid has no effect here")
    assert kept == ["A=1", "STICKYMALLOCS=2"]
