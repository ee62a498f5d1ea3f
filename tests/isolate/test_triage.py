"""From a bug, to a policy, to the bug stopped."""

import shutil
import signal
import sys
from pathlib import Path

import pytest

from support import ROOT, run

HERE = Path(__file__).parent
BUGS = {
    "overflow-read": "heap-overflow",
    "overflow-write": "heap-overflow",
    "underflow-read": "heap-underflow",
    "underflow-write": "heap-underflow",
    "jump": "heap-overflow",
    "near-neighbour": "heap-overflow",
    "freed-neighbour": "heap-overflow",
    "use-after-free": "use-after-free",
    "double-free": "double-free",
}


def line_of(marker):
    lines = (HERE / "bugs.c").read_text().splitlines()
    return next(f"bugs.c:{n}" for n, text in enumerate(lines, 1) if f"line: {marker}" in text)


def death_by(kind):
    return signal.SIGABRT if kind == "double-free" else signal.SIGSEGV


class Operator:
    def __init__(self, native, folder):
        self.command = native.bin / "stickymalloc"
        self.policy = folder / "my app.policy"

    def triage(self, *words, **keywords):
        return run(self.command, "triage", "--output", self.policy, "--", *words, **keywords)

    def run(self, *words):
        return run(self.command, "run", "--policy", self.policy, "-o", "sample=0", "--", *words)

    def add(self, *words):
        return run(self.command, "policy", "add", "--output", self.policy, *words)

    def check(self, *binaries):
        return run(self.command, "policy", "check", self.policy, *binaries)

    def stops(self, kind, *words, **keywords):
        assert "is now stopped" in self.triage(*words, **keywords).check().stdout
        self.run(*words).assert_report(kind, by=death_by(kind))


@pytest.fixture
def operator(native, tmp_path):
    return Operator(native, tmp_path)


@pytest.fixture
def bugs(native):
    return native.compile(HERE / "bugs.c")


@pytest.mark.parametrize("bug", BUGS)
def test_each_bug_is_blamed_on_its_pointer_and_stopped(operator, bugs, bug):
    operator.stops(BUGS[bug], bugs, bug, "direct")
    assert line_of("direct") in operator.policy.read_text()
    assert line_of("neighbour") not in operator.policy.read_text()


@pytest.mark.parametrize("strip", [[], ["-s"]], ids=["symbols", "stripped"])
@pytest.mark.parametrize("site", ["wrapper", "realloc", "strdup", "library"])
def test_each_kind_of_site_is_isolated_alone(operator, native, tmp_path, site, strip):
    program = shutil.copy(native.compile(HERE / "bugs.c", "-O2", *strip), tmp_path / "my app")
    library = native.compile(HERE / "library.c", "-shared", "-fPIC", *strip)
    operator.stops("heap-overflow", program, "overflow-read", site, library)
    assert operator.run(program, "none", site, library).check().stdout == "1 0\n"
    assert ": matches" in operator.check(program, library).check().stdout


def test_operator_new(operator, native):
    operator.stops("heap-overflow", native.compile(HERE / "sites.cpp"), "bug")
    assert "Grid" in operator.policy.read_text()


def test_a_million_live_objects(operator, bugs):
    operator.stops("heap-overflow", bugs, "overflow-read", "million", timeout=900)


@pytest.mark.parametrize("bug", ["padding-read", "padding-write"])
def test_an_access_to_padding_is_only_contained(operator, bugs, bug):
    assert "is only contained" in operator.triage(bugs, bug, "direct").check().stdout


def test_a_hot_site_gets_the_domain(operator, bugs):
    assert "is only contained" in operator.triage(bugs, "overflow-read", "hot").check().stdout
    assert "10000 allocations" in operator.policy.read_text()
    assert "backend=domain" in operator.policy.read_text()


def test_every_run_gets_the_same_input(operator, bugs):
    result = operator.triage(bugs, "-", "direct", stdin="underflow-read\n")
    assert "is now stopped" in result.check().stdout


def test_no_bug_writes_nothing(operator, bugs, tmp_path):
    result = operator.triage(bugs, "none", "direct")
    assert result.status == 1
    assert "no bug found" in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_pass_that_cannot_run_the_program_is_named(operator, bugs):
    result = operator.triage(bugs, "padding-needs-alignment", "direct")
    assert result.status == 1
    assert "triage=exact could not run the program, which died by signal 6" in result.stderr
    assert "no bug found" not in result.stderr


