"""Check the configuration file, and explain what it does.

`check` shows each section with its settings, and each mistake with its line. It also tries every
mode and policy that the file names. The exit status is 1 for a mistake, but not for a warning.
"""

import argparse
import contextlib
import os
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from stickymalloc import doctor_trials, launch, options, policy_check, policy_file, reader
from stickymalloc.errors import CommandError, say, show, warn

FOR_ALL = ("global", "default", "defaults", "general", "common", "all")
# Each takes a process of its own.
MOST_TRIALS = 100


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


def closed_to_others(file: Path, *, with_folders: bool) -> Iterator[str]:
    folders = (*file.parents, *file.resolve().parents) if with_folders else ()
    for place in (file, *folders):
        if not (mode := place.stat().st_mode) & (stat.S_IROTH if place == file else stat.S_IXOTH):
            yield f"programs of other users cannot read {file}: {place} has mode {mode & 0o777:04o}"
            return


rules_of = cache(policy_file.load)


def stale_rules(policy: Path, program: str) -> Iterator[str]:
    """Only calls that name the program count, since the others may be in its libraries."""
    with contextlib.suppress(CommandError):
        module = policy_check.Module(Path(program))
        for line, rule in rules_of(policy).items():
            calls = (call for call in rule.calls if call.module and module.is_meant_by(call))
            if problem := next(filter(None, map(module.problem_with, calls)), None):
                yield f"{policy}:{line} does not match: {problem}"


def path_in(value: str, file: Path) -> Path:
    return file.parent / value.replace("\\:", ":")


@cache
def doubts_about(setting: str, file: Path) -> list[str]:
    """For a setting that the library takes."""
    key, _, value = setting.partition("=")
    if not value or key not in ("report_dir", "profile", "policy"):
        return []
    path = path_in(value, file)
    if key == "policy":
        return list(closed_to_others(path, with_folders=file == options.SYSTEM_FILE))
    is_made = key == "profile" and not os.path.lexists(path) and os.path.isdir(path.parent)
    if is_made or (os.path.isdir(path) and not os.path.islink(path)):
        return []
    what = "a symbolic link" if os.path.islink(path) else "not an existing folder"
    return [f"{key} '{path}' is {what}, so nothing can be saved there"]


def refusal(library: Path, setting: str) -> str | None:
    """Why a program would not start with this setting alone."""
    alone = {options.CONFIG: os.devnull, launch.OPTIONS: ""}
    outcome = doctor_trials.chosen_mode(library, setting, variables=alone)
    return None if outcome.good else outcome.text


@cache
def problem_with(setting: str, file: Path, library: Path) -> str | None:
    key, _, value = setting.partition("=")
    if key == "mode":
        return refusal(library, setting)
    if key != "policy" or not value:
        return None
    policy = path_in(value, file)
    if cause := refusal(library, launch.path_option("policy", policy)):
        return cause
    if file == options.SYSTEM_FILE and (place := open_to_others(policy)):
        return f"the policy is not trusted, since others than root can write {place}"
    return None


def section_title(pattern: str) -> str:
    if "*" in pattern:
        return f"[{pattern}] for programs whose {'path' if '/' in pattern else 'name'} fits"
    return f"[{pattern}] for the program {'at that path' if '/' in pattern else 'of that name'}"


@cache
def names_in_path() -> set[str]:
    folders = (folder for folder in os.get_exec_path() if os.access(folder, os.R_OK))
    return {name for folder in filter(os.path.isdir, folders) for name in os.listdir(folder)}


def surprises(pattern: str) -> Iterator[str]:
    """Sections go by the file that the kernel loads, which may not be the one that people type."""
    if "/" in pattern and not pattern.startswith(("/", "*")):
        yield "a path must start with /, so this section matches nothing"
    elif ("/" in pattern or pattern in names_in_path()) and (found := shutil.which(pattern)):
        real = launch.interpreter_of(Path(found)).resolve()
        if pattern not in (str(real), real.name):
            yield f"{found} really runs {real}, which this section does not match"
    elif pattern.lower() in FOR_ALL:
        yield f"this section is only for a program named {pattern}; [*] is for every program"
    elif re.search("[,;|]", pattern):
        yield "this is read as one name; give each program a section of its own"
    elif re.search(r"['`\u2018-\u201f\xab\xbb]", pattern):
        yield 'these quotes are read as part of the name; write " or none'


def with_plain_key(line: reader.Entry) -> reader.Entry:
    key, _, value = line.text.partition("=")
    return line._replace(text=f"{key.lower()}={value}") if line.kind == "setting" else line


def advice_on(mistake: str, table: Sequence[options.Option]) -> str | None:
    """What the library's one line leaves out."""
    if "unknown option '" in mistake:
        return "`stickymalloc --help` lists the options"
    keys = (option for option in table if f"for option '{option.key}'" in mistake)
    return next((f"{option.key} takes {option.takes}" for option in keys), None)


def check_lines(lines: list[reader.Entry], file: Path, library: Path, program: str) -> int:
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
                continue
            doubts = doubts_about(text, file)
            if re.match("policy=.", text) and pattern.startswith("/") and pattern != program:
                doubts = [*doubts, *stale_rules(path_in(text.partition("=")[2], file), pattern)]
            for doubt in doubts:
                warn(f"{file}:{number}: {doubt}")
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
    lines, values, _, table = options.explain(program, {options.CONFIG: str(file)})
    lines = list(map(with_plain_key, lines))
    trials = {line.text for line in lines if line.text.startswith(("mode=", "policy="))}
    if len(trials) > MOST_TRIALS:
        raise CommandError(
            f"{file} names {len(trials)} different modes and policies, "
            f"and this command tries at most {MOST_TRIALS}"
        )
    mistakes = check_lines(lines, file, args.library, program)
    advice = (advice_on(line.text, table) for line in lines if line.kind == "mistake")
    for sentence in dict.fromkeys(filter(None, advice)):
        show(f"note: {sentence}")
    for doubt in closed_to_others(file, with_folders=file == options.SYSTEM_FILE):
        warn(doubt)
    if file != options.SYSTEM_FILE and (place := open_to_others(file)):
        show(
            f"note: others than root can write {place}, which {options.SYSTEM_FILE} must not allow"
        )
    if program:
        matching = [f"[{line.text}]" for line in lines if line.kind == "matching"]
        show(f"\n{program} matches {', '.join(matching) or 'no section'}, and gets")
        for key in sorted(values.keys() - {"neighbors"}):
            show(f"  {key} = {values[key]}")
        for doubt in stale_rules(Path(values["policy"]), program) if "policy" in values else ():
            warn(doubt)
    show(f"{file} has {mistakes or 'no'} mistake{'s' * (mistakes != 1)}")
    return int(mistakes > 0)
