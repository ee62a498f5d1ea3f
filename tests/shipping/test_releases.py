"""What was written against 0.1.0 (first_release) and 0.2.0 (second_release) still works.

The assembly files are what each release's sticky-cc made with -O2 -S. Never make them again with a
later compiler. From first_release/program.c come bounds.s with -fsticky=stack,bounds,access and
its policy, tags.s with -fsticky=stack,tags, and arm64.s with the defaults for that target. From
second_release/program.c come lifetime.s and temporal.s, with the features of those names.
The folder has been taken out of the file names in them.
"""

import json
import os
import re
from pathlib import Path

import pytest

from support import run

FIRST = Path(__file__).with_name("first_release")
SECOND = Path(__file__).with_name("second_release")
RELEASES = pytest.mark.parametrize("release", [FIRST, SECOND], ids=["0.1.0", "0.2.0"])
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
    hardening=default hardening=strict watch_registers=0 exit_check=1 compiled=auto compiled=bounds
    compiled=tags huge_pages=0 report_to=stderr report_to=syslog,stderr symbolize=1 exit_code=0
    exit_code=255 exit_code=none crash_handlers=1
"""
COUNTERS = """
    live_objects live_bytes large_objects active_bytes spare_bytes purged_bytes mapped_bytes
    metadata_bytes tag_stores
"""
PROCESS_MEMBERS = """
    pid program executable protected verdict library library_replaced loaded_by mode hardening
    options options_from policy_problems
"""
COMMANDS = {
    "": "--version",
    "android stage": "--library -o --option --source-set --force",
    "config check": "--program",
    "doctor": "--all --json",
    "policy add": "-o --output --policy --binary --kind --backend --placement --action",
    "policy check": "",
    "policy rebase": "--from --to -o --output",
    "report": "--symbols",
    "run": "--mode --policy -o --option",
    "triage": "-o --output --backend --timeout --trigger --input --action",
}


def linked_as_then(target, assembly, folder):
    """The program asks the loader for the library by the name that it had then."""
    if assembly.parent == SECOND:
        return target.compile(assembly, "-g0", "-Qunused-arguments", cc="clang", link=True)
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
    program = target.compile(assembly, "-g0", *flags, cc="clang")
    assert "[libstickymalloc.so]" in run("readelf", "-d", program).check().stdout
    return program


def test_symbols(native):
    exported = run("nm", "-D", "--defined-only", "-j", native.library).check().stdout.split()
    assert set((SECOND / "symbols.txt").read_text().split()) - set(exported) == set()


@RELEASES
@pytest.mark.parametrize("assembly", ["bounds.s", "tags.s"])
def test_compiled_program(native, tmp_path, release, assembly):
    program = linked_as_then(native, release / assembly, tmp_path)
    native.run(program, preload=False).assert_clean()
    native.run(program, preload=True).assert_clean()
    for mistake, kind in OVERFLOWS.items():
        native.run(program, mistake, options="sample=0", preload=False).assert_report(kind)
    if assembly == "bounds.s":
        native.run(program, "shared", preload=False).assert_report("access-denied")


@pytest.mark.parametrize(
    ("assembly", "mistake", "kind"),
    [
        ("lifetime.s", "scope", "stack-use-after-scope"),
        ("lifetime.s", "return", "stack-use-after-return"),
        ("lifetime.s", "read", "heap-overflow"),
        ("temporal.s", "freed", "use-after-free"),
    ],
)
def test_compiled_features_of_0_2_0(native, tmp_path, assembly, mistake, kind):
    program = linked_as_then(native, SECOND / assembly, tmp_path)
    native.run(program, preload=False).assert_clean()
    native.run(program, mistake, options="sample=0", preload=False).assert_report(kind)


def test_configuration_file_and_policy_2(native):
    program = native.compile(FIRST / "program.c", "-O0", link=True)
    file = SECOND / "stickymalloc.conf"
    tolerated = native.run(program, "heap", env={"STICKYMALLOC_CONFIG": file}).check()
    assert "tolerated by the policy" in tolerated.messages[0]
    native.run(program, "heap").assert_report("heap-overflow")
    checked = run(native.bin / "stickymalloc", "config", "check", file, "--program", program)
    assert "exit_check = 1" in checked.check().stdout


def test_doctors_json(native):
    answer = run(native.bin / "stickymalloc", "doctor", "--json", os.getpid()).stdout
    listing = json.loads(answer)
    assert (listing["format"], listing["version"]) == ("stickymalloc-doctor", 1)
    assert {"ok", "machine", "library", "stopped"} <= set(listing)
    assert set(PROCESS_MEMBERS.split()) <= set(listing["processes"][0])


@RELEASES
def test_compiled_program_on_arm64(arm64, tmp_path, release):
    program = linked_as_then(arm64, release / "arm64.s", tmp_path)
    how = {"options": "sample=0:mte_check=sync", "preload": False}
    arm64.run(program, **how).assert_clean()
    for mistake in ["heap", "stack", "sized"]:
        arm64.run(program, mistake, **how).assert_report(OVERFLOWS[mistake])


@pytest.mark.parametrize("options", OPTIONS.split())
def test_option(native, options):
    native.run("ls", options=options, cwd=FIRST).assert_clean()


def test_counters(native):
    (line,) = (
        native.run(native.compile(FIRST.parent / "hello.c"), options="stats=1").check().messages
    )
    assert set(COUNTERS.split()) <= set(re.findall(r"(\w+)=\d+", line))


@pytest.mark.parametrize("command", COMMANDS)
def test_command(native, command):
    said = run(native.bin / "stickymalloc", *command.split(), "--help").check().stdout
    assert set(COMMANDS[command].split()) <= set(re.findall(r"-[-\w]+", said))


@pytest.mark.parametrize(
    "features", ["stack,bounds,access", "stack,tags", "none", "lifetime", "temporal"]
)
def test_compiler_flags(native, tmp_path, features):
    (tmp_path / "ignored").write_text("fun:fill\n")
    flags = [f"-fsticky={features}", f"-fsticky-policy={FIRST / 'program.policy'}"]
    flags += [f"-fsticky-ignorelist={tmp_path / 'ignored'}"]
    program = native.compile(FIRST / "program.c", *flags, cc="sticky-cc")
    run(program).assert_clean()
    run(program, "isolated").assert_report("stack-buffer-overflow")
