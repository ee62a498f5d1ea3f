"""leaks=1 reports at exit what nothing points to, and nothing else."""

import json
import re
from pathlib import Path

import pytest

from support import ROOT, Result

SOURCE = Path(__file__).with_name("leaks.c")
SCRIPTS = ROOT / "tests/allocator/scripts"
Leak = tuple[int, int, str]  # bytes, objects, and whether it is direct

ONE = [(77, 1, "direct")]
FEW = [(3000, 3, "direct")]
TREE = [(2000, 4, "indirect"), (64, 1, "direct")]
LOST = {
    "one_object": ONE,
    "three_sites": [(300000, 1, "direct"), (4800, 200, "direct"), *FEW],
    "every_family": [(size, 1, "direct") for size in (3 << 20, 20000, 8192, 105, 13)],
    "isolated_object": [(90, 1, "direct")],
    "tree": TREE,
    "long_chain": [(16 * 199999, 199999, "indirect"), (16, 1, "direct")],
    "pointing_to_itself": [(48, 1, "direct")],
    "held_by_a_freed_object": [(33, 1, "direct")],
    "lost_by_a_thread": ONE,
    "lost_on_an_ended_stack": ONE,
    "lost_after_the_first_thread": ONE,
    "lost_beside_reachable": [(64, 2, "direct")],
    "lost_beside_threads": ONE,
    "ignored": ONE,
    "ignored_and_then_freed": ONE,
    "disabled": [(88, 1, "direct"), *ONE],
}
REACHABLE = re.findall(r"CASE\(((?:all|from|of|through|behind|freed)_\w+)\)", SOURCE.read_text())
# LeakSanitizer reports nothing for these.
PROGRAMS = {
    "python3": ["/usr/bin/python3", SCRIPTS / "work.py"],
    "python3 with a thread left": [
        "/usr/bin/python3",
        "-c",
        "import threading as t; t.Thread(target=t.Event().wait, daemon=True).start()",
    ],
    "lua": ["lua5.4", SCRIPTS / "work.lua"],
    "sqlite3": ["sqlite3", ":memory:", f".read '{SCRIPTS / 'work.sql'}'"],
    "jq": ["jq", "-n", "[range(2000) | {key: tostring, value: [.]}] | from_entries | length"],
    "clang": ["clang-19", "-O1", "-S", "-o-", ROOT / "docs/examples/hijack.c"],
}


def leaks_in(result: Result) -> list[Leak]:
    """In the order of the reports. The library must have said nothing else."""
    form = r"memory-leak of (\d+) bytes? in (\d+) objects?, (direct|indirect)\b.*"
    found = [re.fullmatch(form, message) for message in result.messages]
    assert all(found), result
    return [(int(match[1]), int(match[2]), match[3]) for match in found]


@pytest.fixture
def start(native, tmp_path):
    def run_case(name, *flags, options="leaks=1", cc="gcc", **env) -> Result:
        program = native.compile(SOURCE, "-fPIC", "-rdynamic", *flags, cc=cc)
        preload = cc != "sticky-cc"
        return native.run(program, name, options=options, preload=preload, env=env, cwd=tmp_path)

    return run_case


SETTINGS = ["mode=redzone", "mode=alias", "hardening=strict:sweep=1"]


@pytest.mark.parametrize("name", LOST)
@pytest.mark.parametrize("setting", SETTINGS)
def test_lost_objects_are_reported_by_site_largest_first(start, name, setting):
    assert leaks_in(start(name, options=f"leaks=1:{setting}").check()) == LOST[name]


@pytest.mark.parametrize("name", REACHABLE)
@pytest.mark.parametrize("setting", SETTINGS)
def test_reachable_objects_are_not(start, name, setting):
    assert "case-done" in start(name, options=f"leaks=1:{setting}").assert_clean().stderr


@pytest.mark.parametrize("name", ["three_sites", "tree", "lost_beside_reachable"])
def test_sampled_objects(start, name):
    assert leaks_in(start(name, options="leaks=1:sample=1").check()) == LOST[name]


def test_a_lost_cycle_is_found(start):
    assert [leak[:2] for leak in leaks_in(start("cycle").check())] == [(56, 1), (40, 1)]


