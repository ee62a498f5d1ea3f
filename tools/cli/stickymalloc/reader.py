"""Asks reader.cpp, which has the library's own code for options and policies."""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from stickymalloc.errors import CommandError

# start.py gives the installed one.
program = Path("reader")


class Entry(NamedTuple):
    kind: str
    number: int  # of a line, or an address
    text: str


def ask(*words: str, data: bytes = b"") -> list[Entry]:
    if not program.is_file():
        raise CommandError(f"{program} is missing: the installed tree must be kept whole")
    done = subprocess.run([program, *words], input=data, env={}, capture_output=True, check=False)
    if done.returncode != 0:
        cause = os.fsdecode(done.stderr).strip() or f"status {done.returncode}"
        raise CommandError(f"{program} gave no answer: {cause}")
    rows = (row.split(" ", 2) for row in os.fsdecode(done.stdout).split("\0")[:-1])
    return [Entry(kind, int(number), text) for kind, number, text in rows]
