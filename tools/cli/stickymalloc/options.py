"""Asks the library what it makes of its options, so that their grammar is written only there."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from stickymalloc import launch
from stickymalloc.errors import CommandError

CONFIG = "STICKYMALLOC_CONFIG"
SYSTEM_FILE = Path("/etc/stickymalloc.conf")
# What config/sources.cpp writes in front of the options in force.
RECORD_MARK = b"stickymalloc-options=1\0"
RECORD_SIZE = 1920


class Line(NamedTuple):
    """Of the configuration file."""

    kind: str  # section, matching (a section too), setting or mistake
    number: int
    text: str


def config_file() -> Path:
    return Path(os.environ.get(CONFIG) or SYSTEM_FILE)


def read_record(data: bytes) -> dict[str, str]:
    """The options behind the mark, or none if there is no mark."""
    record = data.partition(RECORD_MARK)[2][:RECORD_SIZE].partition(b"\0\0")[0]
    pairs = (os.fsdecode(entry).partition("=") for entry in record.split(b"\0") if entry)
    return {key: value for key, _, value in pairs}


def ask(
    library: Path, executable: str, environment: Mapping[str, str]
) -> subprocess.CompletedProcess[bytes]:
    variables = {key: environment[key] for key in (CONFIG, launch.OPTIONS) if key in environment}
    variables |= {
        "LD_PRELOAD": launch.preloadable_name(library),
        "STICKYMALLOC_EXPLAIN": executable,
    }
    return subprocess.run([sys.executable, "-IBSc", ""], env=variables, capture_output=True)


def mistakes_in(library: Path, settings: str) -> list[str]:
    said = os.fsdecode(ask(library, "", {CONFIG: os.devnull, launch.OPTIONS: settings}).stderr)
    return [line.removeprefix("stickymalloc: ") for line in said.splitlines()]


def explain(
    library: Path, executable: str, environment: Mapping[str, str]
) -> tuple[list[Line], dict[str, str]]:
    """The file's lines, and the options that the executable gets in that environment."""
    done = ask(library, executable, environment)
    listing, mark, _ = done.stdout.partition(RECORD_MARK)
    if not mark:
        raise CommandError(f"the library gave no answer: {os.fsdecode(done.stderr).strip()}")
    rows = (os.fsdecode(entry).split(" ", 2) for entry in listing.split(b"\0")[:-1])
    return [Line(kind, int(number), text) for kind, number, text in rows], read_record(done.stdout)
