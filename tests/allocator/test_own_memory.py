"""Metadata is guarded, roots are sealed, and addresses and the guard pattern are secrets."""

import re
from pathlib import Path

import pytest

from support import ROOT, run

SOURCE = Path(__file__).with_name("own_memory.c")


def test_metadata_lies_between_guard_pages(native):
    case = "metadata_lies_between_guard_pages"
    native.run(native.compile(SOURCE), case, options="sample=0").assert_clean()


def sealed_roots(library):
    """The offset of everything that the source declares as Sealed, and of the map's root."""
    sources = [path for top in ("src", "preload") for path in (ROOT / top).rglob("*.[ch]*")]
    declared = r"STICKY_SEALED (?:os::)?Sealed<[\w:]+> (?:\w+::)?(\w+)\{"
    names = [name for path in sources for name in re.findall(declared, path.read_text())]
    symbols = run("nm", "--demangle", library).check().stdout
    pattern = rf"^(\w+) [bBdDuV] .*::(?:{'|'.join(names)}|map_root)$"
    offsets = re.findall(pattern, symbols, re.MULTILINE)
    assert len(offsets) == len(names) + 1 > 11
    return offsets


@pytest.mark.parametrize("options", ["mode=redzone", "mode=alias", "hardening=strict"])
def test_roots_are_read_only(native, options):
    program, env = native.compile(SOURCE), {"ROOTS": " ".join(sealed_roots(native.library))}
    states = native.run(program, "roots_are_read_only", options=options, env=env).assert_clean()
    possible = native.run(program, "show_whether_mseal_works").check().stdout.strip()
    expected = possible if options == "hardening=strict" else "open"
    # The map's root is opened for a moment when the heap reaches new addresses.
    assert states.stdout.split().count(expected) >= len(states.stdout.split()) - 1


@pytest.mark.parametrize("mode", ["redzone", "alias"])
def test_each_process_has_its_own_secrets(native, mode):
    command = [native.compile(SOURCE), "show_secrets"]
    runs = [native.run(*command, options=f"mode={mode}:sample=0").check() for _ in range(9)]
    addresses, patterns, distances = zip(*(result.stdout.split() for result in runs), strict=True)
    assert len(set(addresses)) > 1 and len(set(patterns)) == 9
    assert len(set(distances)) > 6 and sorted(map(int, distances))[4] > 1 << 30
