"""/etc/stickymalloc.conf: whom it reaches, who trusts it, and what damage to it does."""

import functools
import os
import re
import shutil
from pathlib import Path

import pytest

from support import run

SOURCE = Path(__file__).with_name("mode.c")
HEADER = "stickymalloc-config 1\n"
SAMPLE = HEADER + "sample = 0\nmode = off\n\n[other]\nmode = redzone\n\n[my app]\nmode = alias\n"


@pytest.fixture
def app(native, tmp_path):
    return Path(shutil.copy(native.compile(SOURCE, link=True), tmp_path / "my app"))


@pytest.fixture
def start(native, app, tmp_path):
    def with_file(text, *words, **more):
        (tmp_path / "conf").write_bytes(text if isinstance(text, bytes) else text.encode())
        env = {"STICKYMALLOC_CONFIG": tmp_path / "conf"}
        return native.run(*(words or [app]), env=env, **more)

    return with_file


@pytest.fixture
def privileged(app):
    os.chown(app, -1, os.getgid() + 1)
    app.chmod(0o2755)
    return app


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("my app", True),
        ("FOLDER/my app", True),
        ("FOLDER/*", True),
        ("/*p*p", True),
        ("*", True),
        ("m*y* app*", True),
        ("my", False),
        ("My App", False),
        ("*x*", False),
        ("/my app", False),
    ],
)
def test_sections(start, tmp_path, pattern, matches):
    result = start(f"{HEADER}[{pattern.replace('FOLDER', str(tmp_path))}]\nmode=off")
    assert result.assert_clean().stdout == ("off" if matches else "redzone")


def test_a_section_goes_by_the_real_executable(start, app, tmp_path):
    (tmp_path / "other").symlink_to(app)
    assert start(SAMPLE, tmp_path / "other").stdout == "alias"
    assert start(SAMPLE, "bash", "-c", 'exec -a other "$0"', app).stdout == "alias"


def test_later_wins(start, native):
    own = native.compile(SOURCE, '-DDEFAULTS="mode=alias"', link=True)
    assert start(HEADER, own).stdout == "alias"
    assert start(HEADER + "mode=off", own).stdout == "off"
    assert start(SAMPLE + "[*app]\nmode=redzone").stdout == "redzone"
    assert start(SAMPLE, options="mode=off").stdout == "off"


@pytest.mark.parametrize(
    "text",
    [
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("\n", "\r"),
        "\ufeff" + SAMPLE.rstrip(),
        "# by hand\n; too\n" + SAMPLE.replace("\n", " \t# note\n\n  "),
        (SAMPLE + "report_to = stderr,\xa0stderr")
        .replace(" = ", "\xa0=\t")
        .replace("[", "[ ")
        .replace("]", " ]"),
        SAMPLE.replace("mode", "MODE").replace("alias", '"Alias"').replace("my app", '"my app"'),
    ],
    ids=range(6),
)
def test_it_reads_the_same_however_it_is_saved(start, text):
    assert start(text).assert_clean().stdout == "alias"


@pytest.mark.parametrize(
    ("text", "said", "mode"),
    [
        (HEADER + "mdoe = off\nmode = alias", r":2: unknown option 'mdoe'.*'mode'", "alias"),
        (HEADER + "\nreport_to = stderr, sylog", r":3: bad value.*'syslog'", "redzone"),
        (HEADER + "mode: off", r":2: expected key = value", "redzone"),
        (HEADER + 'policy = "/a', r":2: the closing quote", "redzone"),
        (HEADER + "[other\nmode = off", r":2: the closing \] is missing", "redzone"),
        (HEADER + "other]\nmode = off\n[*]\nsample=0", r":2: expected", "redzone"),
        (HEADER + "\0\0\0\nmode = off", r":2: a zero byte", "redzone"),
        (HEADER + "mode\x1b[2J = off", r":2: unknown option 'mode\?", "redzone"),
        ("mode = off", r":1: the file must start with", "redzone"),
        ("stickymalloc-config 2\nmode = off", r":1: .*newer", "redzone"),
        (SAMPLE.encode("utf-16"), r":1: .*UTF-16", "redzone"),
        (SAMPLE + "#" * 2**20, r":1: .*limit of 1 MiB", "redzone"),
    ],
    ids=range(12),
)
def test_a_mistake_gets_one_line_and_stops_nothing(start, command, tmp_path, text, said, mode):
    result = start(text).check()
    (message,) = result.messages
    assert re.match(re.escape(f"{tmp_path}/conf") + said, message)
    assert result.stdout == mode
    checked = command("config", "check", tmp_path / "conf")
    assert (checked.status, checked.messages) == (1, [f"error: {message}"])


