"""-fsticky=bounds and -fsticky=tags, in running programs."""

import re
from fractions import Fraction
from pathlib import Path

import pytest

from compiled.cross import build
from misuse.score import score
from support import run

HERE = Path(__file__).parent
TOUCH = HERE / "touch.c"
SIZE = 40
PLACES = {
    "heap": "heap",
    "fixed": "stack-buffer",
    "variable": "stack-buffer",
    "alloca": "stack-buffer",
    "zeroed": "global",
    "filled": "global",
}
WAYS = ["read1", "write1", "read4", "write8", "volatile_read4", "volatile_write4", "atomic8"]
WAYS += ["vector32", "copy24", "memset8", "fields24", "loop32"]
BUILDS = [
    "-O0",
    "-O2",
    "-O3 -fsticky=stack,tags",
    "-O2 -flto=thin -fuse-ld=lld",
    "-O2 -flto -fuse-ld=lld",
]


def touch(native, flags, *arguments, options=""):
    program = native.compile(TOUCH, *flags.split(), cc="sticky-cc")
    return native.run(program, *arguments, options=f"sample=0:{options}", preload=False)


@pytest.mark.parametrize("flags", BUILDS)
@pytest.mark.parametrize("how", WAYS)
def test_access_is_checked_to_the_byte(native, flags, how):
    last = SIZE - int(re.search(r"\d+", how)[0])
    step = 8 if how in ("atomic8", "fields24") else 1
    for place in ("heap", "fixed", "zeroed") if how != "write1" else PLACES:
        touch(native, flags, place, how, 0).assert_clean()
        touch(native, flags, place, how, last).assert_clean()
        touch(native, flags, place, how, last + step).assert_report(f"{PLACES[place]}-overflow")
        if how != "fields24":
            touch(native, flags, place, how, -step).assert_report(f"{PLACES[place]}-underflow")
    touch(native, flags, "freed", how, 8).assert_report("use-after-free")


def test_copies_are_checked_without_the_libc_checks(native):
    result = touch(native, "-O2", "heap", "memset8", 33, options="libc_checks=0")
    result.assert_report("heap-overflow")


@pytest.mark.parametrize("place", ["fixed", "variable", "zeroed"])
def test_report_names_the_variable_without_debug_information(native, place):
    lines = TOUCH.read_text().splitlines()
    line = next(i for i, text in enumerate(lines, 1) if f"char {place}[" in text)
    result = touch(native, "-O2 -g0", place, "write1", SIZE)
    result.assert_report(r".*-overflow", f"'{place}'", rf"touch\.c:{line}\b")


def test_tags_find_use_after_reuse(native):
    result = touch(native, "-O2 -fsticky=tags", "reused", "read1", 0)
    result.assert_report("use-after-free")


def loops(native, features, *arguments):
    program = native.compile(HERE / "loops.c", "-O2", f"-fsticky={features}", cc="sticky-cc")
    return native.run(program, *arguments, options="sample=0", preload=False)


@pytest.mark.parametrize(
    ("place", "kind"), [("heap", "heap"), ("stack", "stack-buffer"), ("global", "global")]
)
def test_loop_that_has_measured_its_object_is_checked_to_the_byte(native, place, kind):
    loops(native, "stack,tags", f"gather_{place}", 1000).assert_clean()
    loops(native, "stack,tags", f"gather_{place}", 1001).assert_report(f"{kind}-overflow")
    loops(native, "stack,tags", f"gather_{place}", -1).assert_report(f"{kind}-underflow")


@pytest.mark.parametrize("features", ["bounds", "tags"])
@pytest.mark.parametrize(
    ("case", "harmless", "fatal", "kind"),
    [
        ("free_in_round", 2, 1, "use-after-free"),
        ("around_a_call", 0, 1, "use-after-free"),
        ("two_values", 0, -1, "heap-underflow"),
        ("two_values", 123, 124, "heap-overflow"),
    ],
)
def test_checks_that_are_left_out_miss_nothing(native, features, case, harmless, fatal, kind):
    loops(native, features, case, harmless).assert_clean()
    loops(native, features, case, fatal).assert_report(kind)


