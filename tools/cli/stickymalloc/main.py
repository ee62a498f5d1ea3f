"""Finds the subcommand and runs it."""

import argparse
import contextlib
import importlib
import io
import os
import signal
import sys
from pathlib import Path

from stickymalloc import commands
from stickymalloc.errors import CommandError, say
from stickymalloc.options_help import OPTIONS_HELP


def build_parser(version: str, first_word: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="stickymalloc",
        description="Run programs on the stickymalloc heap, and make sense of what it reports.",
        epilog=f"{OPTIONS_HELP}\n`stickymalloc COMMAND --help` and stickymalloc(1) say more.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"stickymalloc {version}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    names = sorted(file.stem for file in Path(commands.__file__).parent.glob("[a-z]*.py"))
    # `run` stands in front of every start of a program, so it does not wait for the others to load.
    for name in [first_word] if first_word in names else names:
        module = importlib.import_module(f"{commands.__name__}.{name}")
        description = module.__doc__ or ""
        subparser = subparsers.add_parser(
            name,
            help=description.partition("\n")[0],
            description=description,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.configure(subparser)
        subparser.set_defaults(execute=module.execute)
    return parser


def main(version: str, library: Path) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    parser = build_parser(version, sys.argv[1] if len(sys.argv) > 1 else "")
    try:
        try:
            args = parser.parse_args()
            args.library = library
            status: int = args.execute(args)
        finally:
            if sys.stdout is not None:
                sys.stdout.flush()
    except CommandError as error:
        say(f"error: {error}")
        return error.status
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        if sys.stdout is not None:
            with contextlib.suppress(OSError):  # or Python tries to write it again at exit
                sys.stdout.close()
        return 1
    except MemoryError:
        say("error: there is not enough memory for this input")
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status