def test_many_mistakes_do_not_flood(start):
    assert len(start(HEADER + "nonsense\n" * 1000).check().messages) == 5
    start(HEADER + "[other]\nnonsense\n").assert_clean()


@pytest.mark.parametrize(
    "setting",
    [
        "policy = /no/such",
        "policy = conf",
        "mode = targeted\npolicy = /no/such",
        "mode = mte",
        "mode = alias",
    ],
)
@pytest.mark.parametrize("limit", ["-v", "-d"])
def test_what_cannot_be_had_refuses_only_a_program_that_is_named(start, app, setting, limit):
    # The shell has no library, and the limit leaves no room for mode=alias.
    limited = ["sh", "-c", f'ulimit {limit} 4000000; exec "$0"', app]
    start = functools.partial(start, preload=False)
    for section in ("", "[my*]\n"):
        result = start(HEADER + section + setting, *limited).check()
        assert (result.stdout, len(result.messages)) == ("redzone", 1)
        assert "default protection" in result.stderr
    result = start(f"{HEADER}[my app]\n{setting}", *limited)
    assert (result.status, result.stdout, len(result.messages)) == (1, "", 1)
    assert start(f"{HEADER}[my app]\n{setting}", options="mode=off").assert_clean().stdout == "off"


def test_too_few_tags_refuse_only_a_program_that_is_named(start, tmp_path):
    (tmp_path / "p").write_text("stickymalloc-policy 1\nheap symbol=main depth=4 tag=own\n")
    settings = "mode = alias\nisolated_tags = 1\npolicy = p"
    result = start(HEADER + settings).check()
    assert (result.stdout, "share their tags" in result.stderr) == ("alias", True)
    assert start(f"{HEADER}[my app]\n{settings}").status == 1


def test_no_file_costs_one_failed_open(machine, app, tmp_path):
    trace = ["/usr/bin/strace", "-o", tmp_path / "trace", "-e", "%file"]
    assert machine.run(*trace, app).assert_clean().stdout == "redzone"
    assert len(re.findall("stickymalloc.conf|/proc/self/", (tmp_path / "trace").read_text())) == 1


def test_what_is_no_file_is_passed_over(machine, app):
    os.mkfifo(machine.config)
    assert "not a regular file" in machine.run(app).check().stderr


def test_it_reaches_a_privileged_program_which_ignores_the_variable(machine, privileged, tmp_path):
    machine.config.write_text(SAMPLE)
    (tmp_path / "own").write_text(HEADER + "mode = off")
    variables = [f"STICKYMALLOC_CONFIG={tmp_path}/own"]
    assert machine.run(*variables, privileged).assert_clean().stdout == "alias"


def test_a_privileged_program_takes_no_name_from_an_open_folder(machine, privileged, tmp_path):
    machine.config.write_text(HEADER + "[exempt]\nmode = off")
    (tmp_path / "home").mkdir()
    os.chown(tmp_path / "home", 1000, -1)
    os.link(privileged, tmp_path / "home/exempt")
    assert machine.run(tmp_path / "home/exempt").check().stdout == "redzone"


def move_behind_a_link(file, rights):
    home = file.parent / "home"
    home.mkdir()
    home.chmod(rights)
    file.rename(home / file.name)
    file.symlink_to(f"home/{file.name}")


def test_a_link_to_roots_file_is_trusted(machine, privileged):
    machine.config.write_text(SAMPLE)
    move_behind_a_link(machine.config, 0o755)
    assert machine.run(privileged).assert_clean().stdout == "alias"


LOOSENINGS = {
    "link": lambda file: move_behind_a_link(file, 0o777),
    "owner": lambda file: os.chown(file, 1000, -1),
    "group": lambda file: file.chmod(0o664),
    "world": lambda file: file.chmod(0o646),
    "folder": lambda file: file.parent.chmod(0o777),
}


@pytest.mark.parametrize("way", LOOSENINGS)
def test_only_roots_file_is_trusted(machine, privileged, way):
    machine.config.write_text(SAMPLE)
    LOOSENINGS[way](machine.config)
    result = machine.run(privileged).check()
    assert result.stdout == "redzone"
    assert "others than root" in result.stderr