@pytest.mark.parametrize(
    ("flags", "mode"), [("-O2 -fsticky=tags", "redzone"), ("-O2", "off"), ("-O2", "targeted")]
)
def test_other_mode_says_once_that_checks_are_idle(native, flags, mode):
    result = touch(native, flags, "heap", "write8", 32, options=f"mode={mode}").check()
    assert len(result.messages) == 1
    assert re.search(f"idle.*mode={mode}", result.messages[0])


@pytest.mark.parametrize("preload", [True, False])
def test_library_loaded_late(native, preload):
    source = HERE / "module.c"
    module = native.compile(source, "-shared", "-fPIC", "-fsticky=stack,tags", cc="sticky-cc")
    host = native.compile(source, "-DHOST")
    result = native.run(host, module, 9, preload=preload).check()
    assert ["idle" in line for line in result.messages] == [True]
    native.run(host, module, 10, preload=preload).assert_report("global-overflow", "counts")


def test_bounds_on_a_cpu_without_avx(native):
    program = native.compile(TOUCH, "-O2", cc="sticky-cc")
    emulated = ("qemu-x86_64", "-cpu", "Nehalem", program)
    run(*emulated, "heap", "write8", 32).check()
    assert "use-after-free" in run(*emulated, "freed", "write8", 32).stderr


def test_bounds_on_arm64_without_mte(native, arm64):
    plain = arm64.on(cpu="cortex-a72")
    program = build(native, arm64, TOUCH, "-O2", "-fsticky=stack,bounds")
    for place, kind in PLACES.items():
        plain.run(program, place, "vector32", 8).assert_clean()
        plain.run(program, place, "vector32", 9).assert_report(f"{kind}-overflow")


@pytest.mark.parametrize(
    ("features", "options", "group", "least"),
    [
        ("stack,bounds", "", "heap", Fraction(190, 246)),
        ("stack,bounds", "", "stack", Fraction(185, 192)),
        ("tags", "", "heap", Fraction(205, 246)),
        ("tags", "neighbours=2:allocator_mismatch=1", "heap", Fraction(230, 246)),
    ],
)
def test_misuse_figures(native, features, options, group, least):
    cc = f"{native.bin / 'sticky-cc'} -O2 -fsticky={features}"
    result = score(cc=cc, env={"STICKYMALLOC_OPTIONS": options}, group=group)
    assert not result.false_alarms
    assert not result.broken
    assert result.stopped >= least * result.total


@pytest.mark.parametrize("features", ["bounds", "tags"])
def test_host_can_ready_the_heap_for_a_late_library(native, features):
    source = HERE / "module.c"
    flags = ["-shared", "-fPIC", f"-fsticky={features}", "-DFIRST=2"]
    module = native.compile(source, *flags, cc="sticky-cc")
    host = native.compile(source, "-DHOST")
    assert f"compiled={features}" in native.run(host, module, 9).check().messages[0]
    options = f"compiled={features}:sample=0"
    native.run(host, module, 9, options=options).assert_clean()
    native.run(host, module, 10, options=options).assert_report("heap-overflow", "write of 1 byte")


@pytest.mark.parametrize("flags", ["-O0", "-O2"])
def test_asan_attributes_exempt_code(native, flags):
    program = native.compile(HERE / "exempt.cpp", flags, cc="sticky-cc")
    for case in ("declared", "older", "several", "template", "lambda", "global"):
        native.run(program, case, options="sample=0").assert_clean()
    native.run(program, "other_tool").assert_report("heap-overflow")


@pytest.mark.parametrize("flags", ["-O0", "-O2"])
def test_bytes_that_a_mask_drops_are_not_read(native, flags):
    touch(native, flags, "short", "masked3", 36).assert_clean()
    touch(native, flags, "short", "read4", 36).assert_report("heap-overflow")
    touch(native, flags, "short", "masked3", 40).assert_report("heap-overflow")


def test_copy_to_a_place_before_its_pointer(native):
    touch(native, "-O2", "heap", "memset_before", 8).assert_clean()
    touch(native, "-O2", "heap", "memset_before", 7).assert_report("heap-underflow")
