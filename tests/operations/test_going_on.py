"""Bugs that must not end a process: tolerated ones, those on samples, and stray reads."""

import json
import re
import signal
from pathlib import Path

import pytest

from operations.machine import free_port
from support import ROOT, run

TOLERATED = Path(__file__).with_name("tolerated.c")
STRAY = Path(__file__).with_name("stray_reads.c")
BUGS = ROOT / "tests/isolate/bugs.c"
# The bug, how far it reaches, and what is logged of it.
HARMLESS = [
    ("store", 1, "heap-overflow"),
    ("store", 4096, "heap-overflow"),
    ("store", -4096, "heap-underflow"),
    ("memset", 4096, "heap-overflow"),
    ("grown", 4096, "heap-overflow"),
    ("twice", 0, "double-free"),
    ("realloc", 0, "double-free"),
    ("unterminated", 0, None),
    ("over-read", 4096, "heap-overflow"),
    ("stale", 4000, "use-after-free"),
]


@pytest.fixture
def tolerating(tmp_path):
    def options(more=""):
        rule = f"heap symbol=victim action=tolerate {more}"
        (tmp_path / "policy").write_text(f"stickymalloc-policy 2\n{rule}\n")
        return f"policy={tmp_path}/policy:exit_code=9"

    return options


def assert_tolerated(target, program, options):
    for bug, reach, kind in HARMLESS:
        said = target.run(program, bug, reach, options=options).check().messages
        logged = [re.sub(" on .*: tolerated by the policy$", "", line) for line in said]
        assert logged == ([kind] if kind else []), (bug, reach)


@pytest.mark.parametrize("more", ["", "mode=alias", "mode=targeted", "hardening=strict", "track=1"])
def test_a_tolerated_bug_is_harmless_and_logged_once(native, tolerating, more):
    assert_tolerated(native, native.compile(TOLERATED), f"{tolerating()}:{more}")


def test_it_is_tolerated_under_mte(arm64, tolerating):
    assert_tolerated(arm64, arm64.compile(TOLERATED), f"{tolerating()}:mte_check=sync")


@pytest.mark.parametrize("checks", ["bounds", "tags"])
def test_it_is_tolerated_by_compiled_checks(native, tolerating, checks):
    program = native.compile(TOLERATED, f"-fsticky={checks}", "-fno-builtin", cc="sticky-cc")
    assert_tolerated(native, program, tolerating())


@pytest.mark.parametrize(
    ("bug", "reach", "rule", "kind"),
    [
        ("store", 4097, "", "heap-overflow"),
        ("store", -4097, "", "heap-underflow"),
        ("store", -4097, "placement=underflow", "heap-underflow"),
        ("memset", 4097, "", "heap-overflow"),
        ("grown", 65, "pad=64", "heap-overflow"),
        ("store", 1, "pad=0", "heap-overflow"),
    ],
)
def test_what_passes_the_padding_is_stopped(native, tolerating, bug, reach, rule, kind):
    options = f"{tolerating(rule)}:exit_code=none"
    result = native.run(native.compile(TOLERATED), bug, reach, options=options)
    assert "tolerated" not in result.assert_report(kind).messages[0]


def test_exit_check_logs_an_object_that_is_never_freed(native, tolerating, tmp_path):
    options = f"{tolerating()}:exit_check=1:report_dir={tmp_path}"
    native.run(native.compile(TOLERATED), "kept", 0, options=options).check()
    (report,) = (json.loads(file.read_text()) for file in tmp_path.glob("*.json"))
    assert (report["tolerated"], report["found_by"]) == (True, "exit")


def test_the_end_of_tolerance_is_said_once(native, tolerating):
    result = native.run(native.compile(TOLERATED), "growth", 0, options=tolerating())
    (said,) = result.check().messages
    assert "not tolerated" in said


