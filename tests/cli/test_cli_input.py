"""Input that is cut off, hostile, huge, or from Android."""

import gzip
import itertools
import json
import random
import re
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest

from support import ROOT, run

sys.path.insert(0, str(ROOT / "tools/cli"))
from stickymalloc import policy_asan, report_files, report_text
from stickymalloc.errors import CommandError

BUG = Path(__file__).with_name("bug.c")
DOCUMENT = Path(__file__).with_name("report_v1.json").read_text()
ESCAPES = "\x1b]0;title\x07\x9b2J\u202e"
ASAN = """==7==ERROR: AddressSanitizer: heap-buffer-overflow on address 0x602000000030
0x602000000030 is located 0 bytes after 32-byte region
allocated by thread T0 here:
    #0 0x4a1 in malloc (/no/such/app+0x4a1)
    #1 0x4b2 {}

"""


@pytest.fixture
def command(native):
    return lambda *words, **more: run(native.bin / "stickymalloc", *words, **more)


@pytest.fixture
def log(native):
    return native.run(native.compile(BUG), options="track=1").stderr


@pytest.mark.parametrize("form", ["{0}{0}{1}", "{0}{1}{0}", "[{0},{0},{1}", "a ticket:{0}{1}{0}"])
@pytest.mark.parametrize("length", [200, 400])
def test_a_cut_off_report_hides_no_other(command, form, length):
    result = command("report", "-", stdin=form.format(DOCUMENT, DOCUMENT[:length]))
    assert (result.status, "2 reports" in result.stdout) == (1, True)
    assert re.search(r"standard input:\d+: not valid JSON", result.stderr)


def test_text_that_is_cut_off(command, log):
    for end in (100, log.index("#1"), log.index("#1") + 8, log.index("freed at")):
        for text in (log + log[:end], log[:end] + log):
            result = command("report", "-", stdin=text)
            assert (result.status, "cut off" in result.stderr) == (1, True)
            assert f"2 reports, {1 + (end == 100)} distinct" in result.stdout
    result = command("report", "-", stdin=log[100:] + log)
    assert (result.status, "start of this report" in result.stderr) == (1, True)


@pytest.mark.parametrize(("key", "end"), [("log", "\n"), ("MESSAGE", "")])
def test_a_log_that_wraps_each_line_in_json(log, key, end):
    lines = (json.dumps({key: line + end, "stream": "stderr"}) for line in log.splitlines())
    wrapped = "\n".join(lines).encode()
    assert report_files.parse(wrapped, "") == report_files.parse(log.encode(), "")


def test_a_compressed_log_gets_a_hint(command, log, tmp_path):
    (tmp_path / "log.gz").write_bytes(gzip.compress(log.encode()))
    assert "zcat" in command("report", tmp_path / "log.gz").stderr


@pytest.mark.parametrize("word", ["-", "--help"])
def test_a_full_disk_gets_one_line(native, log, word):
    words = ["sh", "-c", '"$@" >/dev/full', "sh", native.bin / "stickymalloc", "report", word]
    result = run(*words, stdin=log)
    assert (result.status, result.stderr.count("\n")) == (1, 1), result


def test_other_lines_are_not_looked_at_one_by_one(log, monkeypatch):
    pattern = mock.Mock(wraps=report_text.OF_INTEREST)
    monkeypatch.setattr(report_text, "OF_INTEREST", pattern)
    (report,) = report_text.parse("\n" * 5000 + log, "log")
    assert (report.source, pattern.search.call_count < 100) == ("log:5001", True)


def test_text_stays_text(native, command, tmp_path):
    report = json.loads(DOCUMENT)
    report |= {"summary": ESCAPES + "\n2 reports", "host": ESCAPES, "executable": ESCAPES}
    for frame in report["stack"] + report["allocated_at"]:
        frame |= {"module": f"/{ESCAPES}\ud800", "module_hex": None, "offset": "0x1"}
    (tmp_path / "report").write_text(json.dumps(report))
    source = tmp_path / f"bug{ESCAPES}.c"
    source.write_text(BUG.read_text().replace("THE SECOND FREE", ESCAPES))
    program = native.compile(source)
    (tmp_path / "log").write_text(native.run(program, options="track=1").stderr)
    files = [tmp_path / "report", tmp_path / "log"]
    for words in (
        ["report", *files],
        ["policy", "add", "-o", tmp_path / "policy", *files],
        ["triage", "-o", tmp_path / "policy", program],
    ):
        result = command(*words).check()
        assert r"\x1b]0;title" in result.stdout + result.stderr
        assert not set(result.stdout + result.stderr) & set("\x1b\x07\x9b\u202e")


