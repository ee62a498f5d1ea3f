"""All the processes that a run starts, also those that leave their parent as daemons do."""

import contextlib
import ctypes
import os
import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
POLL = 0.03
SECONDS_TO_STOP = 3
# For each of the kernel's tables: which column has what value if a socket is waiting for clients,
# and which has its inode.
SOCKET_TABLES = {
    "tcp": (3, "0A", 9),
    "tcp6": (3, "0A", 9),
    "udp": (3, "07", 9),
    "udp6": (3, "07", 9),
    "unix": (3, "00010000", 6),
}


def state_and_parent(folder: Path) -> tuple[str, int]:
    """Of a process or thread in /proc. One that is gone has neither."""
    try:
        state, parent = (folder / "stat").read_bytes().rpartition(b") ")[2].split()[:2]
    except (OSError, ValueError):
        return "", 0
    return state.decode(), int(parent)


def entries(folder: str) -> list[Path]:
    try:
        return [Path(folder, name) for name in os.listdir(folder) if name.isdecimal()]
    except OSError:
        return []


def wait_until(condition: Callable[[], bool], seconds: float, *, steady: float = 0) -> bool:
    """Whether the condition came to hold, for `steady` seconds on end."""
    since = time.monotonic()
    deadline = since + seconds
    while True:
        if not condition():
            since = time.monotonic() + POLL
        elif time.monotonic() - since >= steady or not steady:
            return True
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL)


class Family:
    """Our descendants from now on. The kernel makes orphans among them our own children."""

    def __init__(self) -> None:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        self._others: set[int] = set()
        # A shell that executes us hands on its background jobs.
        self._others = set(self.members())

    def members(self) -> list[int]:
        children: dict[int, list[int]] = {}
        for folder in entries("/proc"):
            children.setdefault(state_and_parent(folder)[1], []).append(int(folder.name))
        found = [os.getpid()]
        for pid in found:
            found += [child for child in children.pop(pid, []) if child not in self._others]
        return found[1:]

    def _states(self) -> set[str]:
        threads = (task for pid in self.members() for task in entries(f"/proc/{pid}/task"))
        return {state_and_parent(thread)[0] for thread in threads}

    def is_alive(self) -> bool:
        return bool(self._states() - {"", "Z"})

    def is_idle(self) -> bool:
        return not self._states() & {"R", "D"}

    def _open_files(self, pid: int) -> Iterator[str]:
        for link in entries(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                yield os.readlink(link)

    def is_listening(self) -> bool:
        files = {file for pid in self.members() for file in self._open_files(pid)}
        for table, (column, value, inode) in SOCKET_TABLES.items():
            with contextlib.suppress(OSError):
                lines = Path("/proc/net", table).read_text(errors="replace").split("\n")[1:]
                rows = (row for row in map(str.split, lines) if len(row) > inode)
                if any(row[column] == value and f"socket:[{row[inode]}]" in files for row in rows):
                    return True
        return False

    def _send(self, number: int) -> bool:
        """Returns whether nobody is left. Signal 0 only collects the dead."""
        members = self.members()
        for pid in members:
            with contextlib.suppress(OSError):
                os.kill(pid, number)
                os.waitpid(pid, os.WNOHANG)
        return not members

    def stop(self) -> list[int]:
        """First politely, so that a server removes its pid file. Returns those that are left."""
        held = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            self._send(signal.SIGTERM)
            if not wait_until(lambda: self._send(0), SECONDS_TO_STOP):
                wait_until(lambda: self._send(signal.SIGKILL), 10 * SECONDS_TO_STOP)
            return self.members()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, held)
