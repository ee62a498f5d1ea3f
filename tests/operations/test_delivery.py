"""Where a report goes, what it says of its origin, and how the process then ends."""

import json
import os
import re
import shutil
import signal
import socket
import time
from datetime import datetime
from pathlib import Path

import pytest

from operations.machine import wait_for
from support import run

SOURCE = Path(__file__).with_name("daemon.c")
LINES = SOURCE.read_text().splitlines()
PLACE = f"daemon.c:{next(n for n, line in enumerate(LINES, 1) if 'SECOND FREE' in line)}"
LAST_LINE = "into source lines"
DEATHS = [({}, signal.SIGABRT), ({"FAULT": 1}, signal.SIGSEGV)]


@pytest.fixture
def daemon(native):
    return native.compile(SOURCE)


def test_rsyslog_gets_a_whole_report_that_can_be_read_back(machine, daemon, command):
    with machine.rsyslog() as log:
        quiet = machine.run(daemon, "goes_on", options="report_to=syslog:on_error=log")
        assert quiet.check().stderr == ""
        machine.run(daemon, "mistake", options="report_to=stderr, syslog").assert_report(
            "double-free"
        )
        wait_for(lambda: log.read_text().count(LAST_LINE) == 2)
    assert re.search(r" stickymalloc\[\d+\]: stickymalloc: double-free on free", log.read_text())
    shown = command("report", log).check().stdout
    assert (shown.count(PLACE), shown.count(f"in {daemon}\n")) == (2, 2)


def test_without_a_syslog_daemon_the_report_goes_to_stderr(machine, daemon):
    machine.run(daemon, "mistake", options="report_to=syslog").assert_report("double-free")


def test_a_syslog_daemon_that_hangs_holds_nothing_up(machine, daemon):
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM) as deaf:
        deaf.bind(str(machine.log_socket))
        deaf.listen(0)
        result = machine.run(daemon, "mistake", options="report_to=syslog")
        assert (result.status, LAST_LINE in result.stderr) == (-signal.SIGABRT, True)
        with deaf.accept()[0] as first:
            assert b"stickymalloc: double-free" in first.recv(4096)


def test_a_data_file_on_descriptor_2_is_left_alone(machine, daemon, tmp_path):
    (tmp_path / "data").write_text("precious")
    with machine.rsyslog() as log:
        assert machine.run(f"FILE={tmp_path}/data", daemon, "stderr_is_data").status < 0
        wait_for(lambda: LAST_LINE in log.read_text())
    assert (tmp_path / "data").read_text() == "precious"


def test_a_log_file_on_descriptor_2_gets_the_report(machine, daemon, tmp_path):
    machine.run(f"FILE={tmp_path}/opened", daemon, "stderr_is_log")
    machine.run("/bin/sh", "-c", f'exec "$0" mistake 2>{tmp_path}/inherited', daemon)
    assert all(LAST_LINE in (tmp_path / name).read_text() for name in ("opened", "inherited"))


def test_json_says_when_and_where(native, daemon, tmp_path):
    before = int(time.time())
    native.run(daemon, "mistake", options=f"report_dir={tmp_path}", env={"TZ": "JST-9"})
    report = json.loads(next(tmp_path.iterdir()).read_text())
    assert before <= datetime.fromisoformat(report["time"]).timestamp() <= time.time()
    assert (report["executable"], report["host"]) == (str(daemon), socket.gethostname())


# The second folder can be written but not listed.
FOLDERS = pytest.mark.parametrize(("case", "rights"), [("mistake", 0o700), ("as_nobody", 0o733)])


@FOLDERS
def test_report_dir_has_a_cap(native, daemon, tmp_path, case, rights):
    tmp_path.chmod(rights)
    for number in range(200):
        (tmp_path / f"stickymalloc-{number}.json").touch()
    said = native.run(daemon, case, options="report_dir=.", cwd=tmp_path).stderr
    assert "limit of 200 reports" in said
    assert len(list(tmp_path.iterdir())) == 200


@FOLDERS
def test_a_crash_loop_leaves_room_for_other_bugs(native, daemon, tmp_path, case, rights):
    def is_saved(**env):
        result = native.run(daemon, case, options="report_dir=.", cwd=tmp_path, env=env)
        return "saved as" in result.stderr

    tmp_path.chmod(rights)
    saved = sum(is_saved() for _ in range(8))
    assert saved == len(list(tmp_path.iterdir())) in ([5] if case == "mistake" else range(1, 6))
    assert is_saved(FAULT=1)


