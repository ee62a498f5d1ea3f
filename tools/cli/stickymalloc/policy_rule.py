"""A policy's rules as data, and the lines that spell them."""

import os
import re
from dataclasses import dataclass, replace

from stickymalloc.errors import CommandError

MAX_FRAMES = 12
DEFAULT_PAD = 4096
MAX_PAD = 1 << 20
ANY_SIZE = (0, 2**64 - 1)


def quote(value: str) -> str:
    """The value as a policy must spell it."""
    if re.fullmatch(r"[\w./:+@~,$-]+", value, re.ASCII):
        return value
    return '"' + "".join(map(escape, value)) + '"'


def escape(letter: str) -> str:
    if letter in '"\\':
        return "\\" + letter
    return letter if letter.isprintable() else "".join(f"\\x{b:02x}" for b in os.fsencode(letter))


def check_backend(action: str | None, backend: str | None) -> None:
    if (action, backend) == ("tolerate", "domain"):
        raise CommandError("--action tolerate needs guard pages: leave out --backend domain", 2)


def settings(*pairs: tuple[str, object]) -> list[str]:
    return [f"{key}={quote(str(value))}" for key, value in pairs if value]


@dataclass(frozen=True)
class Call:
    """One call on the way to the allocator: by symbol, or else by module and offset."""

    module: str = ""
    build_id: str = ""
    offset: int = 0  # of the return address
    symbol: str = ""

    def __str__(self) -> str:
        place = ("symbol", self.symbol) if self.symbol else ("offset", f"{self.offset:#x}")
        return " ".join(settings(("module", self.module), ("build-id", self.build_id), place))


@dataclass(frozen=True)
class Rule:
    kind: str  # heap, stack or global
    calls: tuple[Call, ...] = ()  # innermost first
    depth: int = 0
    sizes: tuple[int, int] = ANY_SIZE
    file: str = ""
    line: int = 0
    variable: str = ""
    backend: str = "guard"
    placement: str = "overflow"
    tag: str = "shared"
    action: str = "stop"
    pad: int = 0

    @property
    def version(self) -> int:
        """The oldest version of the format that can spell it."""
        return 2 if self.action == "tolerate" else 1

    def tolerating(self, pad: int = DEFAULT_PAD) -> "Rule":
        if self.kind != "heap":
            raise CommandError(f"only heap objects can be tolerated, and this is a {self.kind} one")
        return replace(self, action="tolerate", pad=pad, backend="guard")

    @property
    def site(self) -> "Rule":
        """What the rule names, whichever way it isolates it."""
        return replace(
            self, backend="guard", placement="overflow", tag="shared", action="stop", pad=0
        )

    def __str__(self) -> str:
        words = [self.kind, " from ".join(map(str, self.calls))] if self.calls else [self.kind]
        words += settings(
            ("depth", self.depth),
            ("size", self.sizes != ANY_SIZE and "{}..{}".format(*self.sizes)),
            ("file", self.file),
            ("line", self.line),
            ("variable", self.variable),
            ("backend", self.kind != "global" and self.backend),
            ("placement", self.backend == "guard" and self.placement),
            ("tag", self.tag == "own" and self.tag),
        )
        if self.action == "tolerate":
            words += ["action=tolerate", f"pad={self.pad}"]
        return " ".join(words)


@dataclass(frozen=True)
class Proposal:
    """A new rule, and the comment that explains it."""

    rule: Rule
    reasons: tuple[str, ...]
    # With further callers, for a site whose rule guards the other end of its objects.
    narrower: "Proposal | None" = None

    def __str__(self) -> str:
        comments = ("".join(c if c.isprintable() else "?" for c in line) for line in self.reasons)
        return "".join(f"# {comment}\n" for comment in comments) + f"{self.rule}\n"
