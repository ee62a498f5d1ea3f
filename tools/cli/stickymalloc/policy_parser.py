"""Reads a policy exactly as src/config/policy.cpp does; tests hold both to one table of cases."""

import os
import re
from typing import Any

from stickymalloc.errors import CommandError
from stickymalloc.policy_rule import ANY_SIZE, DEFAULT_PAD, MAX_FRAMES, MAX_PAD, Call, Rule

VERSION = 2
HEADER = "stickymalloc-policy 1"
MAX_BYTES = 1 << 20
MAX_RULES = 4096
MAX_OWN_TAGS = 6

CALL_KEYS = {"module", "build-id", "offset", "symbol"}
GLOBAL_KEYS = {"file", "line", "variable", "placement"}
VERSION_2_KEYS = {"action", "pad"}
KEYS = {
    "heap": CALL_KEYS | VERSION_2_KEYS | {"depth", "size", "tag", "backend", "placement"},
    "stack": GLOBAL_KEYS | {"backend"},
    "global": GLOBAL_KEYS,
}
CHOICES = {
    "action": ("stop", "tolerate"),
    "tag": ("shared", "own"),
    "backend": ("guard", "domain"),
    "placement": ("overflow", "underflow"),
}
NO_VERSION = f"a policy starts with the line '{HEADER}'"
NO_VALUE = "key without a value"
TOO_MANY_CALLS = f"a rule may span at most {MAX_FRAMES} calls, depth included"
ESCAPE = rb'\\(["\\]|x(?!00)[0-9a-fA-F]{2})'


class PolicyError(CommandError):
    def __init__(self, cause: str, word: bytes = b"") -> None:
        shown = re.sub(rb"[\0-\x1f\x7f]", b"?", word[:60]).decode(errors="replace")
        super().__init__(f"{cause}: {shown}" if word else cause)


class Words:
    """What is left of one line."""

    def __init__(self, line: bytes) -> None:
        self._line = line
        self._position = 0

    def _take(self, pattern: bytes) -> bytes:
        match = re.compile(pattern).match(self._line, self._position)
        self._position = match.end() if match else self._position
        return match[0] if match else b""

    def at_end(self) -> bool:
        self._take(rb"(?:[ \t]|\xc2\xa0)*")
        return self._line[self._position : self._position + 1] in (b"", b"#")

    def take_word(self) -> bytes:
        return b"" if self.at_end() else self._take(rb"(?:(?!\xc2\xa0)[^ \t=#])*")

    def take_equals(self) -> bool:
        return not self.at_end() and bool(self._take(rb"="))

    def take_value(self, key: bytes) -> bytes:
        if self.at_end():
            raise PolicyError(NO_VALUE, key)
        if not self._take(rb'"'):
            value = self._take(rb"(?:(?!\xc2\xa0)[^ \t#])*")
            if b"=" in value:
                raise PolicyError(NO_VALUE, key)
            return value
        value = self._take(rb'(?:[^"\\]|' + ESCAPE + rb")*")
        if self._take(rb"\\"):
            raise PolicyError(r"the only escapes are \\, \" and \x01 to \xff", key)
        if not self._take(rb'"'):
            raise PolicyError("the closing quote is missing", key)
        if not value:
            raise PolicyError(NO_VALUE, key)
        return re.sub(ESCAPE, lambda m: bytes.fromhex(m[1][1:].decode()) or m[1], value)


def number(text: bytes) -> int:
    """-1 if it is none."""
    match = re.fullmatch(rb"0[xX]0*([0-9a-fA-F]{1,16})|0*([0-9]{1,20})", text)
    value = -1 if not match else int(match[1], 16) if match[1] else int(match[2])
    return value if value <= ANY_SIZE[1] else -1


def read_value(key: str, text: bytes) -> object:
    value: object
    if key in CHOICES:
        value = text.lower().decode("latin-1")
        good, wanted = value in CHOICES[key], " or ".join(CHOICES[key])
    elif key == "build-id":
        value = text.lower().decode("latin-1")
        good = bool(re.fullmatch(rb"(?:[0-9a-f]{2})+", text.lower()))
        wanted = "pairs of hexadecimal digits"
    elif key == "offset":
        value = number(text)
        good = text[:2].lower() == b"0x" and value >= 0
        wanted = "a hexadecimal number that starts with 0x"
    elif key == "depth":
        value = number(text)
        good, wanted = 0 <= value < MAX_FRAMES, f"a number from 0 to {MAX_FRAMES - 1}"
    elif key == "pad":
        value = number(text)
        good, wanted = 0 <= value <= MAX_PAD, f"a number from 0 to {MAX_PAD}"
    elif key == "line":
        value = number(text)
        good, wanted = 0 < value < 2**32, "a number from 1"
    elif key == "size":
        low, dots, high = text.partition(b"..")
        high = high if dots else low
        value = (number(low) if low else 0, number(high) if high else ANY_SIZE[1])
        good = text != b".." and 0 <= value[0] <= value[1]
        wanted = "N, MIN..MAX, MIN.. or ..MAX, in bytes"
    else:
        return os.fsdecode(text)
    if not good:
        raise PolicyError(f"{key} must be {wanted}", text)
    return value