def test_what_kept_the_bug_from_showing_comes_first(operator, bugs, tmp_path):
    (tmp_path / "conf").write_text(f"stickymalloc-config 1\n[{bugs.name}]\nmode=off\n")
    env = {"STICKYMALLOC_CONFIG": tmp_path / "conf"}
    assert (
        "error: the program has mode=off" in operator.triage(bugs, "jump", "direct", env=env).stderr
    )
    operator.triage(bugs, "jump", "direct", env=env | {"STICKYMALLOC_OPTIONS": "mode=auto"}).check()
    server = "import socket, time; s = socket.create_server(('127.0.0.1', 0)); time.sleep(99)"
    words = ["--trigger", "./mistyped", "--", sys.executable, "-IBSc", server]
    result = run(operator.command, "triage", "-o", operator.policy, *words)
    assert "error: the trigger exited with status 127" in result.stderr


def test_a_second_bug_is_named_with_the_next_step(operator, bugs):
    both = ["sh", "-c", '"$0" double-free direct && "$0" double-free strdup', bugs]
    result = run(operator.command, "triage", "-o", operator.policy, "--action=tolerate", *both)
    assert (result.status, "error: the program meets a second bug" in result.stderr) == (1, True)
    assert "policy add" in result.stderr


@pytest.mark.parametrize("task", [["triage"], ["policy", "add"]])
def test_a_domain_cannot_tolerate(operator, bugs, task):
    words = ["-o", operator.policy, "--action=tolerate", "--backend=domain", bugs]
    result = run(operator.command, *task, *words)
    assert (result.status, "needs guard pages" in result.stderr) == (2, True)


def test_a_new_policy_is_for_its_owner_alone_to_write(operator, bugs):
    words = [operator.command, "triage", "-o", operator.policy, bugs, "jump", "direct"]
    run("sh", "-c", 'umask 002; exec "$@"', "sh", *words).check()
    assert operator.policy.stat().st_mode & 0o777 == 0o644


def test_a_policy_is_extended_once_and_never_damaged(operator, bugs, tmp_path):
    old = b"\xef\xbb\xbfstickymalloc-policy 1\r\nheap symbol=other # mine"
    operator.policy.write_bytes(old)
    operator.policy.chmod(0o640)
    add = [operator.command, "policy", "add", "-o", operator.policy, "--kind", "stack", "a.c:1"]
    assert "cannot write" in run("prlimit", f"--fsize={len(old) + 5}", *add).stderr
    assert operator.policy.read_bytes() == old
    assert list(tmp_path.iterdir()) == [operator.policy]
    for _ in range(2):
        operator.triage(bugs, "jump", "direct").check()
    assert operator.policy.read_bytes().startswith(old + b"\r\n")
    assert operator.policy.read_text().count("\nheap ") == 2
    assert operator.policy.stat().st_mode & 0o777 == 0o640


def test_a_new_rule_goes_ahead_of_a_wider_one(operator, bugs):
    operator.triage(bugs, "underflow-read", "wrapper").check()
    wide = operator.policy.read_text().splitlines()[-1].partition(" from ")[0]
    operator.policy.write_text(f"stickymalloc-policy 1\n# mine\n{wide} # too\n")
    operator.stops("heap-underflow", bugs, "underflow-read", "wrapper")
    assert operator.policy.read_text().endswith(f"underflow\n\n# mine\n{wide} # too\n")


def test_a_rule_for_another_build_gets_a_warning(operator, native, bugs):
    operator.triage(bugs, "jump", "direct").check()
    rebuilt = native.compile(HERE / "bugs.c", "-O2")
    result = operator.run(rebuilt, "none", "direct").check()
    assert result.stdout == "0 0\n"
    assert "outdated build of bugs" in result.stderr
    assert operator.check(rebuilt).status == 1
    assert "outdated build" in operator.check(rebuilt).stdout


@pytest.mark.parametrize("site", ["direct", "wrapper"])
@pytest.mark.parametrize("source", ["report", "line", "asan", "asan-alone"])
def test_policy_add(operator, native, bugs, tmp_path, source, site):
    if source == "report":
        native.run(bugs, "double-free", site, options=f"track=1:report_dir={tmp_path}")
        operator.add(*tmp_path.glob("*.json")).check()
    elif source == "line":
        operator.add("--binary", bugs, line_of(site)).check()
    else:
        sanitized = native.compile(HERE / "bugs.c", "-fsanitize=address", "-fno-omit-frame-pointer")
        (tmp_path / "log").write_text(run(sanitized, "overflow-read", site).stderr)
        operator.add(*["--binary", bugs] * (source == "asan"), tmp_path / "log").check()
    assert operator.run(bugs, "none", site).check().stdout == "1 0\n"
    operator.check(bugs).check()


