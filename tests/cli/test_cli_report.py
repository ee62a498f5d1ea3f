"""`stickymalloc report`, and the readers behind it."""

import contextlib
import dataclasses
import json
import random
import re
import shutil
import sys
from pathlib import Path

import pytest

from support import ROOT, run

sys.path.insert(0, str(ROOT / "tools/cli"))
from stickymalloc import report_files, report_text
from stickymalloc.elf import Elf
from stickymalloc.errors import CommandError
from stickymalloc.reports import Frame, Leak, Subject

BUG = Path(__file__).with_name("bug.c")
FORMAT_1 = Path(__file__).with_name("report_v1.json")


@pytest.fixture
def report(native):
    return lambda *words, **more: run(native.bin / "stickymalloc", "report", *words, **more)


@pytest.fixture
def crash(native, tmp_path):
    """Runs the bug from a path that needs escaping, and returns its stderr."""
    shutil.copy(native.compile(BUG), tmp_path / "b\\ug (1)+0x2")
    options = f"track=1:report_dir={tmp_path}"
    return lambda *words: native.run(tmp_path / "b\\ug (1)+0x2", *words, options=options).stderr


def line_of(marker):
    return next(n for n, line in enumerate(BUG.read_text().splitlines(), 1) if marker in line)


def parsed(data):
    return [dataclasses.replace(found, source="") for found in report_files.parse(data, "x")]


@pytest.mark.parametrize("tool", ["llvm-symbolizer-19", "addr2line"])
def test_functions_lines_and_source(report, crash, tmp_path, tool):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools" / tool).symlink_to(shutil.which(tool))
    output = report("-", stdin=crash(), env={"PATH": tmp_path / "tools"}).check().stdout
    assert f"#0 inlined_release {BUG}:{line_of('SECOND FREE')} (inlined)" in output
    assert re.search(r"> +\d+ \| .*THE SECOND FREE", output)
    assert f"allocated at:\n    #0 main {BUG}:{line_of('ALLOCATION')}\n" in output


def test_duplicates_are_grouped_across_runs_and_forms(report, crash, tmp_path):
    (tmp_path / "log").write_text("other output\n".join([crash(), crash("elsewhere"), crash()]))
    output = report(tmp_path, tmp_path / "log").check().stdout
    assert re.findall(r"seen (\d) times", output) == ["4", "2"]
    assert output.endswith("6 reports, 2 distinct\n")


def test_a_rebuilt_binary_is_not_trusted(native, report, crash, tmp_path):
    crash()
    shutil.copy(native.compile(BUG, "-O0"), tmp_path / "b\\ug (1)+0x2")
    result = report(tmp_path).check()
    assert "build id" in result.stderr
    assert "bug.c" not in result.stdout
    assert "bug.c" in report(tmp_path, "--symbols", native.compile(BUG)).assert_clean().stdout


def test_both_forms_read_the_same_however_they_were_saved(crash, tmp_path):
    text = crash()
    document = next(tmp_path.glob("*.json")).read_text()
    (expected,) = parsed(document.encode())
    assert len(expected.stack) > 2
    journal = "".join(f"Jan 01 00:00:00 host bug[7]: {line}\n" for line in text.splitlines())
    logs = [text, journal, "[1] starting" + text, '{"log": 1}\n' + text]
    for form in (*logs, f"[{document}]", f"It crashed:\n```json\n{document}```\n"):
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            assert parsed(form.replace("\n", "\r\n").encode(encoding)) == [expected]


def leak_text(size, way, offset):
    return (
        f"stickymalloc: memory-leak of {size} bytes in 1 object, {way}\n  allocated at:\n"
        f"    #0 {size + offset:#x} (/no/app+{offset:#x})\n"
        "  `stickymalloc report` turns this into source lines\n"
    )


