"""What a report says, and that it gets out whatever state the process is in."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from support import run

SOURCE = Path(__file__).with_name("faults.c")


@pytest.fixture
def program(native):
    return native.compile(SOURCE)


@pytest.fixture
def fault(native, program):
    return lambda case, options="", **more: native.run(
        program, case, options=f"sample=0:{options}", **more
    )


def saved(folder):
    (file,) = folder.glob("*.json")
    return json.loads(file.read_bytes().decode("utf-8"))


def function_of(frame):
    address = int(frame["offset"], 16) - (not frame.get("exact"))
    return run("addr2line", "-fe", frame["module"], hex(address)).check().stdout.split()[0]


@pytest.mark.parametrize(
    ("case", "death", "first_line"),
    [
        ("overflow", "SIGABRT", "heap-overflow on write .* 2 bytes past the end of .* of 13 bytes"),
        ("underflow", "SIGABRT", "heap-underflow on write .* 2 bytes before the start of .* of 13"),
        ("double_free", "SIGABRT", "double-free on free at .* the freed heap object of"),
        ("guard_write", "SIGSEGV", "heap-overflow on write .* 5 bytes past the end of .* 1048576"),
        ("guard_read", "SIGSEGV", "use-after-free on read .* 7 bytes inside the freed heap object"),
    ],
)
def test_the_first_line_says_it_all(fault, case, death, first_line):
    result = fault(case)
    assert result.status == -signal.Signals[death], result
    assert re.match(f"stickymalloc: {first_line}", result.stderr), result
    assert len(result.messages) == 1


def test_frames_give_module_build_id_and_offset(fault, program, tmp_path):
    result = fault("guard_write", f"report_dir={tmp_path}")
    report = saved(tmp_path)
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
    first = report["stack"][0]
    assert (first["module"], first["build_id"], first["exact"]) == (str(program), build_id, True)
    assert [function_of(frame) for frame in report["stack"][:2]] == ["write_it", "guard_write"]
    assert f"#0 {first['pc']} ({program}+{first['offset']}) (BuildId: {build_id})" in result.stderr
    assert (report["version"], report["kind"], report["access"]) == (1, "heap-overflow", "write")
    assert (report["object"]["size"], report["object"]["distance"]) == (1 << 20, 5)
    assert report["summary"] == result.stderr.partition("\n")[0]


def test_track_adds_the_allocating_and_freeing_stacks(fault, tmp_path):
    fault("double_free", f"track=1:report_dir={tmp_path}").assert_report(
        "double-free", "allocated at:\n    #0 ", "freed at:\n    #0 "
    )
    report = saved(tmp_path)
    tops = [function_of(report[key][0]) for key in ("stack", "allocated_at", "freed_at")]
    assert tops == ["free_it_again", "allocate_it", "free_it"]
    assert "allocated at:" not in fault("double_free").stderr


def test_the_thread_is_named(fault):
    result = fault("in_thread")
    result.assert_report("double-free", rf"in thread {result.stdout.strip()} \(worker\\x0a1\)")


def test_the_stack_goes_through_a_signal_frame(fault, program, tmp_path):
    fault("in_signal_handler", f"report_dir={tmp_path}")
    own = [frame for frame in saved(tmp_path)["stack"] if frame["module"] == str(program)]
    assert "in_signal_handler" in map(function_of, own)


@pytest.mark.parametrize(
    ("case", "kind", "death"),
    [
        ("little_stack", "double-free", signal.SIGABRT),
        ("small_signal_stack", "heap-overflow", signal.SIGSEGV),
        ("threads_at_once", "heap-overflow", signal.SIGSEGV),
        ("loader_lock_held", "double-free", signal.SIGABRT),
        ("loader_damaged", "double-free", signal.SIGABRT),
        ("at_limits", "double-free", signal.SIGABRT),
        ("handlers_and_masks", "double-free", signal.SIGABRT),
    ],
)
def test_one_whole_report_gets_out(fault, program, case, kind, death):
    result = fault(case, env={"LD_BIND_NOW": 1})
    result.assert_report(kind, rf"#0 \w+ \({program}\+", "into source lines", by=death)
    assert len(result.messages) == 1, result


def test_a_vfork_childs_report_leaves_the_parent_able_to_report(fault):
    result = fault("after_vfork_child_reported").assert_report("heap-overflow", by=signal.SIGSEGV)
    assert result.stderr.count("stack:") == 2, result


def test_a_broken_stderr_changes_neither_the_death_nor_the_file(fault, tmp_path):
    assert fault("broken_stderr", f"report_dir={tmp_path}").status == -signal.SIGABRT
    assert saved(tmp_path)["kind"] == "double-free"
    fault("broken_stderr", "on_error=log").check()


def test_log_reports_once_for_each_place_and_leaves_no_trace(fault, tmp_path):
    result = fault("two_places", f"on_error=log:report_dir={tmp_path}").check()
    assert [message.split()[0] for message in result.messages] == ["double-free"] * 2
    assert [file.stat().st_mode & 0o777 for file in tmp_path.iterdir()] == [0o600] * 2


def test_log_still_dies_where_it_cannot_go_on(fault):
    fault("guard_write", "on_error=log").assert_report("heap-overflow", by=signal.SIGSEGV)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("link", "symbolic link"), ("link/", "symbolic link"), ("missing", "does not exist")],
)
def test_an_unusable_report_dir_is_explained(fault, tmp_path, name, cause):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    result = fault("double_free", f"report_dir={tmp_path}/{name}")
    result.assert_report("double-free", f"cannot save in report_dir .*{cause}")
    assert not list((tmp_path / "real").iterdir())


def test_odd_bytes_in_a_path_stay_valid_json(native, program, tmp_path):
    odd = tmp_path / os.fsdecode(b'q"\\\n\x01 \xc3\xa9\xff\xed\xa0\x80\xe2\x82')
    shutil.copy(program, odd)
    native.run(odd, "double_free", options=f"report_dir={tmp_path}").assert_report("double-free")
    frame = saved(tmp_path)["stack"][0]
    assert frame["module"].startswith(f'{tmp_path}/q"\\\n\x01 é\ufffd')
    assert bytes.fromhex(frame["module_hex"]) == bytes(odd)


def test_a_synchronous_tag_fault_names_its_object(arm64):
    result = arm64.run(arm64.compile(SOURCE), "small_jump", options="sample=0:mte_check=sync")
    result.assert_report(
        "heap-overflow",
        "16 bytes past the end of .* 32 bytes",
        "<- fault\n    #1",
        by=signal.SIGSEGV,
    )


def test_an_asynchronous_tag_fault_says_how_to_get_a_precise_one(arm64):
    result = arm64.run(arm64.compile(SOURCE), "small_jump", options="sample=0:mte_check=async")
    result.assert_report("tag-mismatch", "^[^\n]*mte_check=sync", by=signal.SIGSEGV)
