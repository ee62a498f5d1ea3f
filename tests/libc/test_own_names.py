"""A library's own function runs, though it has the name of a checked call."""

from collections.abc import Iterable
from pathlib import Path

from support import Arm64, Target, run

HERE = Path(__file__).parent
# Compilers call these on their own, so they cannot take other arguments.
BUILT_IN = {"memcpy", "memmove", "memset", "memcmp", "memchr", "bcmp", "strlen"}
BUILT_IN |= {"__memcpy_chk", "__memmove_chk", "__memset_chk"}
MAIN = """
#include <stdlib.h>
#include <unistd.h>
void call_all(void);
int main(int count, char** words) {
  call_all();
  return count > 1 && write(1, malloc(4), 5);
}
"""


def library(target: Target, folder: Path, name: str, source: Path, *flags: str) -> list[str]:
    """Builds a library, and returns the flags that link it."""
    output = folder / f"lib{name}.so"
    compiler = target.compiler("gcc", False)
    run(*compiler, "-w", "-fno-builtin", "-shared", "-fPIC", source, *flags, "-o", output).check()
    return [f"-L{folder}", f"-Wl,-rpath,{folder},--no-as-needed", f"-l{name}"]


def own_names(target: Target, folder: Path, names: Iterable[str]) -> list[str]:
    listing = " ".join(f"X({name})" for name in names)
    return library(target, folder, "own", HERE / "own_names.c", f"-DNAMES={listing}")


def program(target: Target, folder: Path, flags: list[str]) -> Path:
    (folder / "main.c").write_text(MAIN)
    compiler = target.compiler("gcc", False)
    run(*compiler, "-w", folder / "main.c", *flags, "-o", folder / "main").check()
    return folder / "main"


def checked_names(target: Target) -> set[str]:
    symbols = run("nm", "-j", target.library).check().stdout.split()
    names = {each.removeprefix("sticky_name_") for each in symbols if "sticky_name_" in each}
    assert len(names) > 250
    return names


def test_every_checked_name_can_be_a_librarys_own(native: Target, tmp_path: Path) -> None:
    flags = own_names(native, tmp_path, checked_names(native) - BUILT_IN)
    exe = program(native, tmp_path, flags)
    for options in ("", "mode=off", "hardening=strict"):
        native.run(exe, options=options).assert_clean()


def test_the_other_calls_stay_checked(native: Target, tmp_path: Path) -> None:
    exe = program(native, tmp_path, own_names(native, tmp_path, ["getline", "dprintf", "strndup"]))
    native.run(exe, "overflow").assert_report("heap-overflow", "write")


def test_a_library_behind_libc_has_the_names_that_libc_lacks(
    native: Target, tmp_path: Path
) -> None:
    libc = run("gcc", "-print-file-name=libc.so.6").check().stdout.strip()
    in_libc = run("nm", "-Dj", "--without-symbol-versions", libc).check().stdout.split()
    flags = own_names(native, tmp_path, checked_names(native) - set(in_libc))
    native.run(program(native, tmp_path, ["-Wl,--no-as-needed", "-lc", *flags])).assert_clean()


def test_a_librarys_own_memcpy_runs(native: Target, tmp_path: Path) -> None:
    source = tmp_path / "copy.c"
    source.write_text("""
        void* dlsym();
        void* (*look_up)() = dlsym;
        static volatile int calls;
        void* memcpy(void* to, const void* from, unsigned long size) {
          for (calls++; size-- > 0;) ((char*)to)[size] = ((const char*)from)[size];
          return to;
        }
        void call_all(void) {
          char before = calls, copy;
          memcpy(&copy, &before, 1);
          if ((char)calls == copy) _exit(3);
        }""")
    native.run(program(native, tmp_path, library(native, tmp_path, "copy", source))).assert_clean()


def test_a_call_that_a_later_preload_wraps_stays_checked(native: Target, tmp_path: Path) -> None:
    source = tmp_path / "wrapper.c"
    source.write_text("long pwrite() { _exit(3); }")
    library(native, tmp_path, "wrapper", source)
    env = {"LD_PRELOAD": f"{native.library}:{tmp_path}/libwrapper.so"}
    exe = native.compile(HERE / "dumps.c", "-w")
    assert native.run(exe, "reply", "pwrite", 48, 48, env=env).status == 3
    native.run(exe, "reply", "pwrite", 48, 49, env=env).assert_report("heap-overflow")


def test_arm64(arm64: Arm64, tmp_path: Path) -> None:
    flags = own_names(arm64, tmp_path, ["getline", "dprintf", "sscanf", "strlcpy", "memmem"])
    exe = program(arm64, tmp_path, flags)
    arm64.run(exe).assert_clean()
    arm64.run(exe, "overflow").assert_report("heap-overflow", "write")
