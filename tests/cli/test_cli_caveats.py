"""`run` and `doctor` name the memory that is outside our heap."""

import json
import subprocess
from pathlib import Path

import pytest

from support import run

WAITER = Path(__file__).with_name("waiter.c")
PYTHON = ["/usr/bin/python3", "-c", "print(flush=True); input()"]


@pytest.fixture
def told(native):
    """What `run` says of a program, and doctor's record of it while it waits."""

    def ask(*words, **env):
        command = native.bin / "stickymalloc"
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        env["PATH"] = "/usr/bin"
        with subprocess.Popen([command, "run", "--", *words], env=env, **pipes) as child:
            assert child.stdout.readline(), child.stderr.read()
            listing = json.loads(run(command, "doctor", "--all", "--json").check().stdout)
            said = child.communicate(b"\n")[1].decode()
        return said, next(each for each in listing["processes"] if each["pid"] == child.pid)

    return ask


def assert_caveat(answers, words):
    said, process = answers
    (caveat,) = process["caveats"]
    assert words in caveat
    assert (said, process["protected"]) == (f"stickymalloc: note: {caveat}\n", True)


def test_a_plain_program_has_none(told, native):
    said, process = told(native.compile(WAITER))
    assert (said, process["caveats"]) == ("", [])


def test_pythons_pools(told, tmp_path):
    script = tmp_path / "script"
    script.write_text(f"#!/usr/bin/env python3\n{PYTHON[2]}")
    script.chmod(0o755)
    assert_caveat(told(script), "PYTHONMALLOC=malloc")
    assert_caveat(told(PYTHON[0], "-BI", *PYTHON[1:], PYTHONMALLOC="malloc"), "ignores")
    said, process = told(*PYTHON, "-I", PYTHONMALLOC="malloc")
    assert (said, process["caveats"]) == ("", [])


@pytest.mark.parametrize(
    ("code", "flags", "words"),
    [
        ("void _rjem_mallocx(void) {}", [], "jemalloc built in"),
        ('const char* text = "<jemalloc>: Invalid conf pair";', ["-s"], "jemalloc built in"),
        ("void mi_malloc_aligned(void) {}", [], "mimalloc built in"),
        ("void napi_create_buffer(void) {}", ["-s", "-rdynamic"], "Buffer.poolSize"),
        ('__attribute__((section(".go.buildinfo"))) char go[32] = "x";', ["-s"], "Go's own heap"),
    ],
    ids=["rust", "stripped", "mimalloc", "node", "go"],
)
def test_what_an_executable_holds(told, native, tmp_path, code, flags, words):
    (tmp_path / "part.c").write_text(code)
    assert_caveat(told(native.compile(WAITER, tmp_path / "part.c", *flags)), words)


def test_the_jvm(told, native, tmp_path):
    jvm = tmp_path / "libjvm.so"
    run("gcc", "-shared", "-fPIC", WAITER, "-o", jvm).check()
    assert_caveat(told(native.compile(WAITER, "-Wl,--no-as-needed", jvm)), "JVM's own heap")


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        (["-fsanitize=address", "-static-libasan"], "AddressSanitizer"),
        (["-fsanitize=address"], "AddressSanitizer"),
        (["-DCALLS=mi_free", "-l:libmimalloc.so.2"], "mimalloc"),
        (["-DCALLS=tc_free", "-l:libtcmalloc_minimal.so.4"], "tcmalloc"),
    ],
    ids=["static asan", "asan", "mimalloc", "tcmalloc"],
)
def test_a_heap_that_was_left_to_another(told, native, flags, name):
    said, process = told(native.compile(WAITER, *flags))
    assert (name in said, name in process["verdict"], process["protected"]) == (True, True, False)


def test_an_allocator_that_is_only_linked_takes_nothing(told, native):
    said, process = told(native.compile(WAITER, "-Wl,--no-as-needed", "-l:libmimalloc.so.2"))
    assert (said, process["protected"]) == ("", True)


def test_a_static_program(told, native):
    said, process = told(native.compile(WAITER, "-static"))
    assert ("statically" in said, "statically" in process["caveats"][0]) == (True, True)


def test_a_musl_program_under_the_glibc_build(native, tmp_path):
    run("musl-gcc", WAITER, "-o", tmp_path / "app").check()
    result = run(native.bin / "stickymalloc", "run", tmp_path / "app")
    assert "-Dlibc=musl" in result.messages[0]
