"""A machine of one test's own: a mount namespace with its own /etc, /dev, /run and /var/log."""

import contextlib
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from support import Result, Target, run
from support.process import Word

ENTER = """
mount -t tmpfs tmpfs /run
for device in null urandom; do mount --bind "/dev/$device" "$0/dev/$device"; done
mount --bind "$0/log" /var/log
mount --rbind "$0/dev" /dev && mount --bind "$0/etc" /etc && exec "$@"
"""


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it did not happen within a minute"
        time.sleep(0.02)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def started(*words: Word) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen([str(word) for word in words], process_group=0) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, 9)


class Machine:
    def __init__(self, target: Target, folder: Path) -> None:
        self.target, self.folder = target, folder
        self.etc, self.log_socket = folder / "etc", folder / "dev/log"
        self.config = self.etc / "stickymalloc.conf"
        for name in ("etc", "dev", "log"):
            (folder / name).mkdir(mode=0o755)
        for name in ("null", "urandom"):
            (folder / "dev" / name).touch()

    def inside(self, *words: Word) -> list[Word]:
        return ["unshare", "--mount", "sh", "-ec", ENTER, self.folder, *words]

    def run(self, *words: Word, options: str = "") -> Result:
        """With the library preloaded, and no other variable than its options."""
        variables = [f"LD_PRELOAD={self.target.library}", f"STICKYMALLOC_OPTIONS={options}"]
        return run(*self.inside("env", "-i", *variables, *words))

    @contextlib.contextmanager
    def rsyslog(self) -> Iterator[Path]:
        """Gives the file that the daemon writes."""
        log, settings = self.folder / "messages", self.folder / "rsyslog.conf"
        log.touch()
        settings.write_text(f'module(load="imuxsock")\n*.* action(type="omfile" file="{log}")\n')
        words = self.inside("/usr/sbin/rsyslogd", "-n", "-iNONE", "-f", settings)
        with started("env", "-u", "NOTIFY_SOCKET", *words):
            wait_for(self.log_socket.exists)
            yield log
