"""From a bug in a server or a parser to a rule that holds, and on to the next version."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from operations.machine import free_port, wait_for
from support import ROOT, run

PARSER = Path(__file__).with_name("parser.c")
WORD, NUMBER = "w" * 32, "7" * 16
SHAPES = ["{}", "({})", "[{}]", "(a [b ({})])", "[[[[[[[[[[[[[[{}]]]]]]]]]]]]]]"]


def running(program):
    found = []
    for link in Path("/proc").glob("[0-9]*/exe"):
        with contextlib.suppress(OSError):
            found += [link] * (link.readlink() == program)
    return found


@pytest.fixture
def greeter(native, tmp_path):
    return Path(shutil.copy(native.compile(ROOT / "docs/examples/greeter.c", "-O0"), tmp_path))


@pytest.fixture
def policy(tmp_path):
    return tmp_path / "stopgap.policy"


def stopped(native, policy, program, text, **env):
    result = native.run(program, stdin=text, options=f"sample=0:policy={policy}", env=env)
    assert "warning" not in result.stderr
    return result.status == -signal.SIGSEGV and "isolated heap object" in result.stderr


@pytest.mark.parametrize("style", ["", "threads", "daemon", "threads daemon"])
def test_triage_of_a_server(command, greeter, policy, style):
    port = free_port()
    trigger = f"{greeter} {port} ask 'NAME {'x' * 60}'"
    result = command("triage", "-o", policy, "--trigger", trigger, greeter, port, *style.split())
    assert re.search("allocated in greet at .*now stopped", result.check().stdout, re.DOTALL)
    assert "triage: pass 1" in result.stderr
    assert not running(greeter)


def test_a_daemon_is_not_left_running_without_a_trigger(command, greeter, policy):
    assert command("triage", "-o", policy, greeter, free_port(), "daemon").status == 1
    assert not running(greeter)


def test_a_triage_that_is_ended_stops_its_server(native, greeter, policy, tmp_path):
    words = ["triage", "-o", policy, "--trigger", f"touch {tmp_path}/began; exec sleep 100"]
    words += [greeter, str(free_port()), "daemon"]
    with subprocess.Popen([native.bin / "stickymalloc", *words]) as triage:
        wait_for((tmp_path / "began").exists)
        assert running(greeter)
        triage.terminate()
    assert (triage.returncode, running(greeter)) == (128 + signal.SIGTERM, [])


def test_no_trigger_is_run_if_the_server_does_not_start(command, policy, tmp_path):
    server = ["sh", "-c", "echo port in use >&2; exit 3"]
    result = command("triage", "-o", policy, "--trigger", f"touch {tmp_path}/ran", "--", *server)
    assert re.search(
        "error: the server .* 3 before the trigger was run\nport in use", result.stderr
    )
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("flags", [["-O0"], ["-O2", "-s"]], ids=["symbols", "stripped"])
@pytest.mark.parametrize("filler", ["(a bb) ccc [dddd]", "a " * 5000], ids=["cold", "hot"])
def test_a_rule_covers_every_shape_of_its_bug(native, command, policy, flags, filler):
    parser = native.compile(PARSER, *flags)
    command("triage", "-o", policy, parser, stdin=f"({filler} [({WORD})])").check()
    assert [
        shape for shape in SHAPES if not stopped(native, policy, parser, shape.format(WORD))
    ] == []


@pytest.fixture
def two_rules(native, command, policy, tmp_path):
    """Gives the program that they are for."""
    parser = native.compile(PARSER, "-O2")
    inputs = []
    for number, text in enumerate([f"({WORD})", "(fine)", f"[{NUMBER}]", f"[[{WORD}]]"]):
        (tmp_path / str(number)).write_text(text)
        inputs += ["--input", tmp_path / str(number)]
    result = command("triage", "-o", policy, *inputs, "--", parser, "@@").check()
    assert f"{tmp_path}/1: no bug found" in result.stderr
    assert (result.stdout.count("now stopped"), policy.read_text().count("\nheap ")) == (3, 2)
    assert policy.read_text().startswith("stickymalloc-policy 1\n")
    return parser


def test_rebase(native, command, policy, two_rules, tmp_path):
    moved = tmp_path / "next/parser.c"
    moved.parent.mkdir()
    moved.write_text("\n" * 7 + PARSER.read_text())
    policy.write_text(policy.read_text().rstrip() + " # mine\nheap module=libz.so offset=0x10\n")
    output = tmp_path / "next.policy"

    def rebase(new):
        return command("policy", "rebase", policy, "--from", two_rules, "--to", new, "-o", output)

    for flags in (["-O0"], ["-O2", "-g0"]):
        new = native.compile(moved, "-DNEXT", *flags)
        widened = "cannot be told apart" in rebase(new).check().stdout
        assert all(stopped(native, output, new, text) for text in (WORD, NUMBER))
        assert stopped(native, output, new, "a", PROBE=1) == widened == ("-g0" in flags)
        assert "# mine\n" in output.read_text()
        assert output.read_text().endswith("\nheap module=libz.so offset=0x10\n")

    new = native.compile(moved, "-DNEXT", "-DGONE", "-w")
    result = rebase(new)
    assert result.status == 1
    assert re.fullmatch(r"error: .*policy:\d+: cannot place .* xmalloc.*", *result.messages)
    assert native.run(new, stdin=WORD, options=f"policy={output}").status == -signal.SIGSEGV
    assert rebase(native.compile(moved, "-s")).stderr.count("is stripped") == 2


def test_triage_of_nginx(native, policy):
    """A daemon whose workers run as another user. A library gives it a bug in request handling."""
    bug = native.compile(Path(__file__).with_name("late_reader.c"), "-shared", "-fPIC")
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        paths = "".join(f"{kind}_temp_path {folder};" for kind in kinds)
        Path(folder, "conf").write_text(
            f"pid {folder}/pid; user nobody nogroup; events {{}} "
            f"http {{ access_log off; {paths} server {{ listen 127.0.0.1:{port}; return 204; }} }}"
        )
        nginx = Path(shutil.copy("/usr/sbin/nginx", folder))
        client = f"exec 3<>/dev/tcp/127.0.0.1/{port}; printf 'GET /bug HTTP/1.0\\n\\n' >&3; cat <&3"
        words = ["triage", "-o", policy, "--trigger", f'bash -c "{client}"', "--", nginx]
        words += ["-e", "/dev/null", "-c", f"{folder}/conf"]
        result = run("env", f"LD_PRELOAD={bug}", native.bin / "stickymalloc", *words)
        assert "is now stopped" in result.check().stdout
        assert not running(nginx)
    assert "heap module=nginx " in policy.read_text()
