"""Starting a program with the library preloaded."""

import argparse
import os
import re
import shutil
import signal
import stat
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from stickymalloc.caveats import Program
from stickymalloc.elf import Elf, ElfError
from stickymalloc.errors import CommandError

OPTIONS = "STICKYMALLOC_OPTIONS"
MODES = ("auto", "redzone", "mte", "alias", "targeted", "off")
# The loader splits LD_PRELOAD at blanks and colons, expands dollars, and has no way to quote.
UNQUOTABLE = re.compile(r"[ :$]")
# start.py sets these: the command's own file, and where `run` writes its plan for that.
launcher = ""
plan_descriptor = -1
# What the caller had set for the signals whose action differs in this process. start.py fills it.
callers_actions: dict[signal.Signals, signal.Handlers] = {}


def restore_signals() -> None:
    """For a child, just before its exec, which an ignored signal outlives."""
    for number, action in callers_actions.items():
        signal.signal(number, action)


def add_program_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="-- PROGRAM ...", help="with its arguments"
    )


def program_of(args: argparse.Namespace) -> list[str]:
    """The words that add_program_argument took."""
    words: list[str] = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not words:
        raise CommandError("name the program to run, after --", 2)
    return words


def path_option(key: str, path: Path | str) -> str:
    """A setting that still names the same file after the program has changed directory."""
    return key + "=" + str(Path(path).absolute()).replace(":", "\\:")


def split_options(options: str) -> list[str]:
    return [setting for setting in re.split(r"(?<!\\):", options) if setting.strip()]


def join_options(settings: Iterable[str]) -> str:
    """A blank, which the library drops, keeps a final backslash from escaping the next colon."""
    return ":".join(each + " " * each.endswith("\\") for each in settings if each)


def original_environment() -> dict[str, str]:
    """The environment as it was before Python set LC_CTYPE to get out of the C locale."""
    environment = {key: value for key, value in os.environ.items() if key}
    try:
        entries = Path("/proc/self/environ").read_bytes().split(b"\0")
    except OSError:
        return environment
    environment.pop("LC_CTYPE", None)
    for entry in entries:
        if entry.startswith(b"LC_CTYPE="):
            environment.setdefault("LC_CTYPE", os.fsdecode(entry.partition(b"=")[2]))
    return environment


def preloadable_name(library: Path) -> str:
    """The library's path, or that of a link to it if LD_PRELOAD cannot hold the real one."""
    if not library.is_file():
        raise CommandError(f"{library} is missing: the installed tree must be kept whole")
    if not UNQUOTABLE.search(str(library)):
        return str(library)
    import hashlib

    name = hashlib.sha256(bytes(library)).hexdigest()[:16]
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for parent in (cache, os.environ.get("XDG_RUNTIME_DIR", ""), "/tmp"):
        if not parent.startswith("/") or UNQUOTABLE.search(parent):
            continue
        link = Path(parent, f"stickymalloc-{os.geteuid()}-{name}", library.name)
        if make_private_link(link, library):
            return str(link)
    raise CommandError(
        f"LD_PRELOAD cannot name {library}, which holds a blank, a colon or a dollar, and there "
        "is no place for a link to it: move the tree or set XDG_CACHE_HOME"
    )


def make_private_link(link: Path, target: Path) -> bool:
    """Whoever can write to the link's folder decides what code is loaded."""
    try:
        link.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
        folder = link.parent.lstat()
        is_private = folder.st_uid == os.geteuid() and not folder.st_mode & 0o022
        if not stat.S_ISDIR(folder.st_mode) or not is_private:
            return False
        try:
            link.symlink_to(target)
        except FileExistsError:
            return link.readlink() == target
    except OSError:
        return False
    return True


def preload_environment(library: Path, settings: Iterable[str] = ()) -> dict[str, str]:
    """Our environment, with the library preloaded and `settings` after any options it has."""
    environment = original_environment()
    # Ours goes first, since the first malloc in the list is the one that is used.
    others = re.split(r"[ :]+", environment.get("LD_PRELOAD", ""))
    kept = [other for other in others if other and Path(other).name != library.name]
    environment["LD_PRELOAD"] = ":".join([preloadable_name(library), *kept])
    if options := join_options([environment.get(OPTIONS, ""), *settings]):
        environment[OPTIONS] = options
    return environment


def find_program(name: str) -> Path:
    """Searches PATH, and fails with a shell's exit status."""
    places = [Path(name)] if "/" in name else [Path(d, name) for d in os.get_exec_path()]
    present = [place for place in places if name and os.path.exists(place)]
    for place in present:
        if place.is_file() and os.access(place, os.X_OK):
            return place
    if present:
        raise CommandError(f"cannot run {present[0]}: it is not an executable file", 126)
    raise CommandError(f"cannot run {name}: not found", 127)


def interpreter_of(program: Path) -> Path:
    """The file that runs in the end: for a script, what its first line names, also through env."""
    for _ in range(4):
        try:
            with program.open("rb") as stream:
                match = re.match(rb"#![ \t]*([^\s\0]+)([^\n\0]*)", stream.read(256))
        except OSError:
            break
        if not match or not os.path.isfile(match[1]):
            break
        program = Path(os.fsdecode(match[1]))
        names = [word for word in os.fsdecode(match[2]).split() if not re.match("-|.*=", word)]
        if program.name == "env" and names and (found := shutil.which(names[0])):
            program = Path(found)
    return program


def privilege_of(program: Path) -> str | None:
    """What makes the loader ignore LD_PRELOAD for this file."""
    mode = program.stat().st_mode
    if mode & stat.S_ISUID:
        return "is set-uid"
    if mode & stat.S_ISGID and mode & stat.S_IXGRP:
        return "is set-gid"
    try:
        return "has file capabilities" if os.getxattr(program, "security.capability") else None
    except OSError:
        return None


def is_for_musl(elf: Elf) -> bool:
    return any(name == "libc.so" or name.startswith("libc.musl-") for name in elf.needed)


def preload_obstacle(program: Path, library: Path) -> str | None:
    """Why the preload will not, or may not, take effect in this program."""
    program = interpreter_of(program)
    if privilege := privilege_of(program):
        return (
            f"{program} {privilege}: whenever that gives it privileges, the loader ignores the "
            "preload and it runs unprotected"
        )
    try:
        elf, ours = Elf(program), Elf(library)
        if elf.machine != ours.machine:
            cause = f"is for another architecture ({elf.machine}; the library is {ours.machine})"
        elif elf.interpreter is None and not program.resolve().name.startswith(("ld-", "ld.so")):
            cause = "is statically linked"
        elif is_for_musl(elf) != is_for_musl(ours):
            theirs, own = ("musl", "glibc") if is_for_musl(elf) else ("glibc", "musl")
            return (
                f"{program} is for {theirs} and this library for {own}, so it will run unprotected "
                f"or not at all: build the library with -Dlibc={theirs}"
            )
        elif owner := Program(elf, elf.needed).heap_owner():
            return f"{program} has a malloc of its own, so its heap is not protected ({owner})"
        else:
            return None
    except ElfError:
        return None
    return f"{program} {cause}, so the preload cannot take effect and it runs unprotected"


def outside_our_heap(
    program: Path, words: Sequence[str], environment: Mapping[str, str]
) -> list[str]:
    """A sentence for each kind of memory that the program will not get from malloc."""
    try:
        elf = Elf(interpreter_of(program))
        return list(Program(elf, elf.needed).outside_our_heap(words, environment))
    except ElfError:
        return []
