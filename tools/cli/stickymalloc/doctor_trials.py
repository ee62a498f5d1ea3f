"""Deliberate mistakes, made by small Python processes so that no compiler is needed."""

import re
import resource
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from stickymalloc import launch, report_text

PRELUDE = """
import ctypes as C
libc = C.CDLL(None)
malloc = C.CFUNCTYPE(C.c_void_p, C.c_size_t)(("malloc", libc))
free = C.CFUNCTYPE(None, C.c_void_p)(("free", libc))
memcpy = C.CFUNCTYPE(None, C.c_void_p, C.c_void_p, C.c_size_t)(("memcpy", libc))
def store(address): C.c_ubyte.from_address(address).value = 0
"""
CORRECT_USE = """
p = malloc(13); store(p + 12); memcpy(p, bytes(13), 13); free(p)
libc.sticky_mode.restype = C.c_char_p
print(libc.sticky_mode().decode())
"""
# The trials must end at their first report, and leave none among the user's real ones.
FOR_TRIALS = (
    "on_error=abort:report_dir=:profile=:report_to=stderr:exit_code=none:stats=0:verbose=0:leaks=0"
)
TIMEOUT = 60


class Mistake(NamedTuple):
    description: str
    kind: str
    code: str


MISTAKES = [
    Mistake("a write one byte too far", "heap-overflow", "p = malloc(13); store(p + 13); free(p)"),
    Mistake("a memcpy that is too long", "heap-overflow", "memcpy(malloc(24), bytes(25), 25)"),
    Mistake("a second free", "double-free", "p = malloc(3000); free(p); free(p)"),
    Mistake(
        "a write to a freed buffer", "use-after-free", "p = malloc(1 << 20); free(p); store(p)"
    ),
]


class Outcome(NamedTuple):
    good: bool
    text: str


def run_trial(
    library: Path, code: str, *extra: str, variables: dict[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    environment = launch.preload_environment(library) | (variables or {})
    environment[launch.OPTIONS] = launch.join_options(
        [environment.get(launch.OPTIONS, ""), FOR_TRIALS, *extra]
    )
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    command = [sys.executable, "-IBS", "-c", PRELUDE + code]
    try:
        return subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=TIMEOUT,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", f"no answer in {TIMEOUT} seconds")


def chosen_mode(library: Path, *extra: str, variables: dict[str, str] | None = None) -> Outcome:
    """The mode that a correct program runs in, or why it does not run."""
    done = run_trial(library, CORRECT_USE, *extra, variables=variables)
    if done.returncode == 0:
        return Outcome(True, done.stdout.strip())
    cause = re.search(r"^(?:stickymalloc: |ERROR: )(.*)", done.stderr, re.MULTILINE)
    last_line = done.stderr.strip().rpartition("\n")[2]
    return Outcome(False, cause[1] if cause else last_line or f"status {done.returncode}")


def try_mistake(library: Path, mistake: Mistake) -> Outcome:
    """Only our own report counts: libc's malloc, or chance, may end a process too."""
    done = run_trial(library, mistake.code)
    kinds = [report.kind for report in report_text.parse(done.stderr, "trial")]
    if done.returncode < 0 and kinds and kinds[0] in (mistake.kind, "tag-mismatch"):
        return Outcome(True, f"stopped ({kinds[0]})")
    return Outcome(False, "NOT stopped by stickymalloc")
