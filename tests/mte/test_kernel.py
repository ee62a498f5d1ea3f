"""What only a real kernel shows: what it does to tags, and when it tells of a bad access."""

import signal
from pathlib import Path

import pytest

from compat.suite import cases_in

HERE = Path(__file__).parent
ADVICE, MASKS = HERE / "advice.c", HERE / "masks.c"


def test_the_default_is_mte(kernel):
    program = kernel.compile(HERE.parent / "allocator/show_mode.c", link=True)
    assert kernel.run(program).assert_clean().stdout.split()[1:] == ["mte", "ours"]


@pytest.mark.parametrize("case", cases_in(ADVICE), ids=str)
@pytest.mark.parametrize("options", ["mte_check=sync", "mte_check=async:neighbours=2"])
def test_advice_inside_a_tagged_block(kernel, case, options):
    case.assert_passes(kernel, f"sample=0:{options}")


@pytest.mark.parametrize("case", cases_in(MASKS), ids=str)
def test_sigsegv_blocked_or_ignored(kernel, case):
    if case.name.startswith("stray"):
        case.start(kernel, "sample=0").assert_report("tag-mismatch", by=signal.SIGSEGV)
    else:
        case.assert_passes(kernel, None)
        case.assert_passes(kernel, None, preload=False)
