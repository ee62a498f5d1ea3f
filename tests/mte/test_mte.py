"""`mode=mte` under qemu, which shows behaviour and says nothing of speed."""

import re
import signal
from pathlib import Path

import pytest

from compat.suite import API_CASES, cases_in

HERE = Path(__file__).parent
SHOW_MODE = HERE.parent / "allocator/show_mode.c"
LARGE_PAGES = str(HERE / "large_pages.c")
SIZES = [16, 48, 1024, 5120, 81920]


def tagged(arm64, *arguments, options="mte_check=sync"):
    return arm64.run(
        arm64.compile(HERE / "tagged.c", "-w"), *arguments, options=f"sample=0:{options}"
    )


def subject(result, size=r"\d+"):
    return rf"object of {size} bytes at {result.stdout.split()[0]}\b"


@pytest.mark.parametrize(
    ("cpu", "mode"), [("max,sve=off", "mte"), ("cortex-a72", "redzone"), ("neoverse-n1", "redzone")]
)
def test_one_library_for_every_cpu(arm64, cpu, mode):
    result = arm64.on(cpu=cpu).run(arm64.compile(SHOW_MODE, link=True)).assert_clean()
    assert result.stdout.split()[1:] == [mode, "ours"]


def test_mte_asked_of_a_cpu_without_it(arm64):
    program = arm64.compile(SHOW_MODE, link=True)
    result = arm64.on(cpu="cortex-a72").run(program, options="mode=mte")
    assert result.status not in (0, -signal.SIGILL) and result.stdout == ""
    assert "MTE" in result.messages[0]


@pytest.mark.parametrize("case", API_CASES, ids=str)
@pytest.mark.parametrize("page_size", [None, 16384, 65536])
def test_cpu_without_mte_at_each_page_size(arm64, case, page_size):
    case.assert_passes(arm64.on(cpu="cortex-a72", page_size=page_size), None)


@pytest.mark.parametrize("case", cases_in(HERE.parent / "compat/api.c"), ids=str)
@pytest.mark.parametrize("page_size", [16384, 65536])
def test_mte_on_larger_pages(arm64, case, page_size):
    case.assert_passes(arm64.on(page_size=page_size), "mode=mte:mte_check=sync", LARGE_PAGES)


@pytest.mark.parametrize("check", ["sync", "async"])
def test_mte_check(arm64, check):
    assert (
        tagged(arm64, "show_checking", options=f"mte_check={check}").check().stdout == check + "\n"
    )


def test_checking_is_on_by_default_and_the_processes_choice_stands(arm64):
    assert "sync" in tagged(arm64, "show_checking", options="").check().stdout
    assert tagged(arm64, "show_checking", "preset-async", options="").check().stdout == "async\n"


@pytest.mark.parametrize(
    ("options", "reach", "page_size"),
    [("", 15, None), ("neighbours=2", 2, None), ("", 15, 16384), ("", 15, 65536)],
)
def test_slots_on_either_side_fault_in_every_class(arm64, options, reach, page_size):
    program = arm64.compile(HERE / "neighbours.c", LARGE_PAGES)
    options = f"sample=0:mte_check=sync:{options}"
    result = arm64.on(page_size=page_size).run(program, reach, options=options, timeout=300)
    assert int(result.assert_clean().stdout) >= 40


@pytest.mark.parametrize("size", SIZES)
def test_tag_stores_of_a_steady_loop(arm64, size):
    def stores(rounds, options):
        result = tagged(arm64, "steady_loop", size, rounds, options=f"stats=1:{options}").check()
        return int(re.search(r"tag_stores=(\d+)", result.stderr)[1])

    # The loop goes round a few dozen slots, which get their tags once.
    granules = size // 16
    assert 0 < stores(500, "") < 100 * granules
    assert stores(500, "neighbours=2") >= 500 * granules


@pytest.mark.parametrize("size", SIZES)
def test_fault_is_traced_to_the_pointers_object(arm64, size):
    for slots, kind in [(1, "heap-overflow"), (5, "heap-overflow"), (-3, "heap-underflow")]:
        result = tagged(arm64, "stray_read", size, slots * size)
        distance = abs(slots) * size - (size if slots > 0 else 0)
        result.assert_report(kind, subject(result, size), f" {distance} bytes ", by=signal.SIGSEGV)


def test_threads_and_children_are_checked(arm64):
    tagged(arm64, "stray_read_in_thread", 64, 64).assert_report("heap-overflow", by=signal.SIGSEGV)
    tagged(arm64, "stray_read_in_child", 64, 64).check()


def test_asynchronous_fault_says_how_to_get_a_precise_one(arm64):
    result = tagged(arm64, "stray_write", 64, 64, options="mte_check=async")
    result.assert_report("tag-mismatch", "mte_check=sync", by=signal.SIGSEGV)


@pytest.mark.parametrize("neighbours", [0, 2, 7])
def test_generations_stop_a_stale_read_at_once(arm64, neighbours):
    for size in SIZES:
        result = tagged(
            arm64, "stale_read", size, options=f"mte_check=sync:neighbours={neighbours}"
        )
        result.assert_report("use-after-free", subject(result), by=signal.SIGSEGV)


@pytest.mark.parametrize("call", ["free", "realloc", "memset"])
def test_calls_verify_the_tag(arm64, call):
    # With asynchronous checks, only a comparison in software can end in SIGABRT.
    for size in SIZES:
        result = tagged(arm64, f"wrong_tag_{call}", size, options="mte_check=async")
        result.assert_report(r"[a-z-]+", f"found by {call}", by=signal.SIGABRT)


@pytest.mark.parametrize("case", ["large_is_untagged", "pages_discarded_inside_a_block"])
def test_untagged_memory(arm64, case):
    tagged(arm64, case).assert_clean()
