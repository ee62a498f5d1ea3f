"""The unwinder agrees with that of libgcc, and never crashes."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PAC = "-mbranch-protection=standard"


@pytest.fixture(params=["glibc-2.35", "older"])
def either_loader(request, native, tmp_path_factory):
    """Older glibcs and other libcs have no _dl_find_object: a copy that asks for another name."""
    if request.param != "older":
        return native
    older = replace(native, prefix=tmp_path_factory.mktemp("older"))
    older.library.parent.mkdir()
    code = native.library.read_bytes()
    assert b"_dl_find_object" in code
    older.library.write_bytes(code.replace(b"_dl_find_object", b"_dl_find_absent"))
    return older


def run_case(target, case, flags, plugin_flags=(), options="", cc="gcc"):
    plugin = [HERE / "stacks_plugin.c", "-shared", "-fPIC", *flags, *plugin_flags]
    plugins = {
        "FIRST": target.compile(*plugin),
        "SECOND": target.compile(*plugin, "-DFRAME=424"),
    }
    program = target.compile(HERE / "stacks.c", *flags, cc=cc)
    return target.run(program, case, options=f"track=1:{options}", env=plugins)


def compare_stacks(
    target, tmp_path, case, flags, keys=("allocated_at", "freed_at", "stack"), **more
):
    result = run_case(target, case, flags, options=f"report_dir={tmp_path}", **more)
    result.assert_report("double-free")
    report = json.loads(next(tmp_path.iterdir()).read_text())
    by_libgcc = result.stdout.split()
    assert len(by_libgcc) >= 4
    for key in keys:
        assert [frame["pc"] for frame in report[key][1:]] == by_libgcc, f"{key}: {result}"


@pytest.mark.parametrize(("cc", "level"), [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O2")])
@pytest.mark.parametrize("case", ["varied_frames", "in_thread", "under_loader_lock"])
def test_the_unwinders_agree(native, tmp_path, case, cc, level):
    compare_stacks(native, tmp_path, case, [level], cc=cc)


def test_a_report_goes_through_signal_frames(native, tmp_path):
    compare_stacks(native, tmp_path, "in_nested_handlers", ["-O2"], keys=["stack"])


def test_a_report_goes_through_signal_frames_on_arm64(arm64, tmp_path):
    compare_stacks(arm64, tmp_path, "in_nested_handlers", ["-O2"], keys=["stack"])


def test_a_report_follows_frame_pointers_through_code_without_tables(native, tmp_path):
    bare = ["-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer"]
    options = f"report_dir={tmp_path}"
    run_case(native, "through_plugin", ["-O2"], bare, options).assert_report("double-free")
    report = json.loads(next(tmp_path.iterdir()).read_text())
    modules = [Path(frame["module"]).name for frame in report["stack"]]
    assert modules[:3] == ["stacks", "stacks_plugin", "stacks"]
    assert "libc.so.6" in modules
    assert len(report["allocated_at"]) == 2


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_rules_do_not_outlive_their_library(either_loader, tmp_path, build_id):
    linking = [f"-Wl,--build-id={build_id}"]
    compare_stacks(either_loader, tmp_path, "reused_addresses", ["-O2"], plugin_flags=linking)


@pytest.mark.parametrize("case", ["varied_frames", "in_thread"])
def test_signed_return_addresses_are_stripped(arm64, tmp_path, case):
    compare_stacks(arm64.on(cpu="max,sve=off,pauth-impdef=on"), tmp_path, case, ["-O2", PAC])


@pytest.mark.parametrize(
    "case", ["wrong_tables", "coroutines", "signal_stack", "fork_beside_dlopen"]
)
def test_a_walk_never_crashes(either_loader, case):
    run_case(either_loader, case, ["-O2"]).assert_clean()


@pytest.mark.parametrize("case", ["wrong_tables", "coroutines", "signal_stack"])
def test_a_walk_never_crashes_on_arm64(arm64, case):
    run_case(arm64, case, ["-O2", PAC], options="mte_check=sync").assert_clean()


@pytest.mark.parametrize("case", ["sandboxed", "sandboxed_thread", "beside_loader_lock"])
def test_a_walk_needs_no_lock_and_only_the_calls_of_malloc(either_loader, case):
    run_case(either_loader, case, ["-O2"]).assert_clean()