@pytest.mark.parametrize("name", ["tree", "through_a_large_object"])
def test_mte(kernel, name):
    """qemu-user will not do: it has a thread of its own, which the search cannot stop."""
    program = kernel.compile(SOURCE, "-fPIC")
    result = kernel.run(program, name, options="leaks=1:mode=mte:mte_check=sync").check()
    assert leaks_in(result) == LOST.get(name, [])


@pytest.mark.parametrize("name", ["tree", "ignored", "from_the_stack", "from_waiting_threads"])
def test_a_build_by_sticky_cc(start, name):
    assert leaks_in(start(name, cc="sticky-cc").check()) == LOST.get(name, [])


@pytest.mark.parametrize("name", ["three_sites", "ignored", "disabled"])
def test_it_is_off_by_default(start, name):
    start(name, options="").assert_clean()


def test_a_report_names_the_line(start):
    first_frames = re.findall(r"#0 .*", start("three_sites", options="leaks=1:symbolize=1").stderr)
    assert re.search(r" in lose_many at .*leaks\.c:\d+", first_frames[1]), first_frames


def test_a_report_as_json(start, tmp_path):
    start("tree", options=f"leaks=1:report_dir={tmp_path}").check()
    reports = [json.loads(file.read_text()) for file in tmp_path.glob("*.json")]
    assert all(report["kind"] == "memory-leak" and report["allocated_at"] for report in reports)
    assert sorted((report["leak"] for report in reports), key=lambda leak: leak["bytes"]) == [
        {"bytes": 64, "objects": 1, "indirect": False},
        {"bytes": 2000, "objects": 4, "indirect": True},
    ]


def test_the_exit_status_is_the_programs_unless_exit_code_is_set(start):
    assert start("ends_with_status_5").status == 5
    assert start("ends_with_status_5", options="leaks=1:exit_code=23").status == 23
    assert start("from_a_global", options="leaks=1:exit_code=23").status == 0


def test_buffered_output_is_not_lost(start):
    result = start("prints_and_leaks", options="leaks=1:exit_code=23")
    assert (result.status, result.stdout) == (23, "no newline"), result


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("leak:lose_few\n", TREE),
        ("leak:lose_a_tree", FEW),
        ("leak:se_fe\n", TREE),
        ("leak:^lose*tree$\n", FEW),
        ("leak:^se_few\nleak:lose_fe$\n", FEW + TREE),
        ("leak:do_two_functions\n", []),
        ("leak:/leaks$\n", []),
        ("leak:leaks.c\n", []),
        ("# leak:lose_a_tree\r\n\r\n  leak:lose_few  \r\n", TREE),
        ("\ufeffleak:lose_few\n", TREE),
        ("", FEW + TREE),
    ],
    ids=ascii,
)
def test_a_file_of_suppressions(start, tmp_path, text, left):
    (tmp_path / "known.supp").write_bytes(text.encode())
    settings = "print_suppressions=0:suppressions=known.supp:verbosity=0"
    result = start("two_functions", options="leaks=1:exit_code=23", LSAN_OPTIONS=settings)
    assert leaks_in(result) == left
    assert result.status == (23 if left else 0)


def test_a_missing_file_of_suppressions_is_named(start):
    result = start("one_object", LSAN_OPTIONS="suppressions=absent.supp")
    assert any("absent.supp" in message for message in result.messages), result


def test_the_programs_own_suppressions_add_to_the_file(start, tmp_path):
    assert leaks_in(start("two_functions", "-DDEFAULT_SUPPRESSIONS")) == TREE
    (tmp_path / "more.supp").write_text("leak:lose_a_tree\n")
    settings = f"suppressions={tmp_path / 'more.supp'}"
    start("two_functions", "-DDEFAULT_SUPPRESSIONS", LSAN_OPTIONS=settings).assert_clean()


def test_without_all_roots_it_says_so_and_reports_none(start):
    (message,) = start("without_proc", options="leaks=1:exit_code=23").check().messages
    assert message.startswith("warning: ") and "roots" in message


@pytest.mark.parametrize("name", PROGRAMS)
def test_real_programs_lose_nothing(native, name):
    native.run(*PROGRAMS[name], options="leaks=1", env={"PYTHONMALLOC": "malloc"}).assert_clean()
