"""sweep=1 reuses nothing that is still pointed at, and breaks no correct program."""

import re
from pathlib import Path
from subprocess import PIPE, Popen

import pytest

from compat.suite import Case, cases_in
from pages import suite as pages
from support import ROOT, Result, run

HERE = Path(__file__).parent
REUSE = {case.name: case for case in cases_in(HERE / "reuse.c")}
PLACES = [name for name in REUSE if not name.startswith("mistake")]
MISTAKES = [name for name in REUSE if name not in PLACES]
HARMLESS = [case.name for case in cases_in(HERE / "harmless.c")]
# The first needs huge_pages=0. The second counts on freed blocks being reused at once.
NOT_UNDER_THE_SWEEP = ("unnoticed_advice", "real_time_loop_takes_no_faults")
FIELD = [
    case
    for case in cases_in(ROOT / "tests/field/sandbox.c", ROOT / "tests/field/memory.c")
    if case.name not in NOT_UNDER_THE_SWEEP
]
FEWER_ROOTS = r"^warning: sweep=1 .*roots"
REUSES = r"^warning: sweep=1 .*reuses"


def sampling_for(name: str) -> str:
    return "sample=4:sample_side=rear" if "sampled" in name else "sample=0"


def says_only(result: Result, pattern: str) -> bool:
    return len(result.messages) == 1 and bool(re.search(pattern, result.messages[0]))


def counters_of(result: Result) -> dict[str, int]:
    (line,) = result.messages
    return {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", line)}


@pytest.fixture
def harmless(native, tmp_path):
    def start(name: str, options: str | None = "sweep=1", **env: int) -> Result:
        program = native.compile(HERE / "harmless.c")
        preload = options is not None
        return native.run(program, name, options=options, preload=preload, env=env, cwd=tmp_path)

    return start


@pytest.mark.parametrize("name", PLACES)
@pytest.mark.parametrize("setting", ["mode=redzone", "mode=alias", "hardening=strict"])
def test_nothing_is_reused_under_a_pointer(native, name, setting):
    result = REUSE[name].start(native, f"sweep=1:{setting}:{sampling_for(name)}", "-fPIC")
    pages.assert_done(result, *["keep its memory"] * (name == "of_kept_memory"))


@pytest.mark.parametrize("name", PLACES)
def test_without_the_sweep_it_is(native, name):
    result = REUSE[name].start(native, sampling_for(name), "-fPIC")
    assert "was reused under a pointer" in result.stderr, result


@pytest.mark.parametrize("name", ["in_a_small_object", "on_another_stack", "of_isolated_objects"])
@pytest.mark.parametrize("options", ["mode=mte:mte_check=sync:neighbours=2", "mode=redzone"])
def test_arm64(arm64, name, options):
    REUSE[name].assert_passes(arm64, f"sweep=1:sample=0:{options}", "-fPIC")


@pytest.mark.parametrize("name", [name for name in PLACES if "stack" in name])
def test_relocated_stacks_are_roots(native, name):
    REUSE[name].assert_passes(native, "sweep=1:sample=0", "-fPIC", cc="sticky-cc")


@pytest.mark.parametrize("name", MISTAKES)
@pytest.mark.parametrize("size", [40, 9000, 100000, 600000])
@pytest.mark.parametrize("mode", ["redzone", "alias"])
def test_a_long_stale_pointer_is_reported(native, name, size, mode):
    program = native.compile(HERE / "reuse.c", "-rdynamic", "-fPIC")
    result = native.run(program, name, options=f"sweep=1:sample=0:mode={mode}", env={"SIZE": size})
    frees = name in ("mistake_second_free", "mistake_realloc")
    result.assert_report("double-free" if frees else "use-after-free")


def test_the_example_is_taken_over_but_for_the_sweep(native):
    program = native.compile(ROOT / "docs/examples/hijack.c", "-O0")
    for preload in (False, True):
        result = native.run(program, preload=preload, options="sample=0").assert_clean()
        assert result.stdout == "the message chose what was called\n"
    assert not native.run(program, options="sweep=1").assert_report("use-after-free").stdout


@pytest.mark.parametrize("name", HARMLESS)
def test_the_programs_are_correct(harmless, name):
    harmless(name, None, ONLY_WORK=1).check()


WARNED = ("fewer", "limit", "privileges", "descriptors")


@pytest.mark.parametrize("name", [name for name in HARMLESS if not name.startswith(WARNED)])
def test_a_correct_program_runs_while_sweeps_do(harmless, name):
    assert counters_of(harmless(name, "sweep=1:stats=1").check())["sweeps"] > 0


@pytest.mark.parametrize("name", [name for name in HARMLESS if name.startswith("fewer")])
def test_fewer_roots_are_said_once(harmless, name):
    result = harmless(name).check()
    assert says_only(result, FEWER_ROOTS), result


def test_doctor_shows_fewer_roots(native, tmp_path):
    command = [native.compile(HERE / "harmless.c"), "fewer_roots_for_a_while"]
    env = {"LD_PRELOAD": native.library, "STICKYMALLOC_OPTIONS": "sweep=1"}
    with Popen(command, env=env, cwd=tmp_path, stdin=PIPE, stdout=PIPE) as process:
        assert process.stdout.readline()
        result = run(native.bin / "stickymalloc", "doctor", "--json", process.pid)
    assert "fewer roots" in result.stdout, result


@pytest.mark.parametrize("name", ["privileges_are_dropped", "descriptors_run_out"])
def test_mappings_stay_roots_unless_it_says_otherwise(harmless, name):
    result = harmless(name, WARNED=1).check()
    if result.messages:
        assert says_only(result, FEWER_ROOTS), result
    else:
        harmless(name).assert_clean()


def test_under_an_address_limit_it_reuses_and_says_so(harmless):
    result = harmless("limit_with_slots").check()
    assert says_only(result, REUSES), result


def test_unmapped_objects_need_no_reuse_under_a_limit(harmless):
    assert "reused" not in harmless("limit_with_large_objects").assert_clean().stdout


def test_the_counters(harmless):
    counters = counters_of(harmless("bounded_with_stale_pointers", "sweep=1:stats=1").check())
    assert 4 <= counters["sweeps"] <= 128, "what is retained must not set off sweep after sweep"
    assert 1 << 20 <= counters["retained_bytes"] <= 12 << 20
    assert 0 < counters["waiting_bytes"] <= 32 << 20
    assert "sweep_ms" in counters


def assert_runs_under_the_sweep(result: Result, case: Case) -> None:
    is_confined = case.source.stem in ("limits", "habits", "sandbox", "memory")
    pages.assert_done(result, *(["roots", "reuses"] if is_confined else []))


@pytest.mark.parametrize("case", [*pages.KERNEL_STATE, *pages.CORRECT_PROGRAMS, *FIELD], ids=str)
def test_the_page_layer_and_the_field(native, case):
    assert_runs_under_the_sweep(pages.start(native, case, "sweep=1"), case)


@pytest.mark.parametrize("case", [c for c in pages.PROMISES if "races" not in c.name], ids=str)
def test_no_promise_of_strict_gets_shorter(native, case):
    pages.assert_done(pages.start(native, case, "sweep=1:hardening=strict:sample=0"))
