"""Run a program with the library preloaded.

The program takes this command's place, so its exit status, signals and streams are its own.
Settings given here override those in STICKYMALLOC_OPTIONS and the configuration file.
"""

import argparse
import os
from pathlib import Path

from stickymalloc import launch
from stickymalloc.errors import one_line, printable, say, warn
from stickymalloc.options_help import OPTIONS_HELP

PATH_KEYS = ("policy", "report_dir", "profile")


def mode(text: str) -> str:
    return text.strip().lower()


def setting(text: str) -> str:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form key=value")
    if key.strip().lower() in PATH_KEYS and value:
        return launch.path_option(key, value.replace("\\:", ":"))
    return text


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--mode MODE] [--policy FILE] [-o KEY=VALUE]... -- PROGRAM ..."
    parser.epilog = OPTIONS_HELP
    parser.add_argument(
        "--mode", type=mode, choices=launch.MODES, metavar="MODE", help=", ".join(launch.MODES)
    )
    parser.add_argument("--policy", metavar="FILE", help="isolate the sites that this file names")
    parser.add_argument(
        "-o",
        "--option",
        dest="settings",
        action="append",
        default=[],
        type=setting,
        metavar="KEY=VALUE",
        help="set an option, such as track=1; may be repeated",
    )
    launch.add_program_argument(parser)


def is_text(program: Path) -> bool:
    """A script without a first line is the shell's, as it is for execvp."""
    try:
        with program.open("rb") as stream:
            return b"\0" not in stream.read(256)
    except OSError:
        return False


def execute(args: argparse.Namespace) -> int:
    words = launch.program_of(args)
    settings: list[str] = args.settings
    if args.mode:
        settings.append(f"mode={args.mode}")
    if args.policy is not None:
        settings.append(launch.path_option("policy", args.policy))
    if launch.plan_descriptor < 0:
        # A child of another command, such as `check`, has no launcher waiting, and so becomes one.
        launch.restore_signals()
        again = ["stickymalloc", "run", *(f"--option={each}" for each in settings), "--", *words]
        os.execve(launch.launcher, again, launch.original_environment())
    environment = launch.preload_environment(args.library, settings)
    program = launch.find_program(words[0])
    if obstacle := launch.preload_obstacle(program, args.library):
        warn(obstacle)
    else:
        for caveat in launch.outside_our_heap(program, words, environment):
            say(f"note: {caveat}")

    path = str(program) if program.parent.name or program.is_absolute() else f"./{program}"
    variables = environment["LD_PRELOAD"], environment.get(launch.OPTIONS, "")
    shell = "/bin/sh" if is_text(program) else ""
    plan = [*variables, path, one_line(printable(path)), str(len(words)), shell]
    with open(launch.plan_descriptor, "wb") as stream:
        stream.write(b"".join(os.fsencode(entry) + b"\0" for entry in plan))
    # If this process has the library too, its exit must not print counters or reports.
    os._exit(0)
