"""The real programs: how each is built and tested by its own build system, and what it is given."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness.measure import Command
from harness.workloads import workload

# SQLite's `veryquick` suite refuses root, so root runs a copy as nobody. OMIT_MISUSE leaves out the
# tests that use a freed connection on purpose, as an ASan build does.
SQLITE_TEST = """
make testfixture
if [ "$(id -u)" = 0 ]; then
  copy=$(mktemp -d)
  trap 'rm -rf "$copy"' EXIT
  cp -a . "$copy"
  chown -R nobody "$copy"
  cd "$copy"
  set -- setpriv --reuid nobody --regid nogroup --clear-groups
fi
HOME=$PWD OMIT_MISUSE=1 "$@" ./testfixture test/veryquick.test --verbose=file --output=tests.out
"""


@dataclass(frozen=True)
class Subject:
    """`configure`, `build` and `test` are shell commands, run with CC, CXX and FLAGS set."""

    package: str
    build: str
    test: str
    program: str
    work: Callable[[Path, Path], Command]  # from the program and a folder for its input
    configure: str = ""  # not counted as compile time


def compress(program: Path, inputs: Path) -> Command:
    """The samples that come with bzip2: two binary files and a text."""
    samples = b"".join(path.read_bytes() for path in sorted(program.parent.glob("sample?.ref")))
    (inputs / "samples").write_bytes(samples)
    return Command([program, "-c", *["samples"] * 8], cwd=inputs)


def plan_build(program: Path, inputs: Path) -> Command:
    """Reads a large build file and lists the commands of its targets."""
    choose = random.Random(1)
    lines = [
        "rule cc",
        "  command = cc $flags -c $in -o $out",
        "rule ar",
        "  command = ar $out $in",
    ]
    for library in range(600):
        objects = [f"out/part{library}/file{index}.o" for index in range(100)]
        for name in objects:
            headers = " ".join(f"include/h{choose.randrange(5000)}.h" for _ in range(12))
            lines += [f"build {name}: cc src/../{name[4:-1]}c | {headers}", "  flags = -O2 -g"]
        lines.append(f"build out/lib{library}.a: ar {' '.join(objects)}")
    (inputs / "build.ninja").write_text("\n".join(lines) + "\n")
    return Command([program, "-t", "commands"], cwd=inputs)


SUBJECTS = {
    "lua": Subject(
        "lua5.4",
        'make -C src -j2 lua luac CC="$CC -std=gnu99 $FLAGS" SYSCFLAGS=-DLUA_USE_LINUX',
        "make test",
        "src/lua",
        lambda program, _: workload("lua", program=program),
    ),
    "sqlite3": Subject(
        "sqlite3",
        "make sqlite3",
        SQLITE_TEST,
        "sqlite3",
        lambda program, _: workload("sqlite3", program=program),
        'CFLAGS="$FLAGS" ./configure --disable-shared --disable-readline && make sqlite3.c shell.c',
    ),
    "bzip2": Subject(
        "bzip2",
        'make -j2 bzip2 CC="$CC" CFLAGS="$FLAGS"',
        "make test",
        "bzip2",
        compress,
    ),
    "ninja": Subject(
        "ninja-build",
        "make -C out -j2 ninja",
        "make -C out -j2 ninja_test && cd out && ./ninja_test",
        "out/ninja",
        plan_build,
        'CXXFLAGS="$FLAGS" cmake -B out -DCMAKE_BUILD_TYPE=None',
    ),
}
