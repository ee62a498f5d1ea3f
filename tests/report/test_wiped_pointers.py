"""A pointer that was read from freed memory is named as such, and no other pointer is."""

import json
import signal
from pathlib import Path

import pytest

from support import run

SOURCE = Path(__file__).with_name("wiped.cpp")
# The size of the freed object, and where in it the pointer was.
TOLD = {
    "load": (40, 8),
    "store": (40, 8),
    "offset": (40, 8),
    "call": (40, 16),
    "virtual": (8, 0),
    "packed": (100, 3),
}
OTHERS = ["returned", "atomic", "index", "strlen", "memset", "bus"]
INNOCENT = ["null", "wild", "wild-bus", "wild-call"]


def assert_all_are_reported(target, program, options, folder):
    for case in [*TOLD, *OTHERS]:
        result = target.run(program, case, options=f"sample=0:{options}:report_dir={folder}")
        result.assert_report("use-after-free", "followed .* pointer", by=signal.SIGSEGV)
        (file,) = folder.iterdir()
        report = json.loads(file.read_text())
        file.unlink()
        if case in TOLD:
            assert (report["object"]["size"], report["object"]["distance"]) == TOLD[case], result
        assert report.get("object", {}).get("size") != 200, result
        own = [frame["offset"] for frame in report["stack"] if frame.get("module") == str(program)]
        if case != "bus":  # which puts its pointer in place of the frame pointer
            assert "misuse" in run("llvm-symbolizer-19", "-e", program, *own).stdout, result


def assert_others_are_left_alone(target, program, options):
    for case in INNOCENT:
        plain = target.run(program, case, preload=False).status
        assert -plain in (signal.SIGSEGV, signal.SIGBUS)
        result = target.run(program, case, options=options)
        assert (result.status, result.messages) == (plain, []), result
        assert target.run(program, case, "with handler", options=options).status == -plain


@pytest.mark.parametrize(
    ("cc", "level", "options"),
    [
        ("gcc", "-O0", "track=1"),
        ("gcc", "-O2", "track=1:on_error=log"),
        ("clang", "-O2", "track=1:mode=alias"),
    ],
)
def test_loads_stores_and_calls_are_reported(native, tmp_path, cc, level, options):
    assert_all_are_reported(native, native.compile(SOURCE, level, cc=cc), options, tmp_path)


def test_a_wiped_pointer_that_is_freed_is_reported_too(native):
    result = native.run(native.compile(SOURCE, "-O2"), "free", options="sample=0")
    result.assert_report("use-after-free", "read from freed memory", by=signal.SIGABRT)


def test_null_and_wild_pointers_are_not_blamed(native):
    assert_others_are_left_alone(native, native.compile(SOURCE, "-O2"), "")


def test_the_programs_handler_does_not_hide_it(native):
    for case in ("load", "bus"):
        native.run(native.compile(SOURCE, "-O2"), case, "handler").assert_report("use-after-free")


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_the_same_on_arm64(arm64, tmp_path, level):
    program = arm64.compile(SOURCE, level)
    assert_all_are_reported(arm64, program, "mode=redzone:track=1", tmp_path)
    assert_others_are_left_alone(arm64, program, "mode=redzone")
