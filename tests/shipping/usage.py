"""What a user does with a tree that has just been installed."""

from pathlib import Path

from support import run

HERE = Path(__file__).parent
HELLOS = {"c": HERE / "hello.c", "cpp": HERE / "hello_cxx.cpp"}


def assert_ours(program: Path) -> None:
    assert run(program).assert_clean().stdout == "ours\n"


def assert_commands_work(prefix: Path, scratch: Path) -> None:
    plain, checked = scratch / "plain", scratch / "checked"
    run("gcc", HERE / "overflow.c", "-o", plain).check()
    run(prefix / "bin/stickymalloc", "run", "--", plain).assert_report("heap-overflow")
    run(prefix / "bin/stickymalloc", "doctor").check()
    run(prefix / "bin/sticky-cc", "-O1", HERE / "overflow.c", "-o", checked).check()
    run(checked, "stack").assert_report("stack-buffer-overflow")
    run(prefix / "bin/sticky-c++", HELLOS["cpp"], f"-I{prefix}/include", "-o", checked).check()
    assert_ours(checked)