def test_huge_input_is_refused_with_the_limit(command, tmp_path):
    with (tmp_path / "huge").open("wb") as stream:
        stream.truncate(1 << 40)
    for words in (["report"], ["policy", "add", "-o", tmp_path / "policy"]):
        for file in (tmp_path / "huge", "/dev/zero"):
            result = command(*words, file)
            assert (result.status, "limit of 256 MiB" in result.messages[0]) == (1, True)


def test_odd_asan_frames_give_a_rule_or_an_error():
    pieces = ["in ", "f", "(", ")", "<", " ", ":", "9" * 5000, "+0x1", "/a.c:3", "\0", "operator"]
    draw, rules = random.Random(1), 0
    for _ in range(3000):
        frame = "in " + "".join(draw.choices(pieces, k=draw.randint(1, 5)))
        try:
            rules += len(policy_asan.propose(ASAN.format(frame + " /a.c:3"), None))
        except CommandError as error:
            assert "ASan log" in str(error)
    assert 100 < rules < 2900


def test_policy_add_symbolizes_once_however_many_reports(command, log, tmp_path):
    tool = tmp_path / "addr2line"
    tool.write_text(f'#!/bin/sh\necho >>{tmp_path}/runs\nexec {shutil.which("addr2line")} "$@"\n')
    tool.chmod(0o755)
    logs = (re.sub(r"\+0x\w+", f"+{number % 300:#x}", log) for number in range(3000))
    add = ["policy", "add", "-o", tmp_path / "policy", "-"]
    result = command(*add, stdin="".join(logs), env={"PATH": tmp_path}).check()
    assert result.stdout.count("added to") == 300
    assert len((tmp_path / "runs").read_text()) <= 3  # one for each module


@pytest.mark.parametrize(
    "prefix",
    [
        "Jan  1 00:00:00 host stickymalloc[{0}]: ",
        "01-01 00:00:00.123  {0}  {0} E app     : ",
        "E/app     ( {0}): ",
    ],
)
def test_reports_that_are_mixed_line_by_line(log, prefix):
    pairs = itertools.product(log.splitlines(), (4100, 4200))
    mixed = "".join(f"{prefix.format(pid)}{line}\n" for line, pid in pairs)
    (alone,) = report_files.parse(log.encode(), "")
    found = report_files.parse(mixed.encode(), "")
    assert [(r.stack, r.freed_at) for r in found] == [(alone.stack, alone.freed_at)] * 2


def test_a_tombstone(native, command, log):
    (report,) = report_files.parse(log.encode(), "")
    first = report.stack[0]
    tombstone = f"""signal 6 (SIGABRT), code -6 (SI_TKILL), fault addr --------
Abort message: '{report.summary}'
backtrace:
      #00 pc 0000000000012340  /data/app/~~a/lib/arm64/libstickymalloc.so (free+12)
      #01 pc {first.offset - 1:016x}  /data/base.apk!bug (offset 0x1000) (BuildId: {first.build_id})
      #02 pc 0000000000000010  <anonymous:7000>
--- --- --- ---
backtrace:
      #00 pc 0000000000000777  /apex/libc.so (read+4)
"""
    logcat = "".join(f"01-01 00:00:00.1 9 9 F DEBUG : {line}\n" for line in tombstone.splitlines())
    for text in (tombstone, logcat, log + logcat, tombstone + log + log):
        shown = command("report", "--symbols", native.compile(BUG), "-", stdin=text).check().stdout
        assert shown.startswith(report.summary + "\n")
        assert shown.endswith("1 report, 1 distinct\n")
        assert ("THE SECOND FREE" in shown, "0x777" in shown) == (True, False)
        assert ("allocated at" in shown) == (log in text)


def test_the_text_of_the_first_release_stays_readable():
    text = b"""stickymalloc: double-free on free at 0x10, 0 bytes inside the freed heap object of \
8 bytes at 0x10, found by free
  in thread 7 (app) of process 7, mode redzone
  stack:
    #0 0x55d0c1a2118d (/opt/app+0x118d) (BuildId: 5be1)
"""
    (report,) = report_files.parse(text, "")
    assert (report.mode, report.subject.size, report.stack[0].offset) == ("redzone", 8, 0x118D)
