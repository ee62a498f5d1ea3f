"""Reads the JSON form of a report."""

import json
import os
import re
from typing import Any, TypeVar

from stickymalloc.errors import CommandError, Complain
from stickymalloc.reports import Frame, Leak, Report, Subject

FORMAT = "stickymalloc-report"
VERSION = 1
# An array is read as its elements, so that one which is cut off loses only the last.
VALUE_START = re.compile(r"[^\s\ufeff\[\],]")
# Those that do not stand for a byte of a path can be neither opened nor written.
LONE_SURROGATE = re.compile(r"[\ud800-\udc7f\udd00-\udfff]")
MOST_COMPLAINTS = 20
DOCUMENT_START = re.compile(rf'\{{\s*"format"\s*:\s*"{FORMAT}"')

T = TypeVar("T")


class Fields:
    """A JSON object whose members are checked as they are taken. Unknown ones are passed over."""

    def __init__(self, value: object, source: str) -> None:
        if not isinstance(value, dict):
            raise CommandError(f"{source}: expected a JSON object, found {value!r:.40}")
        self.members: dict[str, Any] = value
        self.source = source

    def get(self, key: str, kind: type[T]) -> T | None:
        value = self.members.get(key)
        if kind is int and isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, str):
            value = LONE_SURROGATE.sub("\ufffd", value)
        if value is not None and type(value) is not kind:
            raise CommandError(f'{self.source}: "{key}" is {value!r:.40}, not {kind.__name__}')
        return value

    def need(self, key: str, kind: type[T]) -> T:
        value = self.get(key, kind)
        if value is None:
            raise CommandError(f'{self.source}: "{key}" is missing')
        return value

    def address(self, key: str) -> int:
        text = self.need(key, str)
        try:
            if 0 <= (value := int(text, 16)) < 1 << 64:
                return value
        except ValueError:
            pass
        raise CommandError(f'{self.source}: "{key}" is {text!r:.40}, not a hexadecimal address')

    def path(self, key: str) -> str | None:
        if (exact := self.get(key + "_hex", str)) is None:
            return self.get(key, str)
        try:
            return os.fsdecode(bytes.fromhex(exact))
        except ValueError as error:
            raise CommandError(f'{self.source}: "{key}_hex" is not hexadecimal') from error


def frame_of(fields: Fields) -> Frame:
    module = fields.path("module")
    return Frame(
        pc=fields.address("pc"),
        module=module,
        build_id=(fields.get("build_id", str) or "").lower() or None,
        offset=0 if module is None else fields.address("offset"),
        exact=bool(fields.get("exact", bool)),
    )


def subject_of(fields: Fields) -> Subject:
    return Subject(
        start=fields.address("start"),
        size=fields.need("size", int),
        storage=fields.need("storage", str),
        side=fields.need("side", str),
        distance=fields.need("distance", int),
        freed=bool(fields.get("freed", bool)),
        isolated=bool(fields.get("isolated", bool)),
        name=fields.get("name", str),
        file=fields.path("file"),
        line=fields.get("line", int),
    )


def leak_of(fields: Fields) -> Leak:
    indirect = bool(fields.get("indirect", bool))
    return Leak(fields.need("bytes", int), fields.need("objects", int), indirect)


def report_of(fields: Fields) -> Report:
    source = fields.source
    if fields.members.get("format") != FORMAT:
        raise CommandError(f'{source}: not a stickymalloc report: "format" is not "{FORMAT}"')
    if (version := fields.need("version", int)) != VERSION:
        raise CommandError(
            f"{source}: the report has format version {version}, "
            f"and this stickymalloc reads only version {VERSION}"
        )

    def frames(key: str) -> list[Frame]:
        return [frame_of(Fields(frame, source)) for frame in fields.get(key, list) or []]

    subject, leak = fields.get("object", dict), fields.get("leak", dict)
    return Report(
        source=source,
        summary=fields.need("summary", str),
        kind=fields.need("kind", str),
        access=fields.need("access", str),
        found_by=fields.get("found_by", str),
        mode=fields.get("mode", str),
        tolerated=bool(fields.get("tolerated", bool)),
        executable=fields.path("executable"),
        time=fields.get("time", str),
        host=fields.get("host", str),
        subject=None if subject is None else subject_of(Fields(subject, source)),
        leak=None if leak is None else leak_of(Fields(leak, source)),
        stack=frames("stack"),
        allocated_at=frames("allocated_at"),
        freed_at=frames("freed_at"),
    )


def value_at(text: str, position: int, source: str) -> tuple[object, int]:
    """Also returns where it ends."""
    try:
        return json.JSONDecoder().raw_decode(text, position)
    except json.JSONDecodeError as error:
        raise CommandError(f"{source}:{error.lineno}: not valid JSON: {error.msg}") from error
    except (RecursionError, ValueError) as error:
        raise CommandError(f"{source}: not valid JSON: {error}") from error


def parse(text: str, source: str, complain: Complain, *, among_text: bool = False) -> list[Report]:
    """Reports alone, in an array, in a row as `cat` leaves them, or pasted as in a ticket."""
    reports: list[Report] = []
    usual = DOCUMENT_START if among_text else VALUE_START
    start, complaints = usual.search(text), 0
    while start:
        position = start.start()
        try:
            value, end = value_at(text, position, source)
            reports.append(report_of(Fields(value, source)))
            start = usual.search(text, end)
        except CommandError as error:
            complain(str(error))
            start = DOCUMENT_START.search(text, position + 1)
            if start and (complaints := complaints + 1) == MOST_COMPLAINTS:
                complain(f"{source}: the rest is not read, after {complaints} bad reports")
                break
    return reports
