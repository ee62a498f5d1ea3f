"""Check this machine, prove that protection is live, and inspect processes.

It makes a few deliberate mistakes in processes of its own, under the configuration file and
STICKYMALLOC_OPTIONS. The exit status is 0 if all were stopped and PID, if given, is protected.
With --all it only lists the processes.
"""

import argparse
import dataclasses
import json
import os
import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path

from stickymalloc import doctor_machine, doctor_process, doctor_trials, options
from stickymalloc.doctor_process import Process
from stickymalloc.doctor_trials import Outcome
from stickymalloc.errors import CommandError, one_line, show

ALIAS_NOTES = [
    (
        "Rss",
        "The heap is mapped once for each tag, and Rss counts a page once for each mapping that "
        "has touched it, so it can overstate memory up to 16 times. Pss (/proc/PID/smaps_rollup) "
        "and a cgroup's memory.current are true.",
    ),
    (
        "OOM killer",
        "The out-of-memory killer ranks processes by Rss, so it picks these too readily. "
        "A lower oom_score_adj makes up for that.",
    ),
    (
        "fork",
        "The heap is shared memory, so fork copies the pages in use at once: each GiB of heap "
        "costs a GiB of memory and the time to copy it. vfork, posix_spawn, system and popen "
        "copy nothing.",
    ),
    (
        "core dumps",
        "A core holds the heap once, without its tags, and only if bit 1 of "
        "/proc/PID/coredump_filter is set, as it is by default. Clear bits 37 to 40 of a pointer "
        "to follow it there.",
    ),
]


def process_id(text: str) -> int:
    if not text.strip().isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a process id")
    return int(text)


def configure(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("pid", nargs="?", type=process_id, metavar="PID", help="a running process")
    which.add_argument("--all", action="store_true", help="list every process")
    parser.add_argument("--json", action="store_true", help="answer in JSON, for monitoring")


def show_facts(title: str, rows: Iterable[tuple[str, str]], *, wrap: bool = False) -> None:
    show(title)
    rows = list(rows)
    width = max(len(name) for name, _ in rows) + 5
    for name, text in rows:
        lines = textwrap.wrap(text, 100 - width) if wrap else [one_line(text)]
        show(f"  {name}:".ljust(width) + ("\n" + " " * width).join(lines))
    show("")


def show_json(processes: list[Process], **members: object) -> None:
    members["processes"] = [dataclasses.asdict(process) for process in processes]
    show(json.dumps({"format": "stickymalloc-doctor", "version": 1, **members}, indent=2))


def show_table(processes: list[Process]) -> None:
    row = "{:>7} {:16} {:8} {:9} {:13} {}".format
    show(row("PID", "PROGRAM", "MODE", "HARDENING", "LOADED BY", "VERDICT"))
    for p in processes:
        how = (p.mode or "-", p.hardening or "-", p.loaded_by or "-")
        caveats = f"; `doctor {p.pid}` has caveats" * bool(p.caveats)
        show(one_line(row(p.pid, p.program, *how, p.verdict + caveats)))
    show(f"{sum(bool(p.protected) for p in processes)} of {len(processes)} have protection")


def process_facts(process: Process) -> Iterable[tuple[str, str]]:
    yield "program", process.executable or process.program
    if process.library is not None:
        yield "library", process.library
        yield "loaded by", str(process.loaded_by)
        yield "mode", str(process.mode)
        yield "hardening", str(process.hardening)
        if process.options.get("sweep") == "1":
            has_fewer = doctor_process.FEWER_ROOTS in process.caveats
            yield "sweep", "on, with fewer roots" if has_fewer else "on"
        settings = (f"{key}={value}" for key, value in process.options.items())
        is_guess = process.options_from != "process"
        yield "options, by its environment" if is_guess else "options", ":".join(settings)
        yield "memory", doctor_process.memory(process.pid)
        yield from (("policy", problem) for problem in process.policy_problems)
    yield from (("caveat", caveat) for caveat in process.caveats)
    yield "verdict", process.verdict


def library_facts(library: Path, mode: Outcome, alias: Outcome) -> dict[str, str]:
    try:
        lines, values, *_ = options.explain(os.path.realpath(sys.executable), os.environ)
    except CommandError:
        lines, values = [], {}
    file = options.config_file()
    state = "" if file.exists() else " (there is none)"
    if any(line.kind == "mistake" for line in lines):
        state = " (it has mistakes: run `stickymalloc config check`)"
    return {
        "file": str(library),
        "configuration": f"{file}{state}",
        "mode": mode.text if mode.good else f"none, programs do NOT start: {mode.text}",
        "hardening": values.get("hardening", "unknown"),
        "sweep": "on" if values.get("sweep") == "1" else "off",
        "mode=alias": "available" if alias.good else f"not available: {alias.text}",
    }


def execute(args: argparse.Namespace) -> int:
    if args.all:
        (show_json if args.json else show_table)(doctor_process.inspect_all(args.library))
        return 0
    # First, so that a wrong PID is refused at once.
    processes = [] if args.pid is None else [doctor_process.inspect(args.pid, args.library)]
    machine = dict(doctor_machine.facts())
    mode = doctor_trials.chosen_mode(args.library)
    alias = doctor_trials.chosen_mode(args.library, "mode=alias")
    library = library_facts(args.library, mode, alias)
    outcomes = {
        mistake.description: doctor_trials.try_mistake(args.library, mistake)
        for mistake in (doctor_trials.MISTAKES if mode.good else [])
    }
    missed = sum(not outcome.good for outcome in outcomes.values())
    good = mode.good and not missed and all(process.protected for process in processes)
    if args.json:
        stopped = {name: outcome.good for name, outcome in outcomes.items()}
        show_json(processes, ok=good, machine=machine, library=library, stopped=stopped)
        return int(not good)

    show_facts("Machine", machine.items())
    show_facts("Library", library.items())
    for process in processes:
        show_facts(f"Process {process.pid}", process_facts(process))
    if not mode.good:
        return 1
    show_facts("Deliberate mistakes", ((name, outcome.text) for name, outcome in outcomes.items()))
    if "alias" in (mode.text, *(process.mode for process in processes)):
        show_facts("What mode=alias changes", ALIAS_NOTES, wrap=True)
    if missed:
        show(f"{missed} of {len(outcomes)} mistakes got through in mode {mode.text}.")
    else:
        show(f"Protection is live for programs that are started with it, in mode {mode.text}.")
    for process in processes:
        if not process.protected:
            show(one_line(f"Process {process.pid} is {process.verdict}"))
        elif process.caveats:
            show(f"Process {process.pid} is protected, within the caveats above.")
    return int(not good)
