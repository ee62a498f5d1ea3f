"""STICKYMALLOC_OPTIONS, as a user meets it."""

import os
import re
import shutil
from pathlib import Path

import pytest

from support import ROOT

SOURCE = Path(__file__).with_name("show_mode.c")


def show(native, options, *flags):
    return native.run(native.compile(SOURCE, *flags, link=True), options=options)


def mode_of(result):
    return result.check().stdout.split()[1]


def test_version_is_the_projects(native):
    version = re.search(r"\bversion: '(.*?)'", (ROOT / "meson.build").read_text())[1]
    assert show(native, None).assert_clean().stdout.split()[0] == version


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (None, "redzone ours"),
        ("", "redzone ours"),
        (":: :", "redzone ours"),
        ("mode=auto", "redzone ours"),
        ("mode=alias", "alias ours"),
        (" MODE = Alias : Track = Yes ", "alias ours"),
        ("mode=off:mode=alias", "alias ours"),
        ("mode=alias:neighbors=3", "alias ours"),
        ("mode=off", "off foreign"),
        ("mode=targeted:sample=0", "targeted foreign"),
    ],
)
@pytest.mark.parametrize("flags", [[], ["-DEARLY"]], ids=["in-main", "before-libc"])
def test_mode(native, options, expected, flags):
    assert show(native, options, *flags).assert_clean().stdout.endswith(f" {expected}\n")


@pytest.mark.parametrize("word", ["1", "true", "YES", "On", "0", "false", "no", "OFF"])
def test_truth_values(native, word):
    lines = show(native, f"verbose={word}").check().messages
    if word in ("1", "true", "YES", "On"):
        assert len(lines) == 1 and "redzone" in lines[0]
    else:
        assert lines == []


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("verbos=1", ["verbos", "verbose"]),
        ("neigbours=2", ["neigbours", "neighbours"]),
        ("on_error=lgo", ["lgo", "log"]),
        ("mte_check=snyc", ["snyc", "sync"]),
        ("track=maybe", ["track", "maybe"]),
        ("sample=-1", ["sample", "-1"]),
        ("sample=12x", ["sample", "12x"]),
        ("sample=99999999999999999999999", ["sample"]),
        ("neighbours=16", ["neighbours", "16"]),
        ("=1", []),
        ("x" * 5000 + "=1", ["xxx"]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_setting_gets_one_line_and_the_rest_holds(native, setting, named):
    result = show(native, f"{setting}:mode=alias")
    assert mode_of(result) == "alias"
    assert len(result.stderr.splitlines()) == len(result.messages) == 1, str(result)
    assert all(word in result.messages[0] for word in named), str(result)


def test_misspelt_mode_names_the_nearest(native):
    assert re.search(r"alais.*alias", show(native, "mode=alais").stderr)


@pytest.mark.parametrize(
    ("options", "cause"), [("mode=mte", "(?i)mte"), ("policy=/no/such/file", "/no/such/file")]
)
def test_protection_that_cannot_be_had_ends_the_process(native, options, cause):
    result = show(native, options)
    assert result.status != 0 and result.stdout == "", str(result)
    assert re.search(cause, result.messages[0])


@pytest.mark.parametrize("early", [[], ["-DEARLY"]])
def test_environment_overrides_the_programs_defaults(native, early):
    flags = ['-DDEFAULTS="mode=alias:verbose=1"', *early]
    assert mode_of(show(native, None, *flags)) == "alias"
    result = show(native, "mode=redzone", *flags)
    assert mode_of(result) == "redzone" and len(result.messages) == 1


def test_privileged_program_ignores_the_environment(native, tmp_path):
    # Set-gid makes a program as privileged as set-uid does, and needs no second user.
    others = [group for group in os.getgroups() if group != os.getgid()]
    program = shutil.copy(native.compile(SOURCE, link=True), tmp_path)
    os.chown(program, -1, others[0] if others else os.getgid() + 1)
    os.chmod(program, 0o2755)
    assert mode_of(native.run(program, options="mode=off", preload=False)) == "redzone"


def test_no_variable_keeps_a_program_from_running(native):
    result = native.run("/bin/false", env={"STICKYMALLOC_EXPLAIN": "x"})
    assert (result.status, result.stdout) == (1, "")
