"""Relocated and promoted stack objects, and globals between guard pages."""

import mmap
from pathlib import Path

import pytest

from compiled.cross import build
from support import run
from support.paths import make_once

HERE = Path(__file__).parent
FLOW = HERE / "stack_flow.cpp"
FRAMES = HERE / "frames.c"
PROTECTED = "-fsticky=stack -fstack-protector-strong"
RESTING = "-O2 -fsticky=lifetime -DRESTING"
NAMED = HERE / "named.cpp"
FLOWS = ["throw", "longjmp", "deep", "signals", "threads", "contexts", "shapes"]
RULES = """stickymalloc-policy 1
stack file=compiled/named.cpp variable=buffer placement={0}
stack file=named.cpp variable=array
global file=named.cpp variable=table placement={0}
"""


@pytest.mark.parametrize("flags", ["-O0", "-O2 -fsticky=stack", "-O2 -fsticky=stack,tags", RESTING])
@pytest.mark.parametrize("case", FLOWS)
def test_control_flow(native, flags, case):
    program = native.compile(FLOW, *flags.split(), cc="sticky-cc")
    native.run(program, case, preload=False).assert_clean()


@pytest.mark.parametrize("cpu", ["max,sve=off", "cortex-a72"])
@pytest.mark.parametrize("case", FLOWS)
def test_control_flow_on_arm64(native, arm64, cpu, case):
    program = build(native, arm64, FLOW, "-O2")
    arm64.on(cpu=cpu).run(program, case, options="mte_check=sync", preload=False).assert_clean()


@pytest.mark.parametrize("flags", ["-O0", RESTING])
def test_running_out_is_reported(native, flags):
    program = native.compile(FLOW, *flags.split(), cc="sticky-cc")
    native.run(program, "endless").assert_report("stack-exhausted")


def test_little_address_space_is_needed(native):
    program = native.compile(FLOW, "-O0", cc="sticky-cc")
    run("sh", "-c", 'ulimit -v 300000 && exec "$0" contexts', program).assert_clean()


@pytest.mark.parametrize("place", ["fixed", "variable"])
def test_mte_stops_an_overflow_into_each_neighbour(native, arm64, place):
    program = build(native, arm64, HERE / "touch.c", "-O2")

    def write_at(offset):
        return arm64.run(program, place, "write1", offset, options="mte_check=sync", preload=False)

    write_at(39).assert_clean()
    for slot in range(1, 16):
        write_at(64 * slot).assert_report("stack-buffer-overflow", place)
        write_at(-64 * slot).assert_report("stack-buffer-(under|over)flow")


def promoted(native, target, session_dir, flags, placement="overflow"):
    policy = session_dir / f"named-{placement}" / "policy"
    make_once(policy.parent, lambda _: policy.write_text(RULES.format(placement)))
    flags = [*flags.split(), f"-fsticky-policy={policy}"]
    return build(native, target, NAMED, *flags)


@pytest.mark.parametrize("flags", ["-O0 -fsticky=none", "-O2 -g0 -fsticky=none", "-O2"])
@pytest.mark.parametrize("way_out", ["return", "throw", "longjmp", "pthread_exit", "array"])
def test_promoted_object_is_released(native, session_dir, flags, way_out):
    native.run(promoted(native, native, session_dir, flags), way_out).assert_clean()


@pytest.mark.parametrize(("placement", "offset"), [("overflow", 48), ("underflow", -1)])
@pytest.mark.parametrize("machine", ["native", "arm64"])
def test_named_objects_touch_guard_pages(request, native, machine, session_dir, placement, offset):
    target = request.getfixturevalue(machine)
    program = promoted(native, target, session_dir, "-O2 -g0 -fsticky=none", placement)
    for place, kind, name in (("stack", "stack-buffer", "buffer"), ("global", "global", "table")):
        target.run(program, place, 47).assert_clean()
        target.run(program, place, offset).assert_report(f"{kind}-{placement}", name, "named.cpp")


def frames(native, flags, *arguments, options=None):
    program = native.compile(FRAMES, *flags.split(), cc="sticky-cc")
    return native.run(program, *arguments, options=options)


@pytest.mark.parametrize("flags", ["-O2", "-O2 -fsticky=lifetime", f"-O2 {PROTECTED}"])
@pytest.mark.parametrize("case", ["fixed", "variable", "turns"])
def test_overflow_by_unchecked_code_is_found_when_the_object_ends(native, flags, case):
    frames(native, flags, case, 12).assert_clean()
    frames(native, flags, case, 13).assert_report(
        "stack-buffer-overflow", "0 bytes past the end of the stack object 'name'"
    )


def test_stack_protector_holds_in_every_mode_and_on_arm64(native, arm64):
    off = frames(native, f"-O2 {PROTECTED}", "fixed", 13, options="mode=off")
    off.assert_report("stack-buffer-overflow")
    program = build(native, arm64, FRAMES, "-O2", *PROTECTED.split())
    for machine in (arm64, arm64.on(cpu="cortex-a72")):
        machine.run(program, "turns", 12).assert_clean()
        machine.run(program, "turns", 13).assert_report("stack-buffer-overflow")


def test_objects_that_take_turns_in_a_slot_have_their_own_bounds(native):
    frames(native, "-O2", "checked_turns", 12).assert_clean()
    frames(native, "-O2", "checked_turns", 13).assert_report(
        "stack-buffer-overflow", "write of 1 byte.*'name' of 600 bytes"
    )


@pytest.mark.parametrize("flags", ["-O2", "-O2 -fsticky=lifetime"])
@pytest.mark.parametrize(("case", "depth"), [("paths", 1500), ("words", 20000)])
def test_buffers_in_separate_scopes_do_not_add_up(native, flags, case, depth):
    frames(native, flags, case, depth).assert_clean()


def has_guard_markers():
    try:
        mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE).madvise(102)  # MADV_GUARD_INSTALL
    except OSError:
        return False
    return True


def test_threads_share_the_mappings_for_their_slots(native):
    def mappings(threads):
        return frames(native, "-O2", "threads", threads).check().stdout.splitlines()

    def stretches(threads):
        """Guard pages part a mapping, but leave no gap."""
        edges = [line.split()[0].split("-") for line in mappings(threads)]
        return len({start for start, _ in edges} - {end for _, end in edges})

    assert stretches(400) - stretches(1) < 100
    if has_guard_markers():  # then a further thread adds only its own stack and that one's guard
        assert len(mappings(1000)) - len(mappings(600)) < 400 * 3


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O0 -fsticky=lifetime"])
@pytest.mark.parametrize("case", ["fixed", "variable"])
def test_debugger_finds_moved_objects(native, flags, case):
    program = native.compile(FRAMES, *flags.split(), cc="sticky-cc")
    steps = ["tbreak scribble", f"run {case} 12", "finish", "output name[11]"]
    words = [word for step in steps for word in ("-ex", step)]
    assert run("gdb", "-nx", "-batch", *words, program).stdout.endswith("120 'x'")
