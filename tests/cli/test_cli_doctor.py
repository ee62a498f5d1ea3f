"""`stickymalloc doctor` tells the truth, also when that is bad news."""

import subprocess

import pytest

from support import run


@pytest.fixture
def doctor(native):
    return lambda *words, **env: run(native.bin / "stickymalloc", "doctor", *words, env=env)


def test_protection_is_proved_without_a_compiler_or_side_effects(doctor, tmp_path):
    options = f"on_error=log:report_dir={tmp_path}"
    output = doctor(PATH="/nowhere", STICKYMALLOC_OPTIONS=options).check().stdout
    assert output.count("stopped (") == 4
    assert ("mode redzone" in output, "MTE" in output, "Rss" in output) == (True, True, False)
    assert not list(tmp_path.iterdir())


def test_alias_is_explained_to_those_who_chose_it(doctor):
    output = doctor(STICKYMALLOC_OPTIONS="mode=alias").check().stdout
    assert [w for w in ("Rss", "out-of-memory", "fork", "core dumps") if w not in output] == []


def test_mistakes_that_get_through_are_a_failure(doctor):
    result = doctor(STICKYMALLOC_OPTIONS="mode=off")
    assert (result.status, result.stdout.count("NOT stopped")) == (1, 4), result


def test_a_policy_that_cannot_be_had_is_explained(doctor):
    result = doctor(STICKYMALLOC_OPTIONS="policy=/no/such.policy")
    assert result.status == 1
    assert "/no/such.policy" in result.stdout


@pytest.mark.parametrize(
    ("preload", "options", "protected"), [(1, "", True), (0, "", False), (1, "Mode = off", False)]
)
def test_a_running_process(doctor, library, preload, options, protected):
    environment = {"LD_PRELOAD": str(library) * preload, "STICKYMALLOC_OPTIONS": options}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(["/bin/cat"], env=environment, **pipes) as process:
        process.stdin.write(b"x")
        process.stdout.read(1)
        result = doctor(process.pid)
    assert (result.status == 0, "NOT protected" not in result.stdout) == (protected, protected)


def test_a_process_that_is_not_there(doctor):
    result = doctor(99999999)
    assert (result.status, result.messages) == (2, ["error: there is no running process 99999999"])
