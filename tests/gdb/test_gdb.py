"""The gdb command, in a live process and in its core file."""

import re
import subprocess
import time
from pathlib import Path

import pytest

from support import run

OBJECTS = Path(__file__).with_name("objects.c")
ASKED = ["small+5", "small+21", "freed", "large", "large-1", "large_freed", "suspect", "local"]
ASKED += ["returned", "global", "0", "-1", "small-1"]


def ask(target, program, *steps, asked=ASKED, gdb="gdb"):
    """What `sticky` says to each expression, once gdb has taken the steps."""
    commands = [f"source {target.prefix}/share/stickymalloc/gdb/sticky.py", *steps]
    for expression in asked:
        commands += [r"echo @@\n", f"sticky {expression}"]
    words = [word for command in commands for word in ("-ex", command)]
    said = run("sh", "-c", 'exec "$@" 2>&1', "sh", gdb, "-nx", "-batch", program, *words).stdout
    assert "Python" not in said, said
    return dict(zip(asked, said.split("@@\n")[1:], strict=True))


def start(target, options):
    return [
        "set startup-with-shell off",
        f"set environment LD_PRELOAD {target.library}",
        f"set environment STICKYMALLOC_OPTIONS {options}",
        "break look",
        "run",
    ]


def live_and_in_core(target, program, options, folder):
    live = ask(target, program, *start(target, options), f"gcore {folder}/core")
    assert ask(target, program, f"core-file {folder}/core") == live
    (folder / "core").unlink()
    return live


def assert_heap_is_described(said, tracked):
    for expression, pattern in {
        "small+5": r"is 5 bytes inside the .*heap object of 21 bytes at \w+\n  state: live",
        "small+21": r"is 0 bytes past the end of the .*heap object of 21 bytes",
        "small-1": r"is 1 byte before the start of the .*heap object of 21 bytes",
        "freed": r"(\w+) is 0 bytes inside the .*object of 3000 bytes at \w+\n  state: freed",
        "large": r"(\w+) is 0 bytes inside the large heap object of 1000001 bytes at \1\n.*live",
        "large-1": r"is 1 byte before the start of the large heap object of 1000001 bytes",
        "large_freed": r"large heap object of 2000000 bytes at \w+\n  state: freed",
        **dict.fromkeys(["global", "0", "-1"], "is not in memory that stickymalloc manages"),
    }.items():
        assert re.search(pattern, said[expression]), said
    stacks = r"allocated at:\n +#0 .*<main\+\d+> at .*objects.c:\d+\n(?s:.*)freed at:\n.*<discard\+"
    assert bool(re.search(stacks, said["freed"])) == tracked, said
    assert "freed at" not in said["small+5"]


@pytest.mark.parametrize(
    "options", ["sample=0", "sample=0:track=1:hardening=strict", "sample=0:track=1:mode=alias"]
)
def test_heap_objects(native, tmp_path, options):
    said = live_and_in_core(native, native.compile(OBJECTS), options, tmp_path)
    assert_heap_is_described(said, "track" in options)
    assert ("  tag: " in said["small+5"]) == ("alias" in options)
    assert "stale" not in said["small+5"]


def test_a_library_built_by_clang(built_by_clang):
    steps = start(built_by_clang, "sample=0:track=1")
    assert_heap_is_described(ask(built_by_clang, built_by_clang.compile(OBJECTS), *steps), True)


def test_a_wrong_tag_and_the_contents_in_alias(native, tmp_path):
    program, stray = native.compile(OBJECTS), "(long)small ^ 1L << 37"
    steps = [*start(native, "sample=0:mode=alias"), f"gcore {tmp_path}/core"]
    said = ask(native, program, *steps, asked=[stray])[stray]
    assert "it is stale or stray" in said
    place = re.findall(r"contents: at (\w+)", said)[0]
    read = run("gdb", "-nx", "-batch", program, tmp_path / "core", "-ex", f"x/c {place}")
    assert "'Q'" in read.stdout, str(read)


def test_samples(native):
    said = ask(native, native.compile(OBJECTS), *start(native, "sample=1"))
    assert re.search(r"sampled heap object of 21 bytes(?s:.*)allocated at:", said["small+5"])


@pytest.mark.parametrize(
    ("mode", "rule", "what"),
    [
        ("targeted", "", "isolated"),
        ("redzone", "backend=domain", "isolated"),
        ("redzone", "action=tolerate", "tolerated"),
    ],
)
def test_objects_of_a_policy(native, tmp_path, mode, rule, what):
    (tmp_path / "policy").write_text(f"stickymalloc-policy 2\nheap symbol=make_suspect {rule}\n")
    options = f"sample=0:mode={mode}:policy={tmp_path}/policy"
    said = live_and_in_core(native, native.compile(OBJECTS, "-rdynamic"), options, tmp_path)
    assert f"0 bytes inside the {what} heap object of 77 bytes" in said["suspect"]
    assert ("manages (mode targeted)" in said["small+5"]) == (mode == "targeted")


@pytest.mark.parametrize("features", ["stack", "stack,bounds,lifetime"])
def test_stack_objects(native, tmp_path, features):
    program = native.compile(OBJECTS, f"-fsticky={features}", cc="sticky-cc")
    said = live_and_in_core(native, program, "sample=0", tmp_path)
    assert re.search(r"object buffer of 300 bytes at \w+\n.* has returned", said["returned"])
    assert re.search(r"the stack object name of 40 bytes at \w+\n  state: live", said["local"])


def test_what_cannot_be_answered(native):
    program = native.compile(OBJECTS)
    assert "debug symbols" in ask(native, program, "break look", "run", asked=["small"])["small"]
    said = ask(native, program, *start(native, "mode=off"), asked=["small", "", "nothing"])
    assert "manages (mode off)" in said["small"]
    assert "Usage: " in said[""] and 'No symbol "nothing"' in said["nothing"]


def test_tags_of_arm(emulated, tmp_path):
    program, stray = emulated.compile(OBJECTS, link=True), "(long)small ^ 1L << 56"
    with subprocess.Popen(
        [*emulated.qemu, "-g", "socket", program],
        cwd=tmp_path,
        env={"STICKYMALLOC_OPTIONS": "sample=0:track=1", "PATH": "/usr/bin"},
    ) as qemu:
        try:
            while not (tmp_path / "socket").exists() and qemu.poll() is None:
                time.sleep(0.05)
            steps = [f"set sysroot {emulated.root}", f"set solib-search-path {emulated.prefix}/lib"]
            steps += [f"target remote {tmp_path}/socket", "break look", "continue"]
            said = ask(emulated, program, *steps, asked=[*ASKED, stray], gdb="gdb-multiarch")
        finally:
            qemu.kill()
    assert_heap_is_described(said, True)
    assert re.search(r"  tag: \d+\n", said["small+5"]) and "stale or stray" in said[stray]
