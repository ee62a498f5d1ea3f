"""Every carrier and entry point takes the short path, by the instructions that qemu counts."""

from pathlib import Path

from support import run


def instructions_for_a_pair(emulated, mode, trace):
    """Of malloc and free, and of new[] and delete[], each in its second lap of 1,000."""
    program = emulated.compile(Path(__file__).with_name("pairs.c"))
    env = {"LD_PRELOAD": emulated.library, "STICKYMALLOC_OPTIONS": f"mode={mode}:sample=0"}
    (qemu, *rest), host_env = emulated.command([program], env)
    run(qemu, "-singlestep", "-d", "exec,nochain", "-D", trace, *rest, env=host_env).check()
    with trace.open() as lines:
        laps = [number for number, line in enumerate(lines) if line.endswith(" lap\n")]
    trace.unlink()
    assert len(laps) == 4
    return (laps[1] - laps[0]) / 1000, (laps[3] - laps[2]) / 1000


def test_tags_and_array_new_cost_about_what_plain_malloc_does(emulated, tmp_path):
    plain, _ = instructions_for_a_pair(emulated, "redzone", tmp_path / "trace")
    tagged, array = instructions_for_a_pair(emulated, "mte", tmp_path / "trace")
    print(f"instructions: redzone {plain:.0f}, mte {tagged:.0f}, new[] in mte {array:.0f}")
    assert 50 < plain < 300 and tagged < 1.25 * plain and array < 1.25 * tagged
