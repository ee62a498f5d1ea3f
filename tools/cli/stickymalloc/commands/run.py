"""Run a program with the library preloaded.

The program takes this command's place, so its exit status, signals and streams are its own.
Settings given here override those in STICKYMALLOC_OPTIONS and the configuration file.
"""

import argparse
import errno
import os
import signal

from stickymalloc import launch
from stickymalloc.errors import CommandError, warn
from stickymalloc.options_help import OPTIONS_HELP

PATH_KEYS = ("policy", "report_dir")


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


def execute(args: argparse.Namespace) -> int:
    words = launch.program_of(args)
    settings: list[str] = args.settings
    if args.mode:
        settings.append(f"mode={args.mode}")
    if args.policy is not None:
        settings.append(launch.path_option("policy", args.policy))
    environment = launch.preload_environment(args.library, settings)
    program = launch.find_program(words[0])
    if obstacle := launch.preload_obstacle(program, args.library):
        warn(obstacle)

    # Python ignores these two for itself, and an ignored signal would outlive the exec.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    path = str(program) if program.parent.name or program.is_absolute() else f"./{program}"
    try:
        try:
            os.execve(path, words, environment)
        except OSError as error:
            if error.errno != errno.ENOEXEC or b"\0" in program.read_bytes()[:256]:
                raise
            # A script without a first line is the shell's, as it is for execvp.
            os.execve("/bin/sh", ["sh", path, *words[1:]], environment)
    except FileNotFoundError as error:
        raise CommandError(f"cannot run {program}: its interpreter is missing", 127) from error
    except OSError as error:
        raise CommandError(f"cannot run {program}: {error.strerror}", 126) from error
