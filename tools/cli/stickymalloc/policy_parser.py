"""The rules of a policy, as the library reads them."""

import re
from typing import Any

from stickymalloc import reader
from stickymalloc.errors import CommandError
from stickymalloc.policy_rule import Call, Rule

HEADER = "stickymalloc-policy 1"
MAX_BYTES = 1 << 20


def parse(data: bytes, source: str) -> dict[int, Rule]:
    """The rules, by line number. `source` names the text in an error."""
    rules: dict[int, Rule] = {}
    members: dict[str, Any] = {}
    calls: list[Call] = []
    for kind, line, text in reader.ask("policy", source, data=data):
        if kind == "mistake":
            raise CommandError(re.sub(r"[\0-\x1f\x7f]", "?", text))
        if kind == "call":
            calls.append(Call(*map(members.pop, ("module", "build_id", "offset", "symbol"))))
        elif kind == "rule":
            sizes = members.pop("min_size"), members.pop("max_size")
            rules[line] = Rule(calls=tuple(calls), sizes=sizes, **members)
            calls.clear()
        else:
            key, _, value = text.partition("=")
            members[key] = int(value) if kind == "number" else value
    return rules