def test_a_leak_reads_the_same_in_both_forms():
    (text,) = parsed(leak_text(16, "indirect", 32).encode())
    document = {"format": "stickymalloc-report", "version": 1, "summary": text.summary}
    document |= {"kind": "memory-leak", "access": "access"}
    document["leak"] = {"bytes": 16, "objects": 1, "indirect": True}
    document["allocated_at"] = [{"pc": "0x30", "module": "/no/app", "offset": "0x20"}]
    assert parsed(json.dumps(document).encode()) == [text]
    assert text.leak == Leak(16, 1, indirect=True)


def test_leaks_are_grouped_by_site_and_follow_the_bugs_by_size(report, crash):
    leaks = [(5, "direct", 1), (7, "direct", 1), (7, "direct", 2), (90, "indirect", 1)]
    log = "".join(leak_text(*each) for each in leaks) + crash()
    output = report("-", stdin=log).check().stdout
    shown = re.findall(r"^stickymalloc: \S+ o. (\w+).*\n  seen (\w+)", output, re.MULTILINE)
    assert shown == [("free", "once"), ("90", "once"), ("7", "2"), ("7", "once")]


def test_a_frame_that_a_log_repeats_is_read_once(crash):
    log = crash() + crash() + crash()
    report_text.place_of.cache_clear()
    first, *_ = parsed(log.encode())
    frames = {*first.stack, *first.allocated_at, *first.freed_at}
    assert report_text.place_of.cache_info().misses == len(frames)


def test_format_1_stays_readable():
    (found,) = report_files.load(FORMAT_1)
    assert (found.kind, found.access, found.mode) == ("use-after-free", "read", "redzone")
    assert found.subject == Subject(0x7F0000100000, 1 << 20, "heap", "inside", 7, freed=True)
    assert [(frame.offset, frame.exact) for frame in found.stack] == [(0x11A9, True), (0, False)]
    assert found.allocated_at == [Frame(0x7F1000002210, "/opt/lib\udcff.so", None, 0x2210)]


def test_the_library_still_writes_format_1(crash, tmp_path):
    crash()
    written = json.loads(next(tmp_path.glob("*.json")).read_text())
    fixture = json.loads(FORMAT_1.read_text())
    for old, new in [(fixture, written), (fixture["object"], written["object"])]:
        assert {key: type(new.get(key)) for key in old} == {key: type(old[key]) for key in old}


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (FORMAT_1.read_text().replace('"version": 1', '"version": 2'), "format version 2"),
        (FORMAT_1.read_text()[:400], r":\d+: not valid JSON"),
        (FORMAT_1.read_text().replace('"0x11a9"', '"here"'), "not a hexadecimal address"),
        ('{"name": "other"}', "not a stickymalloc report"),
        ("all went well\n", "no report in"),
        (None, "No such file"),
    ],
)
def test_a_bad_file_is_named_and_hides_no_other(report, tmp_path, contents, cause):
    if contents is not None:
        (tmp_path / "bad").write_text(contents)
    result = report(tmp_path / "bad", FORMAT_1)
    assert result.status == 1
    assert re.search(cause, result.messages[0]), result
    assert str(tmp_path / "bad") in result.messages[0]
    assert "#0 ?? (/opt/example app/server+0x11a9)" in result.stdout


def mutations(data, count, reach):
    generator = random.Random(1)
    for _ in range(count):
        copy = bytearray(data)
        for _ in range(generator.randint(1, 4)):
            copy[generator.randrange(reach)] = generator.choice(b'\0\xff\x7f"[{,-.09ex\n')
        yield bytes(copy[: generator.choice([len(copy), len(copy), generator.randrange(reach)])])


def test_damaged_input_gives_a_result_or_an_error(native, crash, tmp_path):
    read = 0
    for data in (crash().encode(), FORMAT_1.read_bytes()):
        for damaged in mutations(data, 1000, len(data)):
            with contextlib.suppress(CommandError):
                read += len(parsed(damaged))
    assert 100 < read < 2000
    read = 0
    for damaged in mutations(native.compile(BUG).read_bytes(), 300, 1000):
        (tmp_path / "elf").write_bytes(damaged)
        with contextlib.suppress(CommandError):
            elf = Elf(tmp_path / "elf")
            read += all([elf.build_id, elf.interpreter, elf.functions()])
    assert 10 < read < 300
