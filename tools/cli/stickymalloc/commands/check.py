"""Look for memory bugs and leaks in a program and its children.

Every heap object lies against a guard page, libc's calls are checked, and guards and leaks are
checked at exit. The program goes on after a bug where it can. Reports, with source lines, and a
summary go to stderr. The exit status is 23 if anything was reported, and else the program's own.

-o sample_side=front looks for underflows in place of overflows, -o leaks=0 leaves leaks out, and
-o report_dir=DIR keeps the reports as JSON.
"""

import argparse
import os
import resource
import signal
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from stickymalloc import launch, triage_census
from stickymalloc.check_findings import Findings
from stickymalloc.check_summary import summary
from stickymalloc.commands import run
from stickymalloc.errors import CommandError, say

REPORTED = 23
# `strict` has the checks of libc's readers, and those at exit.
SETTINGS = (
    "sample=1:hardening=strict:leaks=1:allocator_mismatch=1:on_error=log:exit_code=none:symbolize=0"
)
# These make Python, GLib, libstdc++ and PHP take each object from malloc and not from a pool.
NO_POOLS = {
    "PYTHONMALLOC": "malloc",
    "G_SLICE": "always-malloc",
    "GLIBCXX_FORCE_NEW": "1",
    "USE_ZEND_ALLOC": "0",
}
PASSED_ON = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
}
SECONDS_BETWEEN_LOOKS = 0.2


def configure(parser: argparse.ArgumentParser) -> None:
    run.configure(parser)


def options_in(settings: list[str]) -> dict[str, str]:
    """The last value that each is given."""
    pairs = (part.partition("=") for text in settings for part in launch.split_options(text))
    return {key.strip().lower(): value.replace("\\:", ":") for key, _, value in pairs}


def become_program(args: argparse.Namespace) -> NoReturn:
    status = 126
    try:
        run.execute(args)
    except CommandError as error:
        say(f"error: {error}")
        status = error.status
    finally:
        os._exit(status)


def run_and_watch(args: argparse.Namespace, look: Callable[[], None]) -> int:
    """Returns the program's status, which is negative for death by a signal."""
    awaited = {*PASSED_ON, signal.SIGCHLD}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGCHLD, on_child)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        become_program(args)
    while (ended := os.waitpid(child, os.WNOHANG))[0] == 0:
        look()
        sent = signal.sigtimedwait(awaited, SECONDS_BETWEEN_LOOKS)
        # What the terminal sends has reached the program already.
        if sent and sent.si_signo in PASSED_ON and sent.si_code <= 0:
            os.kill(child, sent.si_signo)
    while signal.sigtimedwait(awaited, 0):
        pass
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return os.waitstatus_to_exitcode(ended[1])


def die_by(number: int) -> None:
    """A core file of this command would overwrite the program's."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)


def execute(args: argparse.Namespace) -> int:
    launch.find_program(launch.program_of(args)[0])
    kept = options_in(args.settings).get("report_dir")
    if kept and not (os.path.isdir(kept) and os.access(kept, os.W_OK | os.X_OK)):
        raise CommandError(f"report_dir={kept}: it is not a folder that can be written", 2)
    for name, value in NO_POOLS.items():
        os.environ.setdefault(name, value)

    with triage_census.report_dir("check-") as folder:
        delivery = ["report_to=dir", launch.path_option("report_dir", folder)]
        args.settings = [SETTINGS, *args.settings, *delivery]
        findings = Findings(folder, Path(kept) if kept else None)
        status = run_and_watch(args, findings.show_new_bugs)
        census = triage_census.load(folder, with_sites=False)
        findings.show_the_rest(census)

    options = options_in([os.environ.get(launch.OPTIONS, ""), *args.settings])
    for line in summary(findings, census, status, options):
        say(line)
    if findings.has_any():
        return REPORTED
    if status < 0:
        die_by(-status)
    return status if status >= 0 else 128 - status
