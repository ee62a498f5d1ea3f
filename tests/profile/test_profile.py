"""profile=DIR, and the tools that read its files."""

import contextlib
import errno
import os
import random
import re
import shutil
import sys
from pathlib import Path

import pytest

from support import ROOT, run

sys.path.insert(0, str(ROOT / "tools/cli"))
from stickymalloc import profile_summary, profiles, report_files
from stickymalloc.errors import CommandError
from stickymalloc.reports import Frame

HERE = Path(__file__).parent
HOLDER = HERE / "holder.c"
FORMAT_1 = HERE / "format_1.heap"
MIB = 1 << 20
SMALL_LINE = HOLDER.read_text().partition("THE SMALL ONES")[0].count("\n") + 1


@pytest.fixture(scope="module")
def holder(native):
    return native.compile(HOLDER, "-w", "-ljemalloc")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "profiles"


@pytest.fixture
def take(native, holder, folder):
    return lambda *words, more="": native.run(holder, *words, options=f"profile={folder}:{more}")


@pytest.fixture
def report(native):
    return lambda *words, **more: run(native.bin / "stickymalloc", "report", *words, **more)


def files_in(folder):
    return sorted(folder.iterdir(), key=lambda file: int(file.suffixes[0][1:]))


def read(file):
    return profiles.parse(file.read_text(), str(file))


def by_jeprof(program, file, *flags):
    """The total, and each function's own share."""
    output = run("jeprof", "--text", "--show_bytes", *flags, program, file).check().stdout
    rows = re.findall(r"^ *(\d+) .*% (\S+(?: /\S+)?)", output, re.MULTILINE)
    return {name: int(size) for size, name in rows} | {"all": int(output.split()[1])}


@pytest.mark.parametrize("options", ["", "track=1", "mode=targeted", "mode=alias"])
def test_jeprof_finds_what_each_function_holds(take, holder, folder, options):
    take("everything", more=options).assert_clean()
    found = by_jeprof(holder, files_in(folder)[-1])
    truth = {f"hold_{name}": 16 * MIB for name in ("zeroed", "aligned", "large", "after_refusal")}
    truth |= {"hold_small": 48 * MIB, "all": 128 * MIB}
    assert {name: found[name] for name in truth} == pytest.approx(truth, rel=0.03)
    # Which of a thread's calls a drawn byte falls in is chance, so this one varies by 5%.
    assert found["hold_resized"] == pytest.approx(16 * MIB, rel=0.3)
    assert not found.get("churn") and not found.get("born")


def test_jeprof_finds_the_line_and_the_number_of_objects(take, holder, folder):
    take("grow").assert_clean()
    found = by_jeprof(holder, files_in(folder)[-1], "--lines", "--inuse_objects")
    assert found[f"hold_small {HOLDER}:{SMALL_LINE}"] == pytest.approx(16 * MIB / 128, rel=0.03)


def test_threads_that_allocate_little_get_their_share(take, folder):
    take("threads").assert_clean()
    assert read(files_in(folder)[-1]).size == pytest.approx(48 * MIB, rel=0.2)


def test_it_is_written_at_growth_by_half_and_at_exit(take, folder):
    take("grow").assert_clean()
    found = [read(file) for file in files_in(folder)]
    assert [each.reason for each in found] == [*["growth"] * 4, "exit"]
    assert [each.size / MIB for each in found] == pytest.approx([4, 6, 9, 13.5, 16], rel=0.03)
    assert {file.stat().st_mode & 0o777 for file in folder.iterdir()} == {0o600}


def test_requests_keep_the_newest_files_wherever_the_program_goes(native, holder, folder):
    result = native.run(holder, "dump", options=f"profile={folder.name}/", cwd=folder.parent)
    assert result.assert_clean().stdout == "0\n" * 20
    assert [file.suffixes[0] for file in files_in(folder)] == [f".{n}" for n in range(14, 22)]
    assert read(files_in(folder)[0]).reason == "request"


def test_a_request_may_name_its_file(native, take, holder, tmp_path):
    take("dump", tmp_path / "named").assert_clean()
    assert read(tmp_path / "named").size == pytest.approx(2 * MIB, rel=0.1)
    refused = take("dump", tmp_path / "no/such")
    assert refused.stdout == f"{errno.EFAULT}\n" * 20
    assert "no/such" in refused.messages[0]
    assert native.run(holder, "dump").assert_clean().stdout == f"{errno.ENOENT}\n" * 20


def test_a_child_has_its_own_files_with_what_it_inherited(take, folder):
    take("fork").assert_clean()
    sizes = sorted(read(file).size for file in folder.iterdir())
    assert sizes == pytest.approx([2 * MIB, 3 * MIB], rel=0.1)


