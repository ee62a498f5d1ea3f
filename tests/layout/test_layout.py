"""The heap is hard to predict, in every mode."""

from pathlib import Path

import pytest

from compat.suite import cases_in

SOURCE = Path(__file__).with_name("layout.cpp")
CASES = [case.name for case in cases_in(SOURCE)]
STRICT = [name for name in CASES if name.startswith("strict")]
HUGE = "a_huge_heap_leaves_mappings_to_the_program"


def ask(target, name, options, seed=1):
    program = target.compile(SOURCE, "-w")
    return target.run(program, name, options=f"sample=0:{options}", env={"SEED": seed})


@pytest.mark.parametrize("mode", ["redzone", "alias", "mte"])
@pytest.mark.parametrize(
    ("name", "hardening"),
    [(name, "default") for name in CASES if name not in {*STRICT, HUGE}]
    + [(name, "strict") for name in CASES if name != HUGE],
)
def test_property(request, mode, name, hardening):
    target = request.getfixturevalue("arm64" if mode == "mte" else "native")
    ask(target, name, f"mode={mode}:hardening={hardening}").assert_clean()


@pytest.mark.parametrize("name", STRICT)
def test_the_default_lacks_what_strict_adds(native, name):
    assert ask(native, name, "").status == 1


def test_a_huge_heap(native):
    ask(native, HUGE, "").assert_clean()
