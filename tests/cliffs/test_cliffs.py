"""Ordinary patterns cost what they use, in memory, faults and address space."""

from pathlib import Path

import pytest

from compat.suite import cases_in

CASES = cases_in(Path(__file__).with_name("cliffs.c"))
LIMITED = [case for case in CASES if case.name.startswith("limited")]
# docs/alias.md says why.
NOT_IN_ALIAS = {"barely_used_blocks_take_no_memory", *(case.name for case in LIMITED)}


def options_for(case, mode):
    return f"mode={mode}:sample=0:huge_pages={int(case.name != 'without_huge_pages')}"


@pytest.mark.parametrize("case", CASES, ids=str)
def test_cost(native, case):
    case.assert_passes(native, options_for(case, "redzone"))


@pytest.mark.parametrize("case", [c for c in CASES if c.name not in NOT_IN_ALIAS], ids=str)
def test_cost_in_alias(native, case):
    case.assert_passes(native, options_for(case, "alias"))


def test_strict_reuses_addresses_under_a_limit_and_says_so_once(native):
    [message] = LIMITED[0].start(native, "hardening=strict").check().messages
    assert "address space has run out" in message