def test_a_program_with_many_bugs_leaves_room_for_other_programs(native, daemon, tmp_path):
    options = f"on_error=log:report_dir={tmp_path}"
    native.run(daemon, "sixty_mistakes", options=options).check()
    assert len(list(tmp_path.iterdir())) == 50
    other = shutil.copy(daemon, tmp_path / "other")
    assert "saved as" in native.run(other, "mistake", options=options).stderr


def test_reports_can_go_to_the_folder_alone(native, daemon, tmp_path):
    options = f"on_error=log:report_to=dir:report_dir={tmp_path}"
    native.run(daemon, "sixty_mistakes", options=options).assert_clean()
    assert len(list(tmp_path.iterdir())) == 60
    result = native.run(daemon, "mistake", options=f"report_to=dir:report_dir={tmp_path}/absent")
    result.assert_report("double-free", LAST_LINE, "cannot save")


@pytest.mark.parametrize(("env", "death"), DEATHS)
@pytest.mark.parametrize("case", ["returns", "jumps_and_exits"])
def test_a_crash_handler_runs_after_the_report(native, daemon, case, env, death):
    result = native.run(daemon, f"collector_{case}", options="crash_handlers=1", env=env)
    result.assert_report(".*", f"{LAST_LINE}.*\ncollector got {death}\n$", by=death)
    assert len(result.messages) == 1
    assert "collector" not in native.run(daemon, f"collector_{case}", env=env).stderr


@pytest.mark.parametrize(
    ("case", "deaths"), [("stays", {signal.SIGABRT, signal.SIGKILL}), ("hides", {signal.SIGKILL})]
)
def test_the_process_ends_whatever_the_handler_does(native, daemon, case, deaths):
    result = native.run(daemon, f"collector_jumps_and_{case}", options="crash_handlers=1")
    assert -result.status in deaths, result


def test_a_core_file_has_the_first_line_as_its_abort_message(native, daemon):
    steps = [f"set exec-wrapper env LD_PRELOAD={native.library}", "run mistake"]
    steps += ["x/s *(char**)&__abort_msg + 4"]
    words = [word for step in steps for word in ("-ex", step)]
    shown = run("gdb", "-nx", "-batch", *words, daemon, env={"DEBUGINFOD_URLS": ""}).stdout
    assert '"stickymalloc: double-free on free at' in shown


@pytest.mark.parametrize(("env", "death"), DEATHS)
def test_exit_code_after_a_fatal_report(native, daemon, env, death):
    assert native.run(daemon, "mistake", options="exit_code=42", env=env).status == 42
    both = "exit_code=42:crash_handlers=1"
    assert native.run(daemon, "collector_returns", options=both, env=env).status == 42
    assert native.run(daemon, "mistake", options=f"{both}:exit_code=none", env=env).status == -death


def test_exit_code_after_a_logged_report(native, daemon):
    result = native.run(daemon, "goes_on", options="on_error=log:exit_code=42")
    assert (result.status, result.stdout) == (42, "buffered"), result
    native.run("/bin/true", options="on_error=log:exit_code=42").assert_clean()


@pytest.mark.parametrize("tool", ["llvm-symbolizer-19", "addr2line"])
def test_symbolize(native, daemon, command, tmp_path, tool):
    (tmp_path / tool).symlink_to(shutil.which(tool))
    env, options = {"PATH": f"/absent:{tmp_path}"}, f"symbolize=1:report_dir={tmp_path}"
    result = native.run(daemon, "mistake", options=options, env=env)
    result.assert_report("double-free", f"#0 .* in double_free at .*{PLACE}\n")
    frame = json.loads(next(tmp_path.glob("*.json")).read_text())["stack"][0]
    assert f"{frame['function']} {frame['file']}:{frame['line']}".endswith(f"/{PLACE}")
    assert PLACE in command("report", "-", stdin=result.stderr).check().stdout
    assert PLACE in native.run(daemon, "goes_on", options="symbolize=1:on_error=log").check().stderr


def test_symbolize_says_when_it_cannot(native, daemon):
    result = native.run(daemon, "mistake", options="symbolize=1", env={"PATH": "/absent"})
    result.assert_report("double-free", "#0 ", "no symbolizer could be run")


def test_a_privileged_program_runs_no_symbolizer(machine, native, tmp_path):
    machine.config.write_text("stickymalloc-config 1\nsymbolize = 1\n")
    program = shutil.copy(native.compile(SOURCE, link=True), tmp_path)
    assert PLACE in machine.run(program, "mistake").stderr
    os.chown(program, -1, os.getgid() + 1)
    os.chmod(program, 0o2755)
    assert PLACE not in machine.run(program, "mistake").assert_report("double-free").stderr
