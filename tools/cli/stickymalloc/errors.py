"""How the command speaks, and how it fails."""

import contextlib
import sys
from collections.abc import Callable

# Takes the message for a part of an input that cannot be used.
Complain = Callable[[str], None]


class CommandError(Exception):
    """Ends the command with a message that names the cause, and no traceback."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def refuse(message: str) -> None:
    raise CommandError(message)


def printable(text: str) -> str:
    """Reports, symbols, sources and process names must not get to steer the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\t\n" else repr(c)[1:-1] for c in text)


def one_line(text: str) -> str:
    return text.replace("\n", "\\n")


def show(text: str) -> None:
    """Writes a line to stdout."""
    print(printable(text), flush=True)


def say(message: str) -> None:
    """Writes a line to stderr, if there is one."""
    if sys.stderr is not None:
        with contextlib.suppress(OSError):
            print(printable(f"stickymalloc: {message}"), file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"warning: {message}")
