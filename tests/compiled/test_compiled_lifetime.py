"""-fsticky=lifetime and -fsticky=temporal: objects that are used after their end."""

from pathlib import Path

import pytest

from compiled.cross import build

HERE = Path(__file__).parent
LIFETIME = HERE / "lifetime.cpp"
KINDS = dict.fromkeys(
    ["block", "direct", "sibling", "rounds", "temporary", "inner_scalar"], "scope"
)
KINDS |= dict.fromkeys(["counter", "parameter"], "return")
KINDS |= dict.fromkeys(
    ["plain", "other_calls", "libc", "large", "alloca", "thread", "capture"], "return"
)


@pytest.mark.parametrize("flags", ["-O0 -fsticky=lifetime", "-O2 -fsticky=stack,tags,lifetime"])
@pytest.mark.parametrize("case", KINDS)
def test_ended_object(native, flags, case):
    program = native.compile(LIFETIME, *flags.split(), cc="sticky-cc")
    native.run(program, case, "early").assert_clean()
    native.run(program, case, "late").assert_report(f"stack-use-after-{KINDS[case]}")


def test_program_can_measure_its_stack(native):
    program = native.compile(LIFETIME, "-O2", "-fsticky=stack,tags,lifetime", cc="sticky-cc")
    native.run(program, "depth", "early").assert_clean()


def test_report_names_the_ended_object(native):
    program = native.compile(LIFETIME, "-O0", "-fsticky=lifetime", cc="sticky-cc")
    native.run(program, "other_calls", "late").assert_report(
        "stack-use-after-return", "3 bytes inside the ended stack object 'held' of 40 bytes"
    )


@pytest.mark.parametrize("cpu", ["max,sve=off", "cortex-a72"])
def test_ended_object_on_arm64(native, arm64, cpu):
    program = build(native, arm64, LIFETIME, "-O2", "-fsticky=lifetime")
    for case in ("block", "plain"):
        arm64.on(cpu=cpu).run(program, case, "early").check()
        late = arm64.on(cpu=cpu).run(program, case, "late")
        assert f"stack-use-after-{KINDS[case]}" in late.stderr


def temporal(native, source, *arguments):
    program = native.compile(HERE / source, "-O2", "-fsticky=temporal", cc="sticky-cc")
    return native.run(program, *arguments, options="sample=0", preload=False)


@pytest.mark.parametrize(
    "how", ["read1", "write8", "volatile_write4", "atomic8", "copy24", "memset8", "loop32"]
)
def test_temporal_finds_stale_pointers(native, how):
    for place in ("heap", "fixed", "zeroed"):
        temporal(native, "touch.c", place, how, 0).assert_clean()
    for place in ("freed", "reused"):
        temporal(native, "touch.c", place, how, 0).assert_report("use-after-free")


@pytest.mark.parametrize(("case", "harmless"), [("free_in_round", 2), ("around_a_call", 0)])
def test_temporal_checks_again_after_a_free(native, case, harmless):
    temporal(native, "loops.c", case, harmless).assert_clean()
    temporal(native, "loops.c", case, 1).assert_report("use-after-free")
