"""Loads reports from files of either form, and heap profiles."""

import codecs
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from stickymalloc import profiles, report_json, report_text
from stickymalloc.errors import CommandError, Complain, refuse
from stickymalloc.reports import Report

MAX_BYTES = 256 << 20
# A log may begin with a bracket too, as in "[12:00:01] started".
JSON_START = re.compile(r'\s*+(\[\s*+)?\{\s*+("|\}|$)')
# A line of output as Docker's json-file log or `journalctl -o json` keeps it.
WRAPPED_LINE = re.compile(r'^\{.*?"(?:log|MESSAGE)" ?: ?("(?:[^"\\\n]|\\.)*+").*', re.MULTILINE)
UNPACKERS = {b"\x1f\x8b": "zcat", b"\xfd7zXZ": "xzcat", b"(\xb5/\xfd": "zstdcat", b"BZh": "bzcat"}


def name_of(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def read(path: Path) -> bytes:
    """A file, or standard input for "-"."""
    try:
        with open(0, "rb", closefd=False) if str(path) == "-" else path.open("rb") as stream:
            is_large = os.fstat(stream.fileno()).st_size > MAX_BYTES
            data = b"" if is_large else stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise CommandError(f"cannot read {name_of(path)}: {error.strerror}") from error
    if is_large or len(data) > MAX_BYTES:
        raise CommandError(
            f"{name_of(path)} is larger than the limit of {MAX_BYTES >> 20} MiB; "
            "give only the part of it that has the reports"
        )
    for mark, tool in UNPACKERS.items():
        if data.startswith(mark):
            raise CommandError(f"{name_of(path)} is compressed; pipe it through {tool}, and name -")
    return data


def decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    return data.decode("utf-8-sig", errors="surrogateescape")


def unwrapped(line: re.Match[str]) -> str:
    try:
        return report_json.LONE_SURROGATE.sub("\ufffd", json.loads(line[1])).removesuffix("\n")
    except ValueError:
        return ""


def parse(data: bytes, source: str, complain: Complain = refuse) -> list[Report]:
    """The reports in JSON or in a program's output. There may be none."""
    text = decode(data)
    if JSON_START.match(text):
        text = WRAPPED_LINE.sub(unwrapped, text)
    if not JSON_START.match(text):
        embedded = report_json.parse(text, source, complain, among_text=True)
        return report_text.parse(text, source, complain) + embedded
    # A program that logs in JSON still has its reports written as text.
    if report_json.FORMAT not in text and (reports := report_text.parse(text, source, complain)):
        return reports
    return report_json.parse(text, source, complain)


def files_of(path: Path, suffixes: tuple[str, ...] = (".json",)) -> list[Path]:
    """Those files of a folder, oldest first; or else the path itself."""
    if not path.is_dir():
        return [path]
    files = (file for suffix in suffixes for file in path.glob(f"*{suffix}") if file.is_file())
    return sorted(files, key=lambda file: (file.lstat().st_mtime_ns, len(file.name), file))


def contents_of(files: list[Path], complain: Complain) -> Iterator[Report | profiles.Profile]:
    """A bad file or report hides no other."""
    for file in files:
        try:
            data = read(file)
            if profiles.START.match(decode(data[:256])):
                yield profiles.parse(decode(data), name_of(file))
            else:
                yield from parse(data, name_of(file), complain)
        except CommandError as error:
            complain(str(error))


def load(path: Path, complain: Complain = refuse) -> list[Report]:
    """The reports in a file, a report_dir, or standard input."""
    return [found for found in contents_of(files_of(path), complain) if isinstance(found, Report)]
