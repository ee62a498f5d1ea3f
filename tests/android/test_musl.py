"""The library on a second libc, which shows that what only glibc has stays behind the seam."""

from pathlib import Path

import pytest

from shipping.source import library_variant
from support import Target, run

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def musl(session_dir: Path) -> Target:
    """musl-gcc has no C++ headers, so g++ compiles and musl-gcc links."""
    prefix = library_variant(session_dir / "musl", f"--native-file={HERE}/musl.ini", "-Dlibc=musl")
    return Target(prefix, session_dir / "programs")


def test_the_library_needs_only_musl(musl: Target) -> None:
    dynamic = run("readelf", "-d", musl.library).check().stdout
    assert [line.split()[-1] for line in dynamic.splitlines() if "NEEDED" in line] == ["[libc.so]"]


@pytest.mark.parametrize("options", ["", "mode=alias", "sample=1", "track=1"])
def test_the_c_abi(musl: Target, options: str) -> None:
    musl.run(musl.compile(HERE / "c_abi.c", "-w", cc="musl-gcc"), options=options).assert_clean()


@pytest.mark.parametrize("kind", ["heap-overflow", "double-free", "invalid-free", "use-after-free"])
def test_mistakes_are_stopped(musl: Target, kind: str) -> None:
    musl.run(musl.compile(HERE / "c_abi.c", "-w", cc="musl-gcc"), kind).assert_report(kind)


def test_the_checked_calls(musl: Target) -> None:
    exe = musl.compile(HERE.parent / "libc/checked_calls.c", "-w", cc="musl-gcc")
    names = set(run(exe, "--list").check().stdout.split()[::2]) - {"fgetws_unlocked"}
    for name in sorted(names):
        for options in ("", "mode=off"):
            musl.run(exe, name, "plain", "exact", 100, options=options).assert_clean()
        musl.run(exe, name, "plain", "overflow", 100).assert_report("heap-overflow")
