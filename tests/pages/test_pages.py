"""Towards the kernel the heap behaves as glibc's does, and it keeps its promises while doing so."""

import signal

import pytest

from pages.suite import BUSY, CORRECT_PROGRAMS, HERE, KERNEL_STATE, PROMISES, assert_done, start

SETTINGS = {"glibc": None, "default": "", "strict": "hardening=strict", "alias": "mode=alias"}
# What shared memory in sixteen views cannot give; docs/alias.md has the limits of that mode.
NOT_IN_ALIAS = (
    "wiped_at_fork",
    "hooks_",
    "kept_",
    "late_",
    "address_limit",
    "locked_with",
    "filter_",
    "smaller_after",
    "much_smaller_after",
    "larger_after",
    "trim_keeps",
    "refused_",
)


def matrix(cases, *settings):
    return [
        (case, setting)
        for case in cases
        for setting in settings
        if not (setting == "alias" and case.name.startswith(NOT_IN_ALIAS))
        if setting == "strict" or not case.name.startswith("strict")
    ]


ATTACHED = [case for case in KERNEL_STATE if not case.name.startswith("realloc")]


@pytest.mark.parametrize(("case", "setting"), matrix(KERNEL_STATE, *SETTINGS), ids=str)
def test_kernel_state_ends_with_its_block(native, case, setting):
    assert_done(start(native, case, SETTINGS[setting]))


@pytest.mark.parametrize("case", ATTACHED, ids=str)
@pytest.mark.parametrize("when", ["first", "child", "busy"])
def test_kernel_state_ends_at_any_time(native, case, when):
    assert_done(start(native, case, "", when))


@pytest.mark.parametrize(("case", "setting"), matrix(CORRECT_PROGRAMS, *SETTINGS), ids=str)
def test_correct_program(native, case, setting):
    is_limited = case.source.stem == "limits" and setting == "strict"
    warnings = ["address space has run out"] if is_limited else []
    warnings += ["keep its memory"] * (setting == "strict")
    assert_done(start(native, case, SETTINGS[setting]), *warnings)


@pytest.mark.parametrize(("options", "size"), [("sample=1", 100), ("sweep=1", 1 << 20)])
def test_protection_that_was_asked_for_outlasts_mallopt(native, options, size):
    result = native.run(native.compile(HERE / "stale_in_kept_memory.c"), size, options=options)
    result.assert_report("use-after-free", by=signal.SIGSEGV)


def test_strict_says_what_mallopt_takes_from_it(native):
    program = native.compile(HERE / "stale_in_kept_memory.c")
    (message,) = native.run(program, 1 << 20, options="hardening=strict").messages
    assert "no quarantine for large objects" in message


@pytest.mark.parametrize("options", [*SETTINGS.values(), "mode=off"], ids=[*SETTINGS, "off"])
def test_a_linked_wrapper_sees_the_programs_calls_alone(native, options):
    wrappers = native.compile(HERE / "wrapper.c", "-DLIBRARY", "-shared", "-fPIC")
    program = native.compile(HERE / "wrapper.c", wrappers)
    native.run(program, options=options, preload=options is not None).assert_clean()


@pytest.mark.parametrize(
    ("case", "setting"), matrix(PROMISES, "default", "strict", "alias"), ids=str
)
def test_promise(native, case, setting):
    assert_done(start(native, case, f"sample=0:{SETTINGS[setting]}"))


@pytest.mark.parametrize("case", BUSY, ids=str)
def test_busy_size(native, case):
    hardening = "strict" if case.name.startswith("strict") else "default"
    result = start(native, case, f"sample=0:hardening={hardening}")
    if case.name.startswith("mistake"):
        result.assert_report("double-free" if "second_free" in case.name else "use-after-free")
    else:
        assert_done(result)
