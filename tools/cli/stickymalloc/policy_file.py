"""Reading a policy file, and adding to one without ever losing what it holds."""

import contextlib
import fcntl
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from stickymalloc.errors import CommandError, show
from stickymalloc.policy_parser import HEADER, MAX_BYTES, parse
from stickymalloc.policy_rule import Proposal, Rule

VERSION_1 = re.compile(rb"(?i)(stickymalloc-policy(?:[ \t]|\xc2\xa0)+(?:0x)?0*)1\b")
RULE_TEXT = re.compile(rb'(?:[^"#]|"(?:\\.|[^"\\])*")*')


def read(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise CommandError(f"cannot read the policy {path}: it is not a regular file")
        with path.open("rb") as stream:
            return stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise CommandError(f"cannot read the policy {path}: {error.strerror}") from error


def load(path: Path) -> dict[int, Rule]:
    return parse(read(path), str(path))


def contents_to_extend(path: Path) -> bytes:
    """What the file holds; a new policy if it is absent or empty."""
    return (read(path) if os.path.exists(path) else b"") or f"{HEADER}\n".encode()


def replace_atomically(path: Path, data: bytes) -> None:
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".policy-")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            if path.exists():
                old = path.stat()
                with contextlib.suppress(PermissionError):
                    os.fchown(descriptor, old.st_uid, old.st_gid)
                os.fchmod(descriptor, old.st_mode & 0o777)
            else:
                mask = os.umask(0)
                os.umask(mask)
                os.fchmod(descriptor, 0o644 & ~mask)  # one that others can write is not trusted
            stream.write(data)
            stream.flush()
            os.fsync(descriptor)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise


def edited(
    data: bytes,
    replaced: Mapping[int, str],
    added: Sequence[str] = (),
    ahead: Mapping[int, str] | None = None,
) -> bytes:
    """Each text is whole lines, and rules are given by their line. A replaced one leaves its
    comment behind. What goes ahead of one goes ahead of the comments above it too."""
    newline = b"\r\n" if b"\r\n" in data else b"\n"
    originals = data.splitlines(keepends=True)
    lines = list(originals)
    for number, text in replaced.items():
        comment = RULE_TEXT.sub(b"", lines[number - 1], count=1).rstrip(b"\r\n")
        lines[number - 1] = (
            comment + newline * bool(comment) + text.encode().replace(b"\n", newline)
        )
    for number, text in (ahead or {}).items():
        first = number - 1
        while originals[first - 1].lstrip().startswith(b"#"):
            first -= 1
        lines[first] = text.encode().replace(b"\n", newline) + lines[first]
    if added and not lines[-1].endswith(b"\n"):
        lines.append(newline)
    return b"".join([*lines, *(f"\n{text}".encode().replace(b"\n", newline) for text in added)])


@contextlib.contextmanager
def locked(path: Path) -> Iterator[Path]:
    """Gives the file behind any links. Its folder is locked, since the file itself is replaced."""
    target = Path(os.path.realpath(path))
    folder = os.open(target.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with contextlib.suppress(OSError):  # not every file system has locks
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield target
    finally:
        os.close(folder)


def rule_in_the_way(rule: Rule, line_of: Mapping[Rule, int]) -> int | None:
    """The line of the first rule with fewer callers, which would take this one's objects."""
    wider = (replace(rule.site, calls=rule.calls[:count]) for count in range(1, len(rule.calls)))
    lines = [line_of[site] for site in wider if site in line_of]
    return min(lines) if lines and rule.backend == "guard" else None


def merged(path: Path, data: bytes, proposals: Sequence[Proposal]) -> tuple[bytes, list[str]]:
    """The new contents, and a line about each site. A new action or more padding replaces."""
    present = parse(data, str(path))
    line_of = {rule.site: line for line, rule in reversed(present.items())}
    wanted: dict[Rule, Proposal] = {}
    for proposal in sorted(proposals, key=lambda each: -each.rule.pad):
        wanted.setdefault(proposal.rule.site, proposal)
    replaced, added, said = {}, [], []
    ahead: dict[int, str] = {}
    in_force = {site: proposal.rule for site, proposal in wanted.items()}
    for site, proposal in sorted(wanted.items(), key=lambda item: -len(item[0].calls)):
        rule, line = proposal.rule, line_of.get(site)
        if line is None and (wider := rule_in_the_way(rule, line_of)):
            ahead[wider] = f"{ahead.get(wider, '')}{proposal}\n"
            said.append(f"added to {path}, and takes these objects from the rule after it: {rule}")
        elif line is None:
            added.append(str(proposal))
            said.append(f"added to {path}: {rule}")
        elif rule.action != present[line].action or rule.pad > present[line].pad:
            replaced[line] = f"# was: {present[line]}\n{proposal}"
            said.append(f"changed in {path}: {rule}")
        else:
            in_force[site] = present[line]
            said.append(f"{path} already has a rule for this site: {present[line]}")
    if any(proposal.rule.version == 2 for proposal in proposals):
        data = VERSION_1.sub(rb"\g<1>2", data)
    data = edited(data, replaced, added, ahead)
    parse(data, f"{path}, with the new rules")
    exceptions = [
        each.narrower
        for each in proposals
        if each.narrower and each.rule.placement != in_force[each.rule.site].placement
    ]
    data, more = merged(path, data, exceptions) if exceptions else (data, [])
    return data, said + more


def extend(path: Path, proposals: Sequence[Proposal]) -> None:
    """Puts the rules into the file, and prints what it did."""
    try:
        with locked(path) as target:
            old = contents_to_extend(path)
            data, said = merged(path, old, proposals)
            if data != old:
                replace_atomically(target, data)
    except OSError as error:
        rules = "".join(f"\n{proposal.rule}" for proposal in proposals)
        raise CommandError(f"cannot write {path}: {error.strerror}. Not added:{rules}") from error
    show("\n".join(said))