def test_a_folder_that_cannot_be_used_is_named_and_the_program_runs(take, folder, tmp_path):
    folder.symlink_to(tmp_path)
    assert "symbolic link" in take("nothing").check().messages[0]
    folder.unlink()
    folder.mkdir()
    for number in range(1000):
        (folder / f"{number}.heap").touch()
    assert "holds 1000 profiles" in take("nothing").check().messages[0]
    assert len(list(folder.iterdir())) == 1000


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a program to another group")
def test_a_privileged_program_takes_it_neither_from_itself_nor_from_its_user(native, folder):
    program = Path(shutil.copy(native.compile(HERE / "asks_itself.c", link=True), folder.parent))
    native.run(program, preload=False, cwd=folder.parent).assert_clean()
    shutil.rmtree(folder)
    os.chown(program, 0, os.getgid() + 1)
    program.chmod(0o2755)
    for options in (None, f"profile={folder}"):
        result = native.run(program, preload=False, options=options, cwd=folder.parent)
        assert (result.assert_clean().stdout, folder.exists()) == ("1", False)


def test_it_says_when_there_will_be_no_true_profile(native, take, holder, folder):
    asked = {"MALLOC_CONF": "prof:true"}
    (line,) = native.run(holder, "nothing", env=asked).check().messages
    assert "profile=DIR" in line
    native.run("true", env=asked).assert_clean()
    assert "no heap profile" in take("grow", more="mode=off").check().messages[0]
    assert not folder.exists()


def test_report_shows_the_peak_and_the_end_with_source(take, report, folder):
    take("peak").assert_clean()
    peak, end = report(folder).assert_clean().stdout.split("written at exit")
    assert re.search(r"16\.0 MiB \(\d+%\) in 1 object:\n +#0 born ", peak)
    assert f"#0 hold_small {HOLDER}:{SMALL_LINE}" in end
    assert "THE SMALL ONES" in end and "born" not in end


def test_report_knows_a_plugin_that_has_gone_and_one_that_has_changed(
    native, take, report, folder, tmp_path
):
    plugin = tmp_path / "a \\ plugin.so"
    shutil.copy(native.compile(HERE / "plugin.cpp", "-shared", "-fPIC"), plugin)
    take("plugin", plugin).assert_clean()
    assert "#0 hold_in_plugin " in report(folder).assert_clean().stdout
    shutil.copy(native.compile(HOLDER, "-w", "-ljemalloc"), plugin)
    assert "has changed" in report(folder).check().stderr


def test_format_1_stays_readable_however_it_was_saved():
    stack = [Frame(0x5500001235, "/opt/a b/server", "ab01", 0x1235), Frame(0x99)]
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        text = report_files.decode(FORMAT_1.read_text().replace("\n", "\r\n").encode(encoding))
        found = profiles.parse(text, "")
        assert (found.process, found.reason, found.size) == (7, "exit", 3 * MIB)
        assert (found.sites[0][:2], found.stack_of(found.sites[0])) == ((2 * MIB, 512), stack)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (FORMAT_1.read_text().replace("profile 1", "profile 2"), "format version 2"),
        (FORMAT_1.read_text()[:-9], "cut off"),
        (FORMAT_1.read_text() * 2, "several profiles"),
        (FORMAT_1.read_text().replace("0x99", "here"), ":3: expected a site"),
        ("heap_v2/524288\n  t*: 0: 0 [0: 0]\n", "try jeprof"),
    ],
    ids=lambda value: value[-16:],
)
def test_a_bad_profile_is_named_and_hides_no_other(report, contents, cause):
    result = report("-", FORMAT_1, stdin=contents)
    assert result.status == 1 and cause in result.messages[0], result
    assert "#0 ?? (/opt/a b/server+0x1235)" in result.stdout


def test_a_damaged_profile_gives_a_result_or_an_error():
    generator, data, results = random.Random(1), FORMAT_1.read_bytes(), 0
    for _ in range(5000):
        copy = bytearray(data)
        for _ in range(generator.randint(1, 3)):
            place = generator.randrange(len(copy))
            piece = generator.choice([b"", b"\xff", b"\0", b"\n", b" ", b"#", b"0", b"f" * 30])
            copy[place : place + generator.choice([0, 1, 1, 20])] = piece
        with contextlib.suppress(CommandError):
            found = profiles.parse(report_files.decode(bytes(copy)), "")
            for site in profile_summary.largest_sites(found):
                assert "MiB" in profile_summary.share(site, found)
                assert all(frame.offset >= 0 for frame in found.stack_of(site))
            results += 1
    assert 100 < results < 4000
