"""Guard pages, sampling, domains and site matching."""

import json
import mmap
import re
import shutil
import signal
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def write_policy(folder, *rules):
    (folder / "p").write_text("\n".join(["stickymalloc-policy 1", *rules]))
    return f"sample=0:policy={folder}/p"


POOL_CASES = [
    ("shapes", "sample=0"),
    ("shapes", "mode=targeted"),
    ("statistics", "sample=0"),
    ("quarantine", "sample=0"),
    ("own_pages", "sample=1"),
    ("threads_and_forks", "sample=1"),
]


@pytest.mark.parametrize(("case", "options"), POOL_CASES)
def test_pool(native, case, options):
    native.run(native.compile(HERE / "pool.c", link=True), case, options=options).assert_clean()


def has_guard_markers():
    with mmap.mmap(-1, 4096, mmap.MAP_PRIVATE) as page:
        try:
            page.madvise(102)
        except OSError:
            return False
    return True


def assert_guarded_or_warned(result):
    assert ["weaker" in line for line in result.check().messages] == [True] * (result.stdout != "1")


@pytest.mark.parametrize("mode", ["redzone", "alias"])
@pytest.mark.parametrize("words", [[], ["no-markers"]], ids=["as it is", "no markers"])
def test_guard_pages_last_or_their_end_is_said_once(native, mode, words):
    program = native.compile(HERE / "pool.c", link=True)
    result = native.run(program, "full", *words, options=f"sample=0:mode={mode}:isolated_tags=4")
    assert_guarded_or_warned(result)
    assert result.stdout == str(int(has_guard_markers() and not words))


def test_growth_stays_linear_and_says_what_that_costs(native):
    assert_guarded_or_warned(native.run(native.compile(HERE / "pool.c", link=True), "growth"))


def test_pool_with_mte(arm64):
    program = arm64.compile(HERE / "pool.c", link=True)
    options = "sample=0:isolated_tags=4"
    arm64.run(program, "quarantine", options=f"{options}:mte_check=sync").assert_clean()
    # In sync, a real kernel refuses a probe with the wrong tag, as it does one of a guard page.
    assert_guarded_or_warned(arm64.run(program, "full", options=f"{options}:mte_check=async"))


def test_racing_double_frees_are_reported_and_do_no_harm(native):
    program = native.compile(HERE / "pool.c", link=True)
    result = native.run(program, "racing_frees", options="on_error=log").check()
    assert "stickymalloc: double-free" in result.stderr


@pytest.mark.parametrize(
    ("bug", "kind", "by"),
    [
        ("overflow-read", "heap-overflow", signal.SIGSEGV),
        ("padding-write", "heap-overflow", signal.SIGABRT),
        ("underflow-write", "heap-underflow", signal.SIGABRT),
        ("use-after-free", "use-after-free", signal.SIGSEGV),
        ("double-free", "double-free", signal.SIGABRT),
    ],
)
def test_a_sample_is_protected_and_has_its_stacks(native, tmp_path, bug, kind, by):
    program = native.compile(HERE / "bugs.c")
    result = native.run(program, bug, "direct", options=f"sample=1:report_dir={tmp_path}")
    result.assert_report(kind, by=by)
    report = json.loads(next(tmp_path.glob("*.json")).read_text())
    assert report["allocated_at"][0]["module"] == str(program)
    assert bool(report.get("freed_at")) == ("free" in kind)


@pytest.mark.parametrize(
    ("side", "stopped"), [("mixed", "overflow"), ("rear", "overflow"), ("front", "underflow")]
)
def test_a_sample_lies_against_the_chosen_side(native, side, stopped):
    program, options = native.compile(HERE / "bugs.c"), f"sample=1:sample_side={side}"
    for bug in ("overflow", "underflow"):
        result = native.run(program, f"{bug}-read", "direct", options=options)
        result.assert_report(f"heap-{bug}") if bug == stopped else result.assert_clean()


def test_objects_that_went_unguarded_are_counted_once(native):
    program = native.compile(HERE / "pool.c", link=True)
    limited = ["sh", "-c", 'ulimit -v 1000000; exec "$@"', "sh"]
    (said,) = native.run(*limited, program, "long_lived", options="sample=1").check().messages
    assert 90000 < int(re.search(r"(\d+) objects went unguarded", said)[1]) < 100000


def test_a_sample_keeps_the_exactness_of_mte(arm64):
    program = arm64.compile(HERE / "bugs.c")
    result = arm64.run(program, "underflow-read", "direct", options="sample=1:mte_check=sync")
    result.assert_report("heap-underflow", by=signal.SIGSEGV)


