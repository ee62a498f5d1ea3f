"""`stickymalloc check` finds bugs and leaks, gives their lines, and says what it could not see."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support import run

SOURCE = Path(__file__).with_name("faulty.c")
REPORTED = 23


def line_of(marker):
    lines = SOURCE.read_text().splitlines()
    return next(f"faulty.c:{n}\n" for n, text in enumerate(lines, 1) if f"line: {marker}" in text)


def kinds(result):
    found = (re.match(r"([a-z]+-[a-z-]+) o[nf] ", line) for line in result.messages)
    return [match[1] for match in found if match]


@pytest.fixture
def faulty(native):
    return native.compile(SOURCE)


@pytest.fixture
def check(native):
    return lambda *words, **more: run(native.bin / "stickymalloc", "check", *words, **more)


def test_a_bug_comes_once_with_the_lines_of_all_its_stacks(check, faulty):
    result = check("--", faulty, "freed")
    assert (result.status, result.stdout, kinds(result)) == (REPORTED, "done\n", ["use-after-free"])
    stacks = re.split("allocated at:|freed at:", result.stderr)
    for stack, marker in zip(stacks, ["read", "allocate", "release"], strict=True):
        assert line_of(marker) in stack, result
    assert "check found 1 bug (1 use-after-free) and no leaks" in result.stderr


@pytest.mark.parametrize("step", ["overflow", "late", "unterminated", "kept"])
def test_each_way_to_overflow_is_found(check, faulty, step):
    result = check(faulty, step)
    assert (result.status, kinds(result)) == (REPORTED, ["heap-overflow"]), result


@pytest.mark.parametrize("step", ["underflow", "large-underflow"])
def test_an_option_turns_the_placement_round(check, faulty, step):
    result = check(faulty, step).check()
    assert re.search("not seen: .*padding.*sample_side=front.*stack.*pools", result.stderr)
    result = check("-o", "sample_side=front", faulty, step)
    assert (result.status, kinds(result)) == (REPORTED, ["heap-underflow"]), result
    assert "not seen: reads past" in result.stderr


def test_a_leak_is_shown_with_its_line(check, faulty):
    result = check(faulty, "leak")
    assert (result.status, kinds(result)) == (REPORTED, ["memory-leak"]), result
    assert line_of("lose") in result.stderr
    assert re.search(r"no bugs and 1 leak \((4900|5000) bytes in (49|50) objects\)", result.stderr)
    assert "found no bugs in" in check("-o", "leaks=0", faulty, "leak").check().stderr


def test_without_a_report_the_status_is_the_programs_own(check, faulty):
    assert check(faulty).check().stdout == "done\n"
    assert check(faulty, "fail").status == 3
    assert check(faulty, "die").status == -signal.SIGUSR1
    assert check("./absent").status == 127


def test_children_are_checked_and_keep_their_status_and_stderr(check, faulty):
    script = 'for i in 1 2 3; do "$0" overflow 2>&1; done; "$0" freed 2>/dev/null; cat'
    result = check("sh", "-ec", script, faulty, stdin="input")
    assert (result.status, result.stdout) == (REPORTED, "done\n" * 4 + "input"), result
    assert sorted(kinds(result)) == ["heap-overflow", "use-after-free"]


def test_leaks_of_the_systems_own_tools_do_not_fail_a_suite(check):
    leaking = ["/usr/bin/python3", "-c", "import ctypes; ctypes.CDLL(None).malloc(100)"]
    assert check(*leaking).status == REPORTED
    result = check("sh", "-c", '"$@"; true', "sh", *leaking).check()
    assert re.search("not counted: leaks in .*python3", result.stderr)


def test_python_takes_its_objects_from_malloc(check):
    code = "import ctypes; address = id(bytes(40)); ctypes.string_at(address, 8)"
    result = check("/usr/bin/python3", "-c", code)
    assert "use-after-free" in kinds(result), result


def test_a_report_that_cannot_be_saved_still_counts(check, faulty):
    result = check("-o", "leaks=0", faulty, "no-files", "overflow")
    assert (result.status, kinds(result)) == (REPORTED, ["heap-overflow"]), result
    assert "1 further report could not be saved" in result.stderr


def test_unguarded_objects_are_counted_once(check, faulty):
    result = check("sh", "-c", 'ulimit -v 500000; "$0" late; "$0" late', faulty).check()
    (number,) = re.findall(r"(\d+) objects went unguarded", result.stderr)
    assert 10000 < int(number) < 20000


def test_a_program_that_was_not_checked_is_not_called_clean(check, native):
    result = check(native.compile(SOURCE, "-static"), "overflow").check()
    assert "nothing was checked" in result.stderr
    assert "check found" not in result.stderr


def test_reports_can_be_kept(check, faulty, tmp_path):
    assert check("-o", "report_dir=.", faulty, "overflow", cwd=tmp_path).status == REPORTED
    assert [json.loads(file.read_text())["kind"] for file in tmp_path.iterdir()] == [
        "heap-overflow"
    ]
    assert check("-o", "report_dir=absent", faulty, cwd=tmp_path).status == 2


def test_a_server_shows_its_bug_while_it_runs_and_can_be_stopped(native, faulty, tmp_path):
    words = ["env", f"TMPDIR={tmp_path}", native.bin / "stickymalloc", "check"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*words, faulty, "overflow", "wait"], text=True, **pipes) as command:
        try:
            assert command.stdout.readline() == "ready\n"
            assert "heap-overflow" in command.stderr.readline()
        finally:
            command.terminate()
        assert "The program died by signal 15" in command.stderr.read()
    assert (command.returncode, list(tmp_path.iterdir())) == (REPORTED, [])
