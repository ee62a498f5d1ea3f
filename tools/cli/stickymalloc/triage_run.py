"""Runs the program under triage, as often as needed and with the same input each time."""

import contextlib
import os
import signal
import stat
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

from stickymalloc import launch, options, report_files, triage_census
from stickymalloc.errors import CommandError, warn
from stickymalloc.reports import Report
from stickymalloc.triage_family import Family, wait_until

# Whatever the configuration file says, a run ends at its first report and leaves it with us.
SETTINGS = "sample=0:on_error=abort:report_to=stderr:exit_code=none:crash_handlers=0:symbolize=0"
FILE_MARK = "@@"
# How long processes must have been asleep to count as ready or done, and how long that is awaited.
QUIET = 0.25
QUIET_WITHOUT_SOCKET = 5
LONGEST_WAIT_FOR_QUIET = 10


class Input:
    """Our standard input. A pipe is read only as the program takes it, since it may never end."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []
        self._lock = threading.Lock()
        self._start: int | None = None
        try:
            mode = os.fstat(0).st_mode
        except OSError:
            mode = 0
        if stat.S_ISREG(mode):
            self._start = os.lseek(0, 0, os.SEEK_CUR)
        self._is_stream = stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)

    def rewind(self) -> int | None:
        """What the next run takes as its standard input."""
        if self._start is not None:
            os.lseek(0, self._start, os.SEEK_SET)
        return subprocess.PIPE if self._is_stream else None

    def _chunk(self, index: int) -> bytes:
        if index >= len(self._chunks):
            with self._lock:
                if index >= len(self._chunks):
                    self._chunks.append(os.read(0, 1 << 16))
        return self._chunks[index]

    def feed(self, pipe: IO[bytes]) -> None:
        with contextlib.suppress(OSError), pipe:
            index = 0
            while chunk := memoryview(self._chunk(index)):
                while chunk:
                    chunk = chunk[os.write(pipe.fileno(), chunk) :]
                index += 1


class Case(NamedTuple):
    """One way to meet the bug. With neither member, it is our own standard input."""

    trigger: str | None = None
    file: Path | None = None


def ending_of(status: int | None) -> str:
    if status is None:
        return "ran out of time (see --timeout)"
    if status < 0:
        return f"died by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


@dataclass
class Outcome:
    crashed: bool
    ending: str  # what "the program" did
    reports: list[Report]
    census: triage_census.Census
    last_words: str  # the end of its stderr
    obstacle: str  # what may have kept the trigger from reaching the bug


def start(words: list[str], **how: Any) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(words, stdout=subprocess.DEVNULL, bufsize=0, **how)
    except OSError as error:
        raise CommandError(f"cannot run {words[0]}: {error.strerror}", 126) from error


def tail_of(file: Path) -> bytes:
    with file.open("rb") as stream:
        stream.seek(max(stream.seek(0, os.SEEK_END) - (1 << 16), 0))
        return stream.read()


def last_lines(file: Path) -> str:
    return "\n".join(tail_of(file).decode(errors="replace").splitlines()[-3:])


class Runner:
    def __init__(self, words: list[str], library: Path, timeout: float) -> None:
        self._words, self._library, self._timeout = words, library, timeout
        self._input, self._family = Input(), Family()
        if obstacle := launch.preload_obstacle(launch.find_program(words[0]), library):
            raise CommandError(f"cannot triage: {obstacle}")

    def is_switched_off(self) -> bool:
        program = launch.interpreter_of(launch.find_program(self._words[0])).resolve()
        return options.explain(str(program), os.environ).values.get("mode") == "off"

    def _wait(self, child: subprocess.Popen[bytes]) -> int | None:
        try:
            return child.wait(self._timeout)
        except subprocess.TimeoutExpired:
            return None

    def _settle(self, quiet: float = QUIET) -> None:
        if self._family.is_alive():
            wait_until(self._family.is_idle, LONGEST_WAIT_FOR_QUIET, steady=quiet)

    def _run_alone(self, file: Path | None, **how: Any) -> tuple[int | None, str, str]:
        if file is None:
            child = start(self._words, stdin=self._input.rewind(), **how)
        else:
            words = [word.replace(FILE_MARK, str(file)) for word in self._words]
            with file.open("rb") as stream:
                child = start(words, stdin=stream, **how)
        if child.stdin is not None:
            threading.Thread(target=self._input.feed, args=[child.stdin], daemon=True).start()
        if (status := self._wait(child)) is not None:
            self._settle()
        return status, ending_of(status), ""

    def _wait_for_server(self) -> None:
        family, last_busy = self._family, time.monotonic()

        def is_up() -> bool:
            nonlocal last_busy
            last_busy = last_busy if family.is_idle() else time.monotonic()
            has_waited = time.monotonic() - last_busy > QUIET_WITHOUT_SOCKET
            return family.is_listening() or has_waited or not family.is_alive()

        if not wait_until(is_up, self._timeout):
            raise CommandError("the server neither listens nor comes to rest (see --timeout)")
        self._settle()

    def _run_server(self, trigger: str, folder: Path, **how: Any) -> tuple[int | None, str, str]:
        server = start(self._words, stdin=subprocess.DEVNULL, start_new_session=True, **how)
        self._wait_for_server()
        # The trigger might reach another copy of the server, which is what has the port.
        if not self._family.is_alive():
            ending = f"{ending_of(server.poll())} before the trigger was run"
            return server.poll(), ending, f"the server {ending}"
        with (folder / "trigger").open("wb") as errors:
            environment = launch.original_environment()
            shell = ["/bin/sh", "-c", trigger]
            status = self._wait(
                start(shell, stdin=subprocess.DEVNULL, stderr=errors, env=environment)
            )
        self._settle(2 * QUIET)
        state = "went on running" if self._family.is_alive() else ending_of(server.poll())
        said = f": {last_lines(folder / 'trigger')}".rstrip(": ") if status else ""
        result = f"the trigger {ending_of(status)}{said}"
        # A trigger also fails when it has brought the server down.
        has_failed = status != 0 and not server.poll()
        return server.poll() or 0, f"{state}, and {result}", result * has_failed

    def run(self, case: Case, *settings: str) -> Outcome:
        with triage_census.report_dir("triage-") as reports:
            folder = reports.parent
            for private in ("stderr", "trigger"):
                (folder / private).touch(0o600)
            common = [SETTINGS, launch.path_option("report_dir", reports)]
            environment = launch.preload_environment(self._library, [*common, *settings])
            try:
                with (folder / "stderr").open("ab") as errors:
                    how: dict[str, Any] = {"env": environment, "stderr": errors}
                    status, ending, obstacle = (
                        self._run_alone(case.file, **how)
                        if case.trigger is None
                        else self._run_server(case.trigger, folder, **how)
                    )
                # A program that has changed its root can only write to stderr.
                found = report_files.load(reports, warn) or report_files.parse(
                    tail_of(folder / "stderr"), "stderr", warn
                )
                census = triage_census.load(reports)
            finally:
                if left := self._family.stop():
                    warn(f"these processes could not be ended: {', '.join(map(str, left))}")
            last_words = last_lines(folder / "stderr")
            return Outcome((status or 0) < 0, ending, found, census, last_words, obstacle)
