"""Check the configuration file, and explain what it does.

`check` shows each section with its settings, and each mistake with its line. It also tries every
mode and policy that the file names. The exit status is 1 if anything is wrong.
"""

import argparse
import os
import shutil
import stat
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from stickymalloc import doctor_trials, launch, options
from stickymalloc.errors import CommandError, say, show, warn


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    check = actions.add_parser("check", help="explain the file, and name its mistakes")
    check.add_argument(
        "file", nargs="?", type=Path, metavar="FILE", help="by default, the one that programs read"
    )
    check.add_argument("--program", metavar="PROGRAM", help="show all options that this one gets")


def open_to_others(file: Path) -> Path | None:
    """The file or a folder above it, if somebody but root can change that."""
    for place in (file, *file.parents, *file.resolve().parents):
        status = place.stat()
        is_sticky = stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_ISVTX
        if status.st_uid != 0 or (status.st_mode & 0o022 and not is_sticky):
            return place
    return None


@cache
def refusal(library: Path, setting: str) -> str | None:
    """Why a program would not start with this setting alone."""
    alone = {options.CONFIG: os.devnull, launch.OPTIONS: ""}
    outcome = doctor_trials.chosen_mode(library, setting, variables=alone)
    return None if outcome.good else outcome.text


def problem_with(setting: str, file: Path, library: Path) -> str | None:
    key, _, value = setting.partition("=")
    if key.lower() == "mode":
        return refusal(library, setting)
    if key.lower() != "policy" or not value:
        return None
    policy = file.parent / value.replace("\\:", ":")
    if cause := refusal(library, launch.path_option("policy", policy)):
        return cause
    if file == options.SYSTEM_FILE and (place := open_to_others(policy)):
        return f"the policy is not trusted, since others than root can write {place}"
    return None


def section_title(pattern: str) -> str:
    if "*" in pattern:
        return f"[{pattern}] for programs whose {'path' if '/' in pattern else 'name'} fits"
    return f"[{pattern}] for the program {'at that path' if '/' in pattern else 'of that name'}"


def surprises(pattern: str) -> Iterator[str]:
    """Sections go by the file that the kernel loads, which may not be the one that people type."""
    if "/" in pattern and not pattern.startswith(("/", "*")):
        yield "a path must start with /, so this section matches nothing"
    elif "*" not in pattern and (found := shutil.which(pattern)):
        real = launch.interpreter_of(Path(found)).resolve()
        if pattern not in (str(real), real.name):
            yield f"{found} really runs {real}, which this section does not match"


def check_lines(lines: list[options.Line], file: Path, library: Path) -> int:
    """Returns the number of mistakes."""
    mistakes, pattern = 0, "*"
    if lines and lines[0].kind == "setting":
        show("for every program")
    for kind, number, text in lines:
        if kind == "setting":
            show("  " + text.replace("=", " = ", 1))
            if cause := problem_with(text, file, library):
                mistakes += 1
                fate = "programs do without it" if "*" in pattern else "the program does NOT start"
                say(f"error: {file}:{number}: {cause}; {fate}")
        elif kind == "mistake":
            mistakes += 1
            say(f"error: {text}")
        else:
            pattern = text
            show(section_title(pattern))
            for surprise in surprises(pattern):
                warn(f"{file}:{number}: {surprise}")
    return mistakes


def execute(args: argparse.Namespace) -> int:
    file: Path = (args.file or options.config_file()).absolute()
    if not file.exists():
        if args.file is not None:
            raise CommandError(f"cannot read {file}: no such file")
        show(f"{file} does not exist, so every program has the default options")
        return 0
    program = ""
    if args.program is not None:
        program = str(launch.interpreter_of(launch.find_program(args.program)).resolve())
    lines, values = options.explain(args.library, program, {options.CONFIG: str(file)})
    mistakes = check_lines(lines, file, args.library)
    if file != options.SYSTEM_FILE and (place := open_to_others(file)):
        show(
            f"note: others than root can write {place}, which {options.SYSTEM_FILE} must not allow"
        )
    if program:
        matching = [f"[{line.text}]" for line in lines if line.kind == "matching"]
        show(f"\n{program} matches {', '.join(matching) or 'no section'}, and gets")
        for key in sorted(values.keys() - {"version", "policy_crc", "neighbors"}):
            show(f"  {key} = {values[key]}")
    show(f"{file} has {mistakes or 'no'} mistake{'s' * (mistakes != 1)}")
    return int(mistakes > 0)
