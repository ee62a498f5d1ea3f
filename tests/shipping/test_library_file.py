"""What the library offers to the loader, and what it asks of it."""

import re
from pathlib import Path

import pytest

from shipping.hardening import assert_hardened
from support import run

# One list for each subject, beside that of the first release.
EXPORTS = [
    name
    for listing in Path(__file__).with_name("exports").glob("*.txt")
    for name in listing.read_text().split()
]
ONLY_ON_ARM64 = ["pthread_sigmask", "sigprocmask"]


@pytest.fixture(params=["native", "built_by_clang", "arm64"])
def any_library(request):
    return request.getfixturevalue(request.param).library


def test_exported_symbols_are_the_listed_ones(any_library):
    exported = run("nm", "-D", "--defined-only", "-j", any_library).check().stdout.split()
    arm64 = "AArch64" in run("readelf", "-h", any_library).check().stdout
    assert sorted(exported) == sorted(EXPORTS + (ONLY_ON_ARM64 if arm64 else []))


def test_every_declared_function_is_listed(native):
    header = (native.prefix / "include/stickymalloc.h").read_text()
    declared = set(re.findall(r"^(?!typedef).*\b(sticky_\w+)\(", header, re.MULTILINE))
    assert declared - set(EXPORTS) == {"sticky_default_options"}


def test_needs_nothing_but_libc(any_library):
    dynamic = run("readelf", "--dynamic", any_library).check().stdout
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]
    assert "BIND_NOW" in dynamic and "TEXTREL" not in dynamic


def test_no_segment_is_writable_and_executable(any_library):
    segments = run("readelf", "--segments", "--wide", any_library).check().stdout
    assert "GNU_STACK" in segments and "GNU_RELRO" in segments and " RWE " not in segments


def test_soname_and_plain_name(any_library):
    assert "[libstickymalloc.so.0]" in run("readelf", "--dynamic", any_library).check().stdout
    assert any_library.readlink() == Path("libstickymalloc.so.0")


def test_no_installed_file_has_a_run_path(native):
    files = [file for file in native.prefix.rglob("*") if file.is_file()]
    elves = [file for file in files if file.read_bytes().startswith(b"\x7fELF")]
    assert native.library in elves
    assert not re.findall(r"\(R(?:UN)?PATH\).*", run("readelf", "-d", *elves).check().stdout)


def test_hardened(any_library):
    assert_hardened(any_library)


@pytest.mark.parametrize("language", [["-xc", "-std=c99"], ["-xc++", "-std=c++11"]], ids=str)
def test_header_stands_alone(native, language):
    flags = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only"]
    run("gcc", *language, *flags, native.prefix / "include/stickymalloc.h").check()
