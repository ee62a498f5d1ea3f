"""What was written against 0.1.0 still works. test_library_file.py holds us to its symbols.

The assembly files in first_release are what that release's sticky-cc made of program.c with -O2 -S:
bounds.s with -fsticky=stack,bounds,access and the policy, tags.s with -fsticky=stack,tags, and
arm64.s with the defaults for that target. Never make them again with a later compiler.
"""

import re
from pathlib import Path

import pytest

from support import run

HERE = Path(__file__).with_name("first_release")
OVERFLOWS = {
    "heap": "heap-overflow",
    "loop": "heap-overflow",
    "stack": "stack-buffer-overflow",
    "sized": "stack-buffer-overflow",
    "isolated": "stack-buffer-overflow",
    "global": "global-overflow",
}
OPTIONS = """
    mode=auto mode=redzone mode=alias mode=targeted mode=off mode=alias:neighbours=6 neighbors=0
    mte_check=sync mte_check=async mte_check=cpu libc_checks=0 allocator_mismatch=true sample=0
    sample=1 track=yes isolated_tags=13 on_error=abort on_error=log report_dir=.
    stats=off verbose=no triage=off policy=program.policy MODE=Redzone:Track=ON
"""
COUNTERS = """
    live_objects live_bytes large_objects active_bytes spare_bytes purged_bytes mapped_bytes
    metadata_bytes tag_stores
"""
COMMANDS = {
    "": "--version",
    "android stage": "--library -o --option --source-set --force",
    "doctor": "",
    "policy add": "-o --output --policy --binary --kind --backend --placement",
    "policy check": "",
    "report": "--symbols",
    "run": "--mode --policy -o --option",
    "triage": "-o --output --backend --timeout",
}


def linked_as_then(target, assembly, folder):
    """The program asks the loader for the library by the name that it had then."""
    then = folder / "libstickymalloc.so"
    then.write_bytes(
        target.library.read_bytes().replace(b"stickymalloc.so.0\0", b"stickymalloc.so\0\0\0")
    )
    flags = [
        "-Qunused-arguments",
        "-Wl,--no-as-needed",
        then,
        f"-Wl,-rpath,{target.library.parent}",
    ]
    program = target.compile(HERE / assembly, "-g0", *flags, cc="clang")
    assert "[libstickymalloc.so]" in run("readelf", "-d", program).check().stdout
    return program


@pytest.mark.parametrize("assembly", ["bounds.s", "tags.s"])
def test_compiled_program(native, tmp_path, assembly):
    program = linked_as_then(native, assembly, tmp_path)
    native.run(program, preload=False).assert_clean()
    native.run(program, preload=True).assert_clean()
    for mistake, kind in OVERFLOWS.items():
        native.run(program, mistake, options="sample=0", preload=False).assert_report(kind)
    if assembly == "bounds.s":
        native.run(program, "shared", preload=False).assert_report("access-denied")


def test_compiled_program_on_arm64(arm64, tmp_path):
    program = linked_as_then(arm64, "arm64.s", tmp_path)
    how = {"options": "sample=0:mte_check=sync", "preload": False}
    arm64.run(program, **how).assert_clean()
    for mistake in ["heap", "stack", "sized"]:
        arm64.run(program, mistake, **how).assert_report(OVERFLOWS[mistake])


@pytest.mark.parametrize("options", OPTIONS.split())
def test_option(native, options):
    native.run("ls", options=options, cwd=HERE).assert_clean()


def test_counters(native):
    (line,) = (
        native.run(native.compile(HERE.parent / "hello.c"), options="stats=1").check().messages
    )
    assert set(COUNTERS.split()) <= set(re.findall(r"(\w+)=\d+", line))


@pytest.mark.parametrize("command", COMMANDS)
def test_command(native, command):
    said = run(native.bin / "stickymalloc", *command.split(), "--help").check().stdout
    assert set(COMMANDS[command].split()) <= set(re.findall(r"-[-\w]+", said))


@pytest.mark.parametrize("features", ["stack,bounds,access", "stack,tags", "none"])
def test_compiler_flags(native, tmp_path, features):
    (tmp_path / "ignored").write_text("fun:fill\n")
    flags = [f"-fsticky={features}", f"-fsticky-policy={HERE / 'program.policy'}"]
    flags += [f"-fsticky-ignorelist={tmp_path / 'ignored'}"]
    program = native.compile(HERE / "program.c", *flags, cc="sticky-cc")
    run(program).assert_clean()
    run(program, "isolated").assert_report("stack-buffer-overflow")
