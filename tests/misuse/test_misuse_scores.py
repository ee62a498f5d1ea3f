"""How many of the 246 mistakes each mode stops in programs that were not recompiled."""

import pytest

from misuse.score import DEFAULT_CC, SIZES, score


def scored(target, options, **arguments):
    # A sampled object would only add to the score, and by chance.
    env = {"STICKYMALLOC_OPTIONS": f"sample=0:{options}"}
    result = score(target.library, env=env, **arguments)
    assert result.total == 246
    assert (result.false_alarms, result.broken) == (0, 0), str(result)
    return result


def test_default_mode_and_alias(native):
    default = scored(native, "")
    assert default.stopped >= 172, default.table()
    assert default.at_once >= 134, default.table()

    alias = scored(native, "mode=alias")
    assert alias.stopped >= default.stopped, alias.table()
    reused = [case.outcome for case in alias.results if case.kind == "double-free-reused"]
    assert reused == ["at-once"] * len(SIZES), alias.table()


@pytest.mark.parametrize(("options", "least"), [("", 190), ("neighbours=2", 212)])
def test_mte(arm64, options, least):
    cc = f"aarch64-linux-gnu-{DEFAULT_CC}"
    result = scored(arm64, f"mte_check=sync:{options}", cc=cc, runner=arm64.qemu)
    assert result.stopped >= least, result.table()


@pytest.mark.parametrize("mode", ["off", "targeted"])
def test_unprotected_modes_raise_no_false_alarm(native, mode):
    # What a mistake does to another allocator's heap, a hang included, is not ours to promise.
    env = {"STICKYMALLOC_OPTIONS": f"sample=0:mode={mode}"}
    result = score(native.library, env=env, sizes=[64], timeout=10)
    assert result.false_alarms == 0, str(result)
    assert next(c for c in result.results if c.kind == "overflow-read-1").outcome == "missed"