def test_policy_add_names_what_is_missing(operator, native, bugs, tmp_path):
    native.run(bugs, "double-free", "direct", options=f"sample=0:report_dir={tmp_path}")
    stripped = native.compile(HERE / "bugs.c", "-O2", "-s")
    assert "track=1" in operator.add(*tmp_path.glob("*.json")).stderr
    assert "no call at bugs.c:1" in operator.add("--binary", bugs, "bugs.c:1").stderr
    assert "no debug info" in operator.add("--binary", stripped, line_of("direct")).stderr
    assert "neither" in operator.add(HERE / "bugs.c").stderr
    assert not operator.policy.exists()


@pytest.mark.parametrize(
    ("storage", "index", "access", "kind", "source"),
    [
        ("stack", 32, "write", "stack-buffer-overflow", "triage"),
        ("stack", -1, "read", "stack-buffer-underflow", "triage"),
        ("global", 32, "read", "global-overflow", "triage"),
        ("global", -1, "write", "global-underflow", "triage"),
        ("stack", 32, "read", "stack-buffer-overflow", "asan"),
        ("global", 32, "write", "global-overflow", "asan"),
    ],
)
def test_variables(operator, native, tmp_path, storage, index, access, kind, source):
    words = [storage, str(index), access]
    if source == "triage":
        operator.triage(native.compile(HERE / "variables.c", cc="sticky-cc"), *words).check()
    else:
        sanitized = native.compile(HERE / "variables.c", "-fsanitize=address")
        (tmp_path / "log").write_text(run(sanitized, *words).stderr)
        operator.add(tmp_path / "log").check()
    flags = ["-fsticky=none", f"-fsticky-policy={operator.policy}"]
    patched = native.compile(HERE / "variables.c", *flags, cc="sticky-cc")
    run(patched, *words).assert_report(kind, by=signal.SIGSEGV)
    run(patched, storage, "31", access).assert_clean()


@pytest.mark.parametrize("bug", ["overflow-read", "underflow-write", "jump", "use-after-free"])
def test_from_bug_to_policy_under_mte(operator, arm64, tmp_path, bug):
    program = arm64.compile(HERE / "bugs.c")
    arm64.run(
        program, bug, "wrapper", options=f"triage=overflow:mte_check=sync:report_dir={tmp_path}"
    )
    operator.add(*tmp_path.glob("*.json")).check()
    assert line_of("wrapper") in operator.policy.read_text()
    operator.check(program).check()
    result = arm64.run(program, bug, "wrapper", options=f"mte_check=sync:policy={operator.policy}")
    result.assert_report(BUGS[bug], by=signal.SIGSEGV)


# Each bug: the file, the text that it replaces, its own text, a script that meets it, and the kind.
LUA_BUGS = [
    (
        "lapi.c",
        "u = luaS_newudata(L, size, nuvalue);",
        "u = luaS_newudata(L, size, nuvalue);"
        "if (size == 16 && nuvalue == 0 && G(L)->gcstepmul == 7) ((volatile char*)u)[64];",
        "collectgarbage('setstepmul', 28) io.tmpfile()",
        "heap-overflow",
    ),
    (
        "lstrlib.c",
        "p[i] = s[l - i - 1];",
        "p[i] = s[l > 60 ? -i - 1 : l - i - 1];",
        "print(('x'):rep(100):reverse())",
        "heap-underflow",
    ),
    (
        "lauxlib.c",
        "void *temp = allocf(ud, box->box, box->bsize, newsize);",
        "void *temp = allocf(ud, box->box, box->bsize, newsize);"
        "if (newsize == 0 && box->bsize == 5000) *(volatile char*)box->box;",
        "print(#('y'):rep(5000))",
        "use-after-free",
    ),
]


def test_bugs_planted_in_lua(operator, tmp_path):
    pristine = run(ROOT / "benchmarks/compiled/debian-source", "lua5.4").check().stdout.strip()
    source = shutil.copytree(Path(pristine, "src"), tmp_path / "src")
    for file, old, new, _, _ in LUA_BUGS:
        text = (source / file).read_text()
        assert text.count(old) == 1
        (source / file).write_text(text.replace(old, new))
    files = [file for file in source.glob("*.c") if file.name != "luac.c"]
    lua = tmp_path / "lua"
    run("gcc", "-O0", "-g", "-DLUA_USE_POSIX", *files, "-lm", "-o", lua, timeout=600).check()
    for _, _, _, script, kind in LUA_BUGS:
        run(lua, "-e", script).check()
        operator.stops(kind, lua, "-e", script)
    assert operator.policy.read_text().count("\nheap ") == len(LUA_BUGS)
    # The first two are at opposite ends of objects from one site.
    for _, _, _, script, kind in LUA_BUGS:
        operator.run(lua, "-e", script).assert_report(kind, by=signal.SIGSEGV)
    script = "local t = {} for i = 1, 20000 do t[i] = ('z'):rep(i % 90) end print(#t)"
    assert operator.run(lua, "-e", script).check().stdout == "20000\n"