@pytest.mark.parametrize("way", LOOSENINGS)
def test_only_roots_policy_is_trusted(machine, privileged, way):
    policy = machine.etc / "policies/app.policy"
    policy.parent.mkdir(mode=0o755)
    policy.write_text("stickymalloc-policy 1\n")
    machine.config.write_text(HEADER + "[my app]\npolicy = policies/app.policy")
    machine.run(privileged).assert_clean()
    LOOSENINGS[way](policy)
    result = machine.run(privileged)
    assert (result.status, result.stdout) == (1, "")
    assert "others than root" in result.stderr
    checked = run(*machine.inside(machine.target.bin / "stickymalloc", "config", "check"))
    assert (checked.status, "not trusted" in checked.stderr) == (1, True), checked


def test_config_check_explains(command, app, tmp_path):
    (tmp_path / "link").symlink_to(app)
    (tmp_path / "conf").write_text(SAMPLE + f"hardening=strict\n[{tmp_path}/link]\ntrack=1\n")
    result = command("config", "check", tmp_path / "conf", "--program", app).check()
    for words in ("[other]", "matches [my app], and", "exit_check = 1", "track = 0", "no mistakes"):
        assert words in result.stdout
    assert f"conf:11: {tmp_path}/link really runs {app}" in result.stderr


def test_config_check_tries_modes_and_policies(command, tmp_path):
    (tmp_path / "conf").write_text(HEADER + "mode = mte\n[a]\npolicy = absent\n")
    result = command("config", "check", tmp_path / "conf")
    assert result.status == 1
    assert re.search(r"conf:2: .*MTE.*without it\n.*conf:4: .*absent.*NOT start", result.stderr)
    assert command("config", "check", tmp_path / "absent").status == 1


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("report_dir = absent", "not an existing folder"),
        ("report_dir = /tmp ; trial", "not an existing folder"),
        ("profile = absent/too", "not an existing folder"),
        ("profile = absent", ""),
        ("report_dir = /proc/self", "a symbolic link"),
        ("[\u201capp\u201d]", "quotes"),
        ("[app, nginx]", "one name"),
        ("[Global]", "[*] is for every program"),
        ("report_dir = .\nreport_dir =\n[my app]", ""),
    ],
)
def test_config_check_warns(command, tmp_path, text, said):
    (tmp_path / "conf").write_text(HEADER + text)
    result = command("config", "check", tmp_path / "conf").check()
    assert [said in message for message in result.messages] == [True] * bool(said)


@pytest.mark.parametrize("closed", ["stickymalloc.conf", "policies", "policies/p"])
def test_config_check_warns_of_what_only_root_can_read(machine, closed):
    (machine.etc / "policies").mkdir()
    (machine.etc / "policies/p").write_text("stickymalloc-policy 1\n")
    machine.config.write_text(HEADER + "policy = policies/p")
    (machine.etc / closed).chmod(0o700)
    result = run(*machine.inside(machine.target.bin / "stickymalloc", "config", "check")).check()
    assert f"/etc/{closed} has mode 0700" in result.stderr


def test_config_check_warns_of_a_policy_for_another_build(command, app, tmp_path):
    rules = 'heap module="my app" build-id=abcd offset=0x10\nheap symbol=in_a_library\n'
    (tmp_path / "p").write_text("stickymalloc-policy 1\n" + rules)
    (tmp_path / "conf").write_text(f"{HEADER}[{app}]\npolicy = p")
    for words in ([], ["--program", app]):
        (message,) = command("config", "check", tmp_path / "conf", *words).check().messages
        assert "p:2 does not match: it is for an outdated build" in message


def test_config_check_says_what_an_option_takes(command, tmp_path):
    (tmp_path / "conf").write_text(HEADER + "sample_side = back\nleaks = 1")
    shown = command("config", "check", tmp_path / "conf", "--program", "true").stdout
    assert ("takes one of mixed, rear, front" in shown, "track = 1" in shown) == (True, True)


def test_config_check_searches_path_once(native, tmp_path):
    (tmp_path / "conf").write_text(HEADER + "".join(f"[app{n}]\nmode=off\n" for n in range(500)))
    trace = ["strace", "-o", tmp_path / "trace", "-e", "%file,%process"]
    run(*trace, native.bin / "stickymalloc", "config", "check", tmp_path / "conf").check()
    calls = (tmp_path / "trace").read_text()
    assert ("app499" in calls, calls.count("fork(") + calls.count("clone") < 10) == (False, True)


def test_config_check_refuses_more_trials_than_its_limit(command, tmp_path):
    (tmp_path / "conf").write_text(HEADER + "".join(f"policy=p{n}\n" for n in range(101)))
    result = command("config", "check", tmp_path / "conf")
    assert (result.status, "at most 100" in result.stderr) == (1, True)
