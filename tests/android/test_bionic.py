"""The code for bionic, as far as it can be tried without an NDK or a device."""

import os
import re
from pathlib import Path

import pytest

from shipping.source import library_variant
from support import ROOT, Result, Target, run

HERE = Path(__file__).parent

# Each of these is open to an app from API 29 on, by bionic's SYSCALLS.TXT and its seccomp lists.
# Any other kills the process, so check there before adding one.
APP_SYSTEM_CALLS = """
    clock_gettime clock_nanosleep clone close exit exit_group faccessat fcntl fstat ftruncate futex
    getcwd getpid getppid getrandom getsockopt gettid geteuid getuid kill lseek madvise memfd_create
    mincore mkdirat mmap mprotect mremap msync munmap nanosleep newfstatat openat pipe2 ppoll prctl
    pread64 prlimit64 read readlinkat renameat rt_sigaction rt_sigprocmask rt_sigreturn
    rt_tgsigqueueinfo sched_getaffinity sched_yield sigaltstack sysinfo tgkill unlinkat wait4 write
    writev rt_sigtimedwait timer_create timer_delete timer_settime
    connect dup3 execve getdents64 ioctl ptrace sendto setitimer setsockopt socket uname
"""


# What the library may import: bionic has these at API 29 (the first two by other names, which its
# headers choose). Weak references may stay unmet.
BIONIC_NAMES = """
    __errno_location __environ __cxa_atexit __stack_chk_fail _longjmp _setjmp
    android_set_abort_message dl_iterate_phdr dladdr dlclose dlerror dlopen dlsym environ exit
    feof fgetc fgetwc flockfile fprintf funlockfile getauxval memchr memcmp pthread_key_create
    pthread_self pthread_setspecific stderr strcmp strlen strnlen syslog ungetc ungetwc wcslen
    ferror stdin wcsnlen pthread_attr_destroy
"""


@pytest.fixture(scope="module")
def bionic(session_dir: Path) -> Target:
    """A build for bionic, on glibc's headers."""
    prefix = library_variant(session_dir / "bionic", "-Dlibc=bionic", "-Db_lundef=false")
    return Target(prefix, session_dir / "programs")


def run_app(bionic: Target, *words: str, options: str = "") -> Result:
    libc = bionic.compile(HERE / "bionic_stand_in.c", "-shared", "-fPIC", "-Wl,-soname,libc.so")
    app = bionic.compile(HERE / "bionic_app.c", "-Wno-free-nonheap-object", libc)
    return bionic.run(app, *words, options=options, env={"LD_PRELOAD": f"{bionic.library}:{libc}"})


def test_it_imports_only_what_bionic_has(bionic: Target) -> None:
    symbols = run("nm", "-D", "--undefined-only", bionic.library).check().stdout
    imported = set(re.findall(r" U (\w+)", symbols))
    assert "android_set_abort_message" in imported
    assert imported - set(BIONIC_NAMES.split()) == set()


@pytest.mark.parametrize("options", ["sample=0", "sample=1"])
def test_mallopt_mallinfo_dlsym_and_marked_pointers(bionic: Target, options: str) -> None:
    said = run_app(bionic, options=options).assert_clean().stdout.splitlines()
    assert said == ["libc sets -204 to 0", "tagging level: 1", "libc frees a marked block"]


def test_the_cross_file_sets_up_a_build_for_bionic(tmp_path: Path) -> None:
    for name in ("clang", "clang++"):
        compiler = tmp_path / f"aarch64-linux-android29-{name}"
        compiler.write_text(f'#!/bin/sh\nexec {name}-19 --target=aarch64-linux-gnu "$@"\n')
        compiler.chmod(0o755)
    env = {"PATH": f"{tmp_path}:/usr/lib/llvm-19/bin:{os.environ['PATH']}"}
    cross = f"--cross-file={ROOT / 'tools/cross/aarch64-linux-android.ini'}"
    run("meson", "setup", tmp_path / "build", ROOT, cross, env=env).check()
    plan = (tmp_path / "build/build.ninja").read_text()
    assert "max-page-size=16384" in plan
    seam = set(re.findall(r"^build (\S+(?:libc_bionic|android_tuning)\.cpp\.o):", plan, re.M))
    assert len(seam) == 2
    run("ninja", "-C", tmp_path / "build", *seam, env=env).check()


def test_a_report_reaches_logcat_and_the_tombstone(bionic: Target) -> None:
    said = run_app(bionic, "free-the-stack").assert_report("invalid-free").stdout
    assert "logcat 3: stickymalloc: invalid-free" in said
    assert "abort message: stickymalloc: invalid-free" in said


def test_the_source_names_no_system_call_outside_the_app_filter() -> None:
    sources = [*(ROOT / "src").rglob("*.cpp"), *(ROOT / "preload").rglob("*.cpp")]
    named = set()
    for source in sources:
        if "SYS_" not in source.read_text() or "glibc" in source.name:
            continue
        # Conditions are applied, but macros keep their names.
        flags = ["-std=c++20", "-E", "-fdirectives-only", "-DSTICKY_LIBC_BIONIC"]
        flags += [f"-I{ROOT / folder}" for folder in ("src", "preload", "include")]
        text = run("g++", *flags, source).check().stdout
        named.update(re.findall(r"\(\s*SYS_(\w+)", text))
    assert {"mmap", "futex"} <= named
    # pkey_mprotect is made only with a key, and pkey_alloc is not among them.
    assert named - {"pkey_mprotect"} - set(APP_SYSTEM_CALLS.split()) == set()


@pytest.mark.parametrize("options", ["track=1:stats=1", "mode=alias", "sample=1"])
def test_a_run_makes_no_system_call_outside_it(
    native: Target, tmp_path: Path, options: str
) -> None:
    def system_calls(*env: str) -> set[str]:
        log = tmp_path / "trace"
        settings = [word for setting in env for word in ("-E", setting)]
        run("strace", "-f", "-o", log, *settings, exe, "heap-overflow")
        return set(re.findall(r"^\d+ +(\w+)\(", log.read_text(), re.MULTILINE))

    exe = native.compile(HERE / "c_abi.c", "-w")
    ours = system_calls(
        f"LD_PRELOAD={native.library}", f"STICKYMALLOC_OPTIONS={options}:report_dir={tmp_path}"
    )
    assert {"mprotect", "tgkill"} <= ours
    # glibc's own, for start-up and threads.
    assert ours - system_calls() - {"clone3"} - set(APP_SYSTEM_CALLS.split()) == set()