def test_triage_makes_a_server_go_on_answering(native, command, tmp_path):
    greeter, port = native.compile(ROOT / "docs/examples/greeter.c", "-O0"), free_port()
    words = ["triage", "-o", tmp_path / "policy", "--action", "tolerate"]
    for request in (f"'NAME {'x' * 6000}'", "QUIT WHO QUIT"):
        words += ["--trigger", f"{greeter} {port} ask {request} >{tmp_path}/{request[1]}"]
    assert command(*words, greeter, port, "threads").check().stdout.count("now tolerated") == 2
    assert (tmp_path / "N").read_text() == f"hello {'x' * 6000}\n"
    assert (tmp_path / "U").read_text() == "bye\nguest\nbye\n"
    policy = (tmp_path / "policy").read_text()
    assert policy.startswith("stickymalloc-policy 2\n")
    assert re.findall(r"(?m)^heap .* pad=(\d+)", policy) == ["16384", "4096"]


@pytest.mark.parametrize("mode", ["redzone", "alias", "targeted"])
@pytest.mark.parametrize(
    ("bug", "kind"),
    [
        ("overflow-read", "heap-overflow"),
        ("overflow-write", "heap-overflow"),
        ("use-after-free", "use-after-free"),
    ],
)
def test_log_mode_survives_a_sample(native, mode, bug, kind):
    options = f"mode={mode}:sample=1:on_error=log:exit_code=9"
    result = native.run(native.compile(BUGS), bug, "direct", options=options)
    assert (result.status, [line.split()[0] for line in result.messages]) == (9, [kind]), result


def test_a_read_of_a_default_sample_is_reported_once_and_survived(native):
    result = native.run(native.compile(STRAY), "reads_past_samples").check()
    assert [line.split()[0] for line in result.messages] == ["heap-overflow"], result


@pytest.mark.parametrize(
    ("case", "options", "accesses"),
    [
        ("reads_past_samples", "sample=100000", ["read"]),
        ("reads_then_writes_past_sample", "", ["read", "write"]),
        ("calls_freed_sample", "", ["read"]),
        ("reads_past_large_objects", "sample=0", ["read"]),
        ("reads_then_writes_past_large_object", "sample=0:on_error=log", ["read", "write"]),
    ],
)
def test_no_more_than_that_read_is_survived(native, case, options, accesses):
    result = native.run(native.compile(STRAY), case, options=options)
    result.assert_report(".*", by=signal.SIGSEGV)
    assert [line.split()[2] for line in result.messages] == accesses, result


@pytest.mark.parametrize("mode", ["redzone", "alias"])
def test_log_mode_survives_a_read_past_a_large_object(native, mode):
    options = f"mode={mode}:sample=0:on_error=log"
    result = native.run(native.compile(STRAY), "reads_past_large_objects", options=options).check()
    assert [line.split()[0] for line in result.messages] == ["heap-overflow"], result


def test_samples_are_whole_again_after_logged_faults(native):
    program = native.compile(ROOT / "tests/isolate/pool.c", link=True)
    result = native.run(program, "logged_faults", options="sample=1:on_error=log").check()
    assert [line.split()[0] for line in result.messages] == ["heap-overflow", "use-after-free"]


def test_log_mode_never_opens_a_live_sample_under_mte(arm64):
    program, options = arm64.compile(BUGS), "sample=1:on_error=log:mte_check=sync"
    arm64.run(program, "overflow-read", "direct", options=options).check()
    result = arm64.run(program, "underflow-read", "direct", options=options)
    result.assert_report("heap-underflow", by=signal.SIGSEGV)


def test_the_operators_page(machine, native, tmp_path):
    page = (ROOT / "docs/operations.md").read_text()
    script = "".join(re.findall(r"(?ms)^```sh\n(.*?)^```", page))
    (tmp_path / "greeter.c").write_text((ROOT / "docs/examples/greeter.c").read_text())
    (machine.etc / "alternatives").mkdir()
    (machine.etc / "alternatives/cc").symlink_to("/usr/bin/gcc")
    env = {"PKG_CONFIG_PATH": native.prefix / "lib/pkgconfig", "port": free_port()}
    script = f"PATH={native.bin}:$PATH; trap 'kill $server || true' EXIT\n{script}server=\n"
    with machine.rsyslog() as log:
        run(*machine.inside("sh", "-exc", script), env=env, cwd=tmp_path, timeout=600).check()
    assert re.search("heap-overflow .*: tolerated by the policy", log.read_text())


def test_chance_does_not_end_a_thread_that_blocks_signals(native):
    native.run(native.compile(STRAY), "reads_past_all_with_signals_blocked").assert_clean()
