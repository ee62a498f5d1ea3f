"""Whether a running process is protected, and how."""

import contextlib
import itertools
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from stickymalloc import doctor_policy, launch, options
from stickymalloc.caveats import Program
from stickymalloc.elf import Elf, ElfError
from stickymalloc.errors import CommandError

MAPPING = re.compile(r"^(\w+)-(\w+) (\S+) \S+ \S+ \S+ *(.*)$", re.MULTILINE)
LIBRARY = re.compile(r"/.*/libstickymalloc\.so[^/]*")
REPLACED = " (deleted)"
FEWER_ROOTS = (
    "the sweep has fewer roots: it cannot read all of the process's memory, so a pointer in memory "
    "that the program has mapped or closed itself, or on the stack of a thread that never "
    "allocates, does not keep a freed object from reuse"
)
UNREAD = (
    "its memory cannot be read without the right to trace it, so its options were worked out from "
    "its environment, and what it had to do without is not known"
)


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
    caveats: list[str] = field(default_factory=list)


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


def recorded_options(pid: int, own: list[Mapping]) -> options.Record | None:
    """`own` starts with the library's code. Its data is in the mappings that follow."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/mem", "rb", buffering=0) as stream:

        def memory_at(address: int, size: int) -> bytes:
            with contextlib.suppress(OSError, OverflowError):
                return os.pread(stream.fileno(), size, address)
            return b""

        for before, mapping in itertools.pairwise(own):
            if mapping.path != own[0].path and (mapping.start != before.end or "/" in mapping.path):
                break
            size = min(mapping.end - mapping.start, 1 << 22)
            if record := options.find_record(memory_at, mapping.start, size):
                return record
    return None


def way_of_loading(pid: int, environment: dict[str, str]) -> str:
    if "libstickymalloc" in environment.get("LD_PRELOAD", ""):
        return "LD_PRELOAD"
    with contextlib.suppress(CommandError):
        if "libstickymalloc" in read(pid, "root/etc/ld.so.preload"):
            return "ld.so.preload"
    # Servers that set their title overwrite their environment.
    return "unknown" if any(not key or " " in key for key in environment) else "linking"


def judge(process: Process, record: options.Record, owner: str | None) -> None:
    if process.mode == "off":
        process.verdict = "NOT protected: the library is loaded, with mode=off"
    elif record.has_other_malloc:
        process.verdict = "NOT protected: the library is loaded, but another malloc has the heap"
        process.verdict += f" ({owner})" if owner else ""
    elif process.policy_problems:
        process.verdict = f"NOT protected by its policy: {process.policy_problems[0]}"
    elif process.mode == "targeted" and "policy" not in process.options:
        process.verdict = "NOT protected: it has mode=targeted and no policy"
    else:
        process.protected, process.verdict = True, "protected: the library is loaded"
        process.verdict += ", for the sites of its policy only" * (process.mode == "targeted")
        if process.options.get("on_error") == "log":
            process.verdict += ", but with on_error=log it goes on after a bug"
    if record.did_without:
        process.protected = False
        process.verdict = (
            "NOT protected as configured: a mode or policy could not be had when it started "
            "(see `stickymalloc config check`)"
        )
    if process.library_replaced:
        process.verdict += "; the library has been replaced since, so restart the process"


def examine(
    process: Process, mappings: list[Mapping], environment: dict[str, str], *, has_other: bool
) -> str | None:
    """Adds the caveats that its code gives. Returns the other malloc that has its heap."""
    with contextlib.suppress(ElfError):
        code = (mapping.path for mapping in mappings if "x" in mapping.rights)
        program = Program(Elf(f"/proc/{process.pid}/exe"), code)
        words = read(process.pid, "cmdline").split("\0")
        process.caveats += program.outside_our_heap(words, environment)
        return program.heap_owner(surely_another=has_other)
    return None


def why_not_loaded(pid: int, own_library: Path) -> list[str]:
    """For a process that was meant to have the library."""
    with contextlib.suppress(OSError):
        link = Path(f"/proc/{pid}/exe")
        if obstacle := launch.preload_obstacle(link, own_library):
            return [obstacle.replace(str(link), "the program", 1)]
    return []


def inspect(pid: int, own_library: Path) -> Process:
    process = Process(pid, read(pid, "comm").strip())
    rows = MAPPING.findall(read(pid, "maps"))
    mappings = [Mapping(int(start, 16), int(end, 16), *rest) for start, end, *rest in rows]
    with contextlib.suppress(OSError):
        process.executable = os.readlink(f"/proc/{pid}/exe").removesuffix(REPLACED)
    entries = (entry.partition("=") for entry in read(pid, "environ").split("\0")[:-1])
    environment = {key: value for key, _, value in entries}
    loaded_by = way_of_loading(pid, environment)
    ours = [index for index, mapping in enumerate(mappings) if LIBRARY.fullmatch(mapping.path)]
    # A linker or a backup may map the file too, but not to run it.
    code_at = next((index for index in ours if "x" in mappings[index].rights), None)
    if code_at is None:
        if loaded_by in ("LD_PRELOAD", "ld.so.preload"):
            process.caveats = why_not_loaded(pid, own_library)
        return process

    path = mappings[ours[-1]].path
    process.library, process.library_replaced = path.removesuffix(REPLACED), path.endswith(REPLACED)
    process.loaded_by, process.options_from = loaded_by, "process"
    record = recorded_options(pid, mappings[code_at:])
    has_other = record is not None and record.has_other_malloc
    owner = examine(process, mappings, environment, has_other=has_other)
    if record is None:
        values = options.explain(process.executable or "", environment).values
        record = options.Record(values, has_other_malloc=owner is not None)
        process.options_from = "environment"
        process.caveats.append(UNREAD)
    process.options = record.values
    process.mode, process.hardening = process.options.get("mode"), process.options.get("hardening")
    if record.has_fewer_roots:
        process.caveats.append(FEWER_ROOTS)
    if "policy" in process.options and process.mode != "off":
        code = {m.path: f"{m.start:x}-{m.end:x}" for m in mappings if "x" in m.rights}
        policy = process.options["policy"]
        process.policy_problems = doctor_policy.problems(pid, policy, record.policy_crc, code)
    judge(process, record, owner)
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
