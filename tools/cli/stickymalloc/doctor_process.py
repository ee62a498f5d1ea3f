"""Whether a running process is protected, and how."""

import contextlib
import itertools
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from stickymalloc import doctor_policy, options
from stickymalloc.errors import CommandError

MAPPING = re.compile(r"^(\w+)-(\w+) (\S+) \S+ \S+ \S+ *(.*)$", re.MULTILINE)
LIBRARY = re.compile(r"/.*/libstickymalloc\.so[^/]*")
REPLACED = " (deleted)"


class Mapping(NamedTuple):
    start: int
    end: int
    rights: str
    path: str


@dataclass
class Process:
    """`doctor --json` gives these members."""

    pid: int
    program: str
    executable: str | None = None
    protected: bool | None = False  # None if the process cannot be inspected
    verdict: str = "NOT protected: the library is not loaded"
    library: str | None = None
    library_replaced: bool = False
    loaded_by: str | None = None
    mode: str | None = None
    hardening: str | None = None
    options: dict[str, str] = field(default_factory=dict)
    options_from: str | None = None  # "process", or "environment" if they had to be worked out
    policy_problems: list[str] = field(default_factory=list)


def read(pid: int, name: str) -> str:
    try:
        return os.fsdecode(Path(f"/proc/{pid}/{name}").read_bytes())
    except (FileNotFoundError, ProcessLookupError) as error:
        raise CommandError(f"there is no running process {pid}", 2) from error
    except OSError as error:
        raise CommandError(f"cannot inspect process {pid}: ask as its user or root", 2) from error


def memory(pid: int) -> str:
    sizes = []
    with contextlib.suppress(CommandError):
        sizes = re.findall(r"^(Rss|Pss): +(\d+) kB", read(pid, "smaps_rollup"), re.MULTILINE)
    return ", ".join(f"{name} {int(size) / 1024:.1f} MiB" for name, size in sizes) or "unknown"


def recorded_options(pid: int, following: list[Mapping]) -> dict[str, str]:
    """They are on one of the read-only pages among the library's data, which follow its file."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/mem", "rb", buffering=0) as stream:
        for before, mapping in itertools.pairwise(following):
            if mapping.start != before.end or mapping.path.startswith("/"):
                break
            if mapping.rights == "r--p":
                size = min(mapping.end - mapping.start, 1 << 22)
                if found := options.read_record(os.pread(stream.fileno(), size, mapping.start)):
                    return found
    return {}


def way_of_loading(pid: int, environment: dict[str, str]) -> str:
    if "libstickymalloc" in environment.get("LD_PRELOAD", ""):
        return "LD_PRELOAD"
    with contextlib.suppress(CommandError):
        if "libstickymalloc" in read(pid, "root/etc/ld.so.preload"):
            return "ld.so.preload"
    # Servers that set their title overwrite their environment.
    return "unknown" if any(not key or " " in key for key in environment) else "linking"


def judge(process: Process, has_other_malloc: bool) -> None:
    if process.mode == "off":
        process.verdict = "NOT protected: the library is loaded, with mode=off"
    elif has_other_malloc:
        process.verdict = "NOT protected: the library is loaded, but another malloc has the heap"
    elif process.policy_problems:
        process.verdict = f"NOT protected by its policy: {process.policy_problems[0]}"
    elif process.mode == "targeted" and "policy" not in process.options:
        process.verdict = "NOT protected: it has mode=targeted and no policy"
    else:
        process.protected, process.verdict = True, "protected: the library is loaded"
        process.verdict += ", for the sites of its policy only" * (process.mode == "targeted")
        if process.options.get("on_error") == "log":
            process.verdict += ", but with on_error=log it goes on after a bug"
    if process.options.pop("did_without", None):
        process.protected = False
        process.verdict = (
            "NOT protected as configured: a mode or policy could not be had when it started "
            "(see `stickymalloc config check`)"
        )
    if process.library_replaced:
        process.verdict += "; the library has been replaced since, so restart the process"


def inspect(pid: int, own_library: Path) -> Process:
    process = Process(pid, read(pid, "comm").strip())
    rows = MAPPING.findall(read(pid, "maps"))
    mappings = [Mapping(int(start, 16), int(end, 16), *rest) for start, end, *rest in rows]
    with contextlib.suppress(OSError):
        process.executable = os.readlink(f"/proc/{pid}/exe").removesuffix(REPLACED)
    ours = [index for index, mapping in enumerate(mappings) if LIBRARY.fullmatch(mapping.path)]
    # A linker or a backup may map the file too, but not to run it.
    if not any("x" in mappings[index].rights for index in ours):
        return process

    path = mappings[ours[-1]].path
    process.library, process.library_replaced = path.removesuffix(REPLACED), path.endswith(REPLACED)
    entries = (entry.partition("=") for entry in read(pid, "environ").split("\0")[:-1])
    environment = {key: value for key, _, value in entries}
    process.loaded_by = way_of_loading(pid, environment)
    process.options, process.options_from = recorded_options(pid, mappings[ours[-1] :]), "process"
    if not process.options:
        process.options = options.explain(own_library, process.executable or "", environment)[1]
        process.options_from = "environment"
        del process.options["version"], process.options["policy_crc"]
    process.mode, process.hardening = process.options.get("mode"), process.options.get("hardening")
    crc = process.options.pop("policy_crc", None)
    if "policy" in process.options and process.mode != "off":
        code = {m.path: f"{m.start:x}-{m.end:x}" for m in mappings if "x" in m.rights}
        process.policy_problems = doctor_policy.problems(pid, process.options["policy"], crc, code)
    judge(process, process.options.pop("other_malloc", None) is not None)
    return process


def inspect_all(own_library: Path) -> list[Process]:
    """Without kernel threads, and those that end meanwhile."""
    result = []
    for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdecimal()):
        with contextlib.suppress(CommandError):
            if pid == os.getpid() or not read(pid, "cmdline"):
                continue
            try:
                result.append(inspect(pid, own_library))
            except CommandError as error:
                name = read(pid, "comm").strip()
                result.append(Process(pid, name, protected=None, verdict=f"unknown: {error}"))
    return result
