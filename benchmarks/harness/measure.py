"""Runs commands and measures their time and memory."""

import os
import random
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

KIB = 1024
TIMEOUT_SECONDS = 900
PSS_INTERVAL_SECONDS = 0.005
# Nothing else is inherited: a stray LD_PRELOAD or MALLOC_* setting would change the baseline.
BASE_ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LC_ALL": "C"}


class BenchmarkError(Exception):
    """Something could not be measured. The message says why."""


@dataclass(frozen=True)
class Command:
    """A program to measure. `env` is added to a minimal environment."""

    argv: Sequence[str | Path]
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: Path | None = None

    def with_env(self, env: Mapping[str, str]) -> "Command":
        return Command(self.argv, {**self.env, **env}, self.cwd)

    def words(self) -> list[str]:
        """The command as one argument list, so that a wrapper does not get its environment."""
        return ["env", *(f"{key}={value}" for key, value in self.env.items()), *map(str, self.argv)]


@dataclass(frozen=True)
class Run:
    """One finished run."""

    seconds: float
    peak_bytes: int
    stdout: bytes
    stderr: bytes


def find_program(name: str, package: str) -> str:
    """Prefers the system's own program to a version manager's shim."""
    path = shutil.which(name, path="/usr/bin:/usr/sbin:" + os.environ.get("PATH", ""))
    if path is None:
        raise BenchmarkError(f"{name} is missing: install the package {package}")
    return path


def _check_status(
    command: Command, status: int, stderr: bytes, good: Container[int] = (0,)
) -> None:
    if status not in good:
        detail = stderr.decode(errors="replace")[-2000:]
        raise BenchmarkError(f"{shlex.join(command.words())} ended with status {status}\n{detail}")


def run(command: Command, statuses: Container[int] = (0,)) -> Run:
    """Runs the command once. It must exit with one of the statuses."""
    # A child's peak RSS starts at that of the process that made it, so a small one has to.
    gnu_time = find_program("time", "time")
    with (
        tempfile.NamedTemporaryFile() as peak,
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile() as stderr,
    ):
        limit = ["timeout", "--foreground", str(TIMEOUT_SECONDS)]
        start = time.perf_counter()
        status = subprocess.call(
            [gnu_time, "-q", "-f", "%M", "-o", peak.name, *limit, *command.words()],
            env=BASE_ENVIRONMENT,
            cwd=command.cwd,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
        )
        seconds = time.perf_counter() - start
        stdout.seek(0)
        stderr.seek(0)
        errors = stderr.read()
        _check_status(command, status, errors, statuses)
        return Run(seconds, int(peak.read()) * KIB, stdout.read(), errors)


def _proc_field(pid: int, file: str, name: str) -> int:
    try:
        lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    except OSError:  # it has just exited
        return 0
    return sum(int(line.split()[1]) * KIB for line in lines if line.startswith(name + ":"))


def peak_pss(command: Command) -> int:
    """The highest Pss plus page tables, in bytes, of a single process.

    RSS counts a page once for each alias, so this is the fair figure for mode=alias. Sampling slows
    the program, which is why it has a run of its own.
    """
    peak = 0
    with (
        tempfile.TemporaryFile() as stderr,
        subprocess.Popen(
            command.words(),
            env=BASE_ENVIRONMENT,
            cwd=command.cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
        ) as process,
    ):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while process.poll() is None:
            pss = _proc_field(process.pid, "smaps_rollup", "Pss")
            peak = max(peak, pss + _proc_field(process.pid, "status", "VmPTE"))
            if time.monotonic() > deadline:
                process.kill()
            time.sleep(PSS_INTERVAL_SECONDS)
        stderr.seek(0)
        _check_status(command, process.returncode, stderr.read())
    return peak


def interleave(names: Iterable[str], rounds: int, take: Callable[[str], T]) -> dict[str, list[T]]:
    """Calls take(name) once for each name in each round, in a new order every time.

    A machine's speed drifts, so only samples of the same round are compared with each other.
    """
    samples: dict[str, list[T]] = {name: [] for name in names}
    for _ in range(rounds):
        for name in random.sample(list(samples), len(samples)):
            samples[name].append(take(name))
    return samples


def compare(commands: Mapping[str, Command], rounds: int) -> dict[str, list[Run]]:
    """Interleaves the commands, which must all print the same. The first one is the baseline."""
    baseline = next(iter(commands))
    expected = run(commands[baseline])  # also brings the program's files into the page cache

    def take(name: str) -> Run:
        result = run(commands[name])
        if (result.stdout, result.stderr) != (expected.stdout, expected.stderr):
            raise BenchmarkError(
                f"{name} and {baseline} print different things: "
                f"{shlex.join(commands[name].words())}\n{result.stderr.decode(errors='replace')}"
            )
        return result

    return interleave(commands, rounds, take)