def finish_call(values: dict[str, Any], calls: list[Call]) -> None:
    has_offset, has_module = "offset" in values, "module" in values
    if ("symbol" in values) == has_offset or (has_offset and not has_module):
        raise PolicyError("a call needs either symbol=, or module= and offset=")
    if "build-id" in values and not has_module:
        raise PolicyError("build-id= needs module=")
    calls.append(Call(**{k.replace("-", "_"): values.pop(k) for k in CALL_KEYS & set(values)}))
    if values.get("depth", 0) + len(calls) > MAX_FRAMES:
        raise PolicyError(TOO_MANY_CALLS)


def read_rule(first: bytes, words: Words, version: int) -> Rule:
    kind = first.lower().decode("latin-1")
    if kind not in KEYS:
        raise PolicyError("a rule starts with heap, stack or global", first)
    values: dict[str, Any] = {}
    calls: list[Call] = []
    while not words.at_end():
        word = words.take_word()
        key = word.lower().decode("latin-1")
        if (kind, key) == ("heap", "from"):
            finish_call(values, calls)
            if len(calls) == MAX_FRAMES:
                raise PolicyError(TOO_MANY_CALLS)
            continue
        if not words.take_equals():
            raise PolicyError("expected key=value (put quotes round a value with blanks)", word)
        if key not in KEYS["heap"] | KEYS["stack"]:
            raise PolicyError("unknown key", word)
        if key not in KEYS[kind]:
            raise PolicyError("this kind of rule has no such key", word)
        if version < 2 and key in VERSION_2_KEYS:
            raise PolicyError("this key needs the first line 'stickymalloc-policy 2'", word)
        if key in values:
            raise PolicyError("key given twice", word)
        values[key] = read_value(key, words.take_value(word))
    if values.get("action") == "tolerate":
        values = {"pad": DEFAULT_PAD, **values, "backend": "guard"}
    elif "pad" in values:
        raise PolicyError("pad= needs action=tolerate")
    if kind == "heap":
        finish_call(values, calls)
    elif "file" not in values or not {"line", "variable"} & set(values):
        raise PolicyError("this rule needs file=, and line= or variable=")
    return Rule(kind, tuple(calls), sizes=values.pop("size", ANY_SIZE), **values)


def read_version(words: Words) -> int:
    word = words.take_word()
    if number(word) < 1:
        raise PolicyError("the version must be a number from 1", word)
    if number(word) > VERSION:
        raise PolicyError("the file's version is newer than this stickymalloc", word)
    if not words.at_end():
        raise PolicyError("text after the version", words.take_word())
    return number(word)


def parse(data: bytes, source: str) -> dict[int, Rule]:
    """The rules, by line number."""
    rules: dict[int, Rule] = {}
    version, own_tags, line_number = 0, 0, 1
    try:
        if len(data) > MAX_BYTES:
            raise PolicyError("the file is larger than the limit of 1 MiB")
        if data.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise PolicyError("the file is UTF-16; save it as UTF-8")
        for line_number, line in enumerate(data.splitlines(), 1):
            words = Words(line.removeprefix(b"\xef\xbb\xbf"))
            if words.at_end():
                continue
            first = words.take_word()
            if b"\0" in line:
                raise PolicyError("a zero byte; a policy is UTF-8 text")
            if first.lower() == b"stickymalloc-policy":
                version = read_version(words)
                continue
            if not version:
                raise PolicyError(NO_VERSION)
            if len(rules) == MAX_RULES:
                raise PolicyError(f"more rules than the limit of {MAX_RULES}")
            rules[line_number] = read_rule(first, words, version)
            own_tags += rules[line_number].tag == "own"
            if own_tags > MAX_OWN_TAGS:
                raise PolicyError(f"more rules with tag=own than the limit of {MAX_OWN_TAGS}")
    except PolicyError as error:
        raise CommandError(f"{source}:{line_number}: {error}") from None
    if not version:
        raise CommandError(f"{source}:1: {NO_VERSION}")
    return rules
