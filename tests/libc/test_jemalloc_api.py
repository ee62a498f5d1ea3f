"""jemalloc's API, for programs that link jemalloc."""

import json
import re
from itertools import product
from pathlib import Path

import pytest

from support import ROOT, Target, run

HERE = Path(__file__).parent
PARTS = ["blocks", "statistics", "names", "errors", "honesty", "mibs"]


@pytest.fixture(scope="module")
def client(native: Target) -> Path:
    return native.compile(HERE / "jemalloc_client.c", "-w", "-ljemalloc")


@pytest.mark.parametrize("part", PARTS)
def test_jemalloc_itself_meets_the_expectations(client: Path, part: str) -> None:
    run(client, part).check()


# The figures leave out mimalloc's blocks and those on guard pages.
@pytest.mark.parametrize(
    ("options", "part"),
    [
        *product(["", "mode=alias", "mode=off"], PARTS),
        *product(["sample=1", "mode=targeted"], ["blocks", "names", "errors"]),
    ],
)
def test_every_mode_meets_them(native: Target, client: Path, part: str, options: str) -> None:
    native.run(client, part, options=options).assert_clean()


def test_our_definitions_have_the_types_of_jemallocs_header(tmp_path: Path) -> None:
    # C linkage makes them the same functions, so any difference is a conflict.
    sources = ROOT / "preload/jemalloc"
    unit = tmp_path / "unit.cpp"
    unit.write_text(
        "#include <jemalloc/jemalloc.h>\n"
        + "".join(f'#include "{sources / n}.cpp"\n' for n in ("blocks", "mallctl", "stats_print"))
    )
    flags = [
        "-std=c++20",
        "-fsyntax-only",
        '-DSTICKY_VERSION=""',
        f"-I{ROOT / 'src'}",
        f"-I{ROOT / 'preload'}",
    ]
    run("g++", *flags, unit).check()


def test_we_export_every_function_of_the_header(library: Path) -> None:
    header = Path("/usr/include/jemalloc/jemalloc.h").read_text()
    declared = set(re.findall(r"JEMALLOC_(?:SYS_)?NOTHROW\s+\*?je_(\w+)\(", header))
    ours = set(run("nm", "-D", "--defined-only", "-j", library).check().stdout.split())
    assert len(declared) > 15
    assert declared - ours == {"malloc_size"}  # macOS only


def test_statistics_are_printed(native: Target, client: Path) -> None:
    totals = json.loads(native.run(client, "json").assert_clean().stdout)["jemalloc"]
    assert "stickymalloc" in totals["version"]
    assert totals["stats"]["resident"] >= totals["stats"]["active"] >= totals["stats"]["allocated"]
    assert re.search(r"Version: .*\nAllocated: \d+, active: \d+", native.run(client, "text").stderr)
    redirected = native.run(client, "message").assert_clean()
    assert "Allocated: " in redirected.stdout
    assert "Version" not in redirected.stdout


def test_its_blocks_are_protected(native: Target, client: Path) -> None:
    native.run(client, "wrong-size").assert_report("size-mismatch", "sdallocx")
    native.run(client, "overflow").assert_report("heap-overflow", "memset")
