"""`stickymalloc run` adds the library and changes nothing else."""

import re
import shutil
import signal
from pathlib import Path

import pytest

from support import run

BUG = Path(__file__).with_name("bug.c")


@pytest.fixture
def command(native):
    return native.bin / "stickymalloc"


def environment_of(result):
    return dict(entry.split("=", 1) for entry in result.check().stdout.split("\0")[:-1])


def test_version_help_and_man_page_cover_every_command(native, command):
    assert re.fullmatch(r"stickymalloc \d+\.\d+\.\d+\n", run(command, "--version").check().stdout)
    names = re.findall(r"^    (\w+)", run(command, "--help").check().stdout, re.MULTILINE)
    assert {"run", "doctor", "report"} <= set(names)
    page = (native.prefix / "share/man/man1/stickymalloc.1").read_text().replace("\\-", "-")
    for name in names:
        assert f".SS {name}" in page
        text = run(command, name, "--help").check().stdout
        tasks = re.search(r"\{([\w,]+)\} \.\.\.", text)
        for task in tasks[1].split(",") if tasks else []:
            text += run(command, name, task, "--help").check().stdout
        options = re.findall(r"--[a-z][a-z-]+", text)
        assert [option for option in options if option not in page] == []


def test_a_bug_is_stopped(native, command):
    run(command, "run", "--", native.compile(BUG)).assert_report("double-free", by=signal.SIGABRT)


def test_status_streams_and_arguments_are_the_programs(command):
    script = 'cat; echo "$@" >&2; exit 7'
    result = run(command, "run", "sh", "-c", script, "sh", "--", "-o", "--mode", stdin="in")
    assert (result.status, result.stdout, result.stderr) == (7, "in", "-- -o --mode\n")
    assert run(command, "run", "--", "sh", "-c", "kill -TERM $$").status == -signal.SIGTERM


def test_python_leaks_nothing(command, library):
    variables = ["env", "-i", "PYTHONHOME=/nowhere", "LANG=C"]
    result = run(*variables, command, "run", "--", "/usr/bin/env", "-0")
    wanted = {"PYTHONHOME": "/nowhere", "LANG": "C", "LD_PRELOAD": str(library)}
    assert environment_of(result) == wanted
    for script in ["trap '' HUP INT; exec \"$@\" grep ^Sig[BI]", 'exec <&- 2>&-; exec "$@" ls']:
        script += " /proc/self/status" if "grep" in script else " /proc/self/fd"
        direct = run("sh", "-c", script, "sh").check().stdout
        assert run("sh", "-c", script, "sh", command, "run", "--").stdout == direct


@pytest.mark.parametrize("signals", ["PIPE", "XFSZ", "PIPE,XFSZ,CHLD,INT"])
@pytest.mark.parametrize("how", ["ignore", "block"])
def test_signals_are_as_the_caller_left_them(command, how, signals):
    caller = ["env", "--default-signal", f"--{how}-signal={signals}"]
    program = ["grep", "-E", "^(Sig[BIP]|ShdPnd)", "/proc/self/status"]
    through = run(*caller, command, "run", "--", *program)
    assert through.check().stdout == run(*caller, *program).check().stdout


def test_input_that_python_would_refuse(command):
    run("sh", "-c", '"$0" run test -d /dev/stdin </', command).assert_clean()


def test_files_that_the_kernel_does_not_run(command, tmp_path):
    cases = {"echo $1": (0, "a b\n"), "#!/no/such": (127, ""), "\0": (126, "")}
    for text, expected in cases.items():
        (tmp_path / "file").write_text(text)
        (tmp_path / "file").chmod(0o755)
        result = run(command, "run", "./file", "a b", cwd=tmp_path)
        assert (result.status, result.stdout) == expected, result


def test_it_serves_as_gdbs_exec_wrapper(native, command):
    steps = [f"set exec-wrapper {command} run --", "break main", "run", "info sharedlibrary"]
    shown = run("gdb", "-batch", *(f"-ex={step}" for step in steps), native.compile(BUG)).stdout
    assert ("Breakpoint 1, " in shown, "libstickymalloc" in shown) == (True, True), shown


@pytest.mark.parametrize("setting", ["report_dir=a\\", "profile=a:\\", "track=\\"])
def test_a_final_backslash_swallows_nothing(command, setting, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = run(command, "run", "-o", setting, "-o", "verbose=1", "true")
    inherited = run(
        command, "run", "-o", "verbose=1", "true", env={"STICKYMALLOC_OPTIONS": setting}
    )
    assert ("redzone" in given.check().stderr, "redzone" in inherited.check().stderr) == (
        True,
        True,
    )


def test_settings_follow_those_already_there(command, library, tmp_path):
    before = {"LD_PRELOAD": "libm.so.6", "STICKYMALLOC_OPTIONS": "track=1"}
    options = ["--mode", "Alias", "-o", "sample=0", "-o", "report_dir=a:b"]
    after = environment_of(run(command, "run", *options, "env", "-0", env=before, cwd=tmp_path))
    assert after["LD_PRELOAD"] == f"{library}:libm.so.6"
    wanted = f"track=1:sample=0:report_dir={tmp_path}/a\\:b:mode=alias"
    assert after["STICKYMALLOC_OPTIONS"] == wanted


@pytest.mark.parametrize("name", ["moved", "with space", "with:colon"])
def test_the_tree_can_be_moved(native, tmp_path, name):
    tree = shutil.copytree(native.prefix, tmp_path / name, symlinks=True)
    files = sorted(tree.rglob("*"))
    (tmp_path / "link").symlink_to(tree / "bin/stickymalloc")
    result = run(
        tmp_path / "link", "run", "cat", "/proc/self/maps", env={"XDG_CACHE_HOME": tmp_path}
    )
    assert f"{tree}/lib/libstickymalloc.so" in result.assert_clean().stdout
    assert sorted(tree.rglob("*")) == files


def test_it_warns_when_the_preload_cannot_work(native, command, tmp_path):
    static = native.compile(BUG, "-static")
    script = tmp_path / "script"
    script.write_text(f"#!{static}\n")
    script.chmod(0o755)
    set_uid = Path(shutil.copy("/bin/true", tmp_path / "set-uid"))
    set_uid.chmod(0o4755)
    foreign = Path(shutil.copy("/bin/true", tmp_path / "foreign"))
    with foreign.open("r+b") as stream:
        stream.seek(18)
        stream.write(b"\xf3\0")
    causes = {static: "static", script: "static", set_uid: "set-uid", foreign: "riscv"}
    for program, cause in causes.items():
        assert re.match(f"stickymalloc: warning: .* .*{cause}", run(command, "run", program).stderr)


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["--", "no-such-program"], 127, "no-such-program: not found"),
        (["--", BUG], 126, "not an executable"),
        (["--"], 2, "name the program"),
        (["--mode", "fast", "true"], 2, "'fast'.*redzone"),
        (["-o", "track", "true"], 2, "key=value"),
    ],
)
def test_bad_usage_names_its_cause(command, words, status, cause):
    result = run(command, "run", *words)
    assert result.status == status, result
    assert re.search(cause, result.stderr), result
