"""Whether a running process's policy still fits the code that it has loaded."""

import contextlib
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

from stickymalloc import policy_check, policy_file, policy_parser
from stickymalloc.elf import ElfError
from stickymalloc.errors import CommandError


def loaded_modules(pid: int, code: dict[str, str]) -> Iterator[policy_check.Module]:
    """The files that are in memory, even if an upgrade has replaced them since."""
    base = Path(f"/proc/{pid}")
    for path, bounds in code.items():
        places = [base / "map_files" / bounds, Path(f"{base}/root{path}")]
        with contextlib.suppress(OSError):
            places += [base / "exe"] * (os.readlink(base / "exe") == path)
        for place in places if path.startswith("/") else []:
            with contextlib.suppress(ElfError):
                yield policy_check.Module(place, path.removesuffix(" (deleted)"))
                break


def problems(pid: int, policy: str, crc: int | None, code: dict[str, str]) -> list[str]:
    """`crc` is of the text that the process read. `code` has a mapping's bounds for each file."""
    try:
        start = "root" if policy.startswith("/") else "cwd/"
        data = policy_file.read(Path(f"/proc/{pid}/{start}{policy}"))
        if crc not in (None, zlib.crc32(data)):
            return [f"{policy} has changed since the process read it, so restart the process"]
        rules = policy_parser.parse(data, policy)
        modules = list(loaded_modules(pid, code))
        rules = {line: rule for line, rule in rules.items() if rule.kind == "heap"}
        # The others may be for another program, or for a library that is loaded on demand.
        present = {n: rule for n, rule in rules.items() if policy_check.concerns(rule, modules)}
        checks = {n: policy_check.check(rule, modules) for n, rule in (present or rules).items()}
    except CommandError as error:
        return [str(error)]
    return [f"{policy}:{line} {words}" for line, (good, words) in checks.items() if not good]