MATCHES = {
    "nothing": (["symbol=absent", "module=other symbol=wrap"], ""),
    "wrapper": (["symbol=wrap"], "first second third regrown"),
    "caller": (["symbol=wrap from symbol=second"], "second"),
    "two callers": (["module=sites symbol=wrap from symbol=first from symbol=main"], "first"),
    "wrong caller": (["symbol=wrap from symbol=first from symbol=second"], ""),
    "depth": (["symbol=third depth=1"], "third"),
    "no depth": (["symbol=third"], ""),
    "size": (["symbol=wrap size=33.."], "third"),
    "many sizes": ([f"symbol=wrap size={n}" for n in (1, 2, 3, 4, 64)], "third"),
    "order": (["symbol=wrap size=..32 backend=domain", "symbol=wrap"], "third"),
    "new": (["symbol=shapes::Grid::Grid"], "grid"),
    "mangled": (["symbol=_ZN6shapes4GridC2Em"], "grid"),
    "class": (["symbol=shapes::Grid"], ""),
    "realloc": (["symbol=grow"], "grown"),
}


@pytest.mark.parametrize("flags", ["-O0", "-O2"])
@pytest.mark.parametrize("case", MATCHES)
def test_rules_name_just_their_sites(native, tmp_path, case, flags):
    rules, expected = MATCHES[case]
    program = native.compile(HERE / "sites.cpp", flags, "-fno-optimize-sibling-calls")
    result = native.run(program, options=write_policy(tmp_path, *(f"heap {r}" for r in rules)))
    result.assert_clean()
    assert [line.strip() for line in result.stdout.splitlines()] == [expected] * 2


def test_one_rule_among_thousands_of_like_names_matches(native, tmp_path):
    rules = [f"heap symbol=shapes::Grid::other{number}" for number in range(4095)]
    options = write_policy(tmp_path, *rules, "heap symbol=shapes::Grid::Grid")
    result = native.run(native.compile(HERE / "sites.cpp"), options=options).assert_clean()
    assert result.stdout.split() == ["grid"] * 2


@pytest.mark.parametrize("mode", ["targeted", "alias"])
def test_rules_work_in_other_modes(native, tmp_path, mode):
    options = write_policy(tmp_path, "heap symbol=wrap from symbol=second", "heap symbol=grow")
    result = native.run(native.compile(HERE / "sites.cpp"), options=f"{options}:mode={mode}")
    assert result.check().stdout.split() == ["second", "grown"] * 2


@pytest.mark.parametrize("named", ["make_other", "make_block"])
def test_a_library_does_not_inherit_the_verdicts_of_an_unloaded_one(native, tmp_path, named):
    libraries = [
        shutil.copy(native.compile(HERE / "library.c", "-shared", "-fPIC", f"-DMAKE={name}"), to)
        for name, to in (("make_other", tmp_path / "a.so"), ("make_block", tmp_path / "b.so"))
    ]
    options = write_policy(tmp_path, f"heap symbol={named}")
    result = native.run(native.compile(HERE / "sites.cpp"), *libraries, options=options)
    assert result.check().stdout.split() == [named]


@pytest.mark.parametrize(
    ("tag", "bug", "kind", "tags"),
    [
        ("shared", "overflow-read", "heap-overflow", {12, 13, 14, 15}),
        ("shared", "use-after-free", "use-after-free", {12, 13, 14, 15}),
        ("own", "double-free", "double-free", {15}),
    ],
)
def test_a_domain_has_the_top_tags_under_mte(arm64, tmp_path, tag, bug, kind, tags):
    options = write_policy(tmp_path, f"heap symbol=make_victim backend=domain tag={tag}")
    options += f":mte_check=sync:report_dir={tmp_path}"
    arm64.run(arm64.compile(HERE / "bugs.c"), bug, "direct", options=options).assert_report(kind)
    victim = json.loads(next(tmp_path.glob("*.json")).read_text())["object"]
    assert victim["isolated"]
    assert int(victim["start"], 16) >> 56 in tags


@pytest.mark.parametrize("checks", ["bounds", "tags"])
@pytest.mark.parametrize(
    ("bug", "kind"), [("padding-read", "heap-overflow"), ("underflow-read", "heap-underflow")]
)
def test_compiled_checks_know_the_bounds_of_a_sample(native, checks, bug, kind):
    program = native.compile(HERE / "bugs.c", f"-fsticky={checks}", cc="sticky-cc")
    native.run(program, bug, "direct", options="sample=1").assert_report(kind)
