"""Runs arm64 programs on a real Linux kernel with MTE, in a virtual machine."""

import os
import re
import select
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.paths import ROOT
from support.process import Result, Word, run
from support.target import Arm64

KERNELS = ["6.1", "6.12", "16k"]
MACHINE = (
    "-M virt,mte=on -cpu max,pauth-impdef=on,sve=off,sme=off -smp 1 -m 4G"
    " -nodefaults -display none -serial stdio -no-reboot"
)


def in_order_of_loading(folder: Path, *names: str) -> Iterator[Path]:
    """A module that has no file is built into the kernel."""
    for module in (folder / f"{name}.ko" for name in names):
        if module.is_file():
            needs = re.findall(rb"\0depends=([\w,-]*)\0", module.read_bytes())[0].decode()
            yield from in_order_of_loading(folder, *needs.split(","))
            yield module


class Machine:
    """Boots when it is first used, and again after a program has run out of time."""

    def __init__(self, kernel: str, arm64: Arm64, scratch: Path) -> None:
        self.kernel, self.arm64, self.scratch = kernel, arm64, scratch
        self.qemu: subprocess.Popen[bytes] | None = None

    def make_initrd(self, modules: Path, mounts: Mapping[Path, str]) -> Path:
        disk = Path(tempfile.mkdtemp(dir=self.scratch))
        shutil.copy(
            self.arm64.compile(Path(__file__).with_name("guest.c"), "-static"), disk / "init"
        )
        needed = in_order_of_loading(modules, "virtio_mmio", "9pnet_virtio", "9p")
        for n, module in enumerate(dict.fromkeys(needed)):
            shutil.copy(module, disk / f"{n:02}.ko")
        (disk / "mounts").write_text("".join(f"{how} {place}\n" for place, how in mounts.items()))
        for place in [*mounts, Path("/tmp")]:
            (disk / place.relative_to("/")).mkdir(parents=True, exist_ok=True)
        for name in ["bin", "etc", "lib", "usr"]:
            if not (disk / name).exists():
                (disk / name).symlink_to(self.arm64.root / name)
        run("sh", "-c", "find . | cpio -oH newc -O $PWD.cpio", cwd=disk).check()
        return Path(f"{disk}.cpio")

    def boot(self) -> None:
        found = run(ROOT / "tools/cross/arm64-kernel", self.kernel, timeout=1800).check()
        folder = Path(found.stdout.strip())
        command: list[Word] = [folder / "qemu", *MACHINE.split(), "-kernel", folder / "vmlinuz"]
        mounts = {Path("/proc"): "none proc rw", Path("/dev"): "none devtmpfs rw"}
        for n, path in enumerate(sorted({ROOT, self.arm64.prefix, self.arm64.root, self.scratch})):
            access, cache = ("off", "none") if path == self.scratch else ("on", "loose")
            command += [
                "-fsdev",
                f"local,id=f{n},security_model=none,readonly={access},path={path}",
            ]
            command += ["-device", f"virtio-9p-device,fsdev=f{n},mount_tag=f{n}"]
            mounts[path] = f"f{n} 9p trans=virtio,msize=512000,cache={cache}"
        command += ["-initrd", self.make_initrd(folder / "modules", mounts)]
        command += ["-append", "console=ttyAMA0 loglevel=1 panic=-1 cryptomgr.notests"]
        self.qemu = subprocess.Popen(
            [str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.ask("", f"booting Linux {self.kernel}", 600)

    def ask(self, line: str, what: str, timeout: float) -> int:
        """Types `line` on the console, and returns the status that the guest answers."""
        assert self.qemu and self.qemu.stdin and self.qemu.stdout
        os.write(self.qemu.stdin.fileno(), line.encode())
        console, deadline = b"", time.monotonic() + timeout
        while not (answer := re.search(rb"\ndone (\d+)\r?\n", console)):
            ready = select.select([self.qemu.stdout], [], [], max(deadline - time.monotonic(), 0))
            more = os.read(self.qemu.stdout.fileno(), 4096) if ready[0] else b""
            if not more:
                self.stop()
                why = "the machine stopped" if ready[0] else f"no end after {timeout} s"
                raise AssertionError(f"{what}: {why}\n{console.decode(errors='replace')}")
            console += more
        return os.waitstatus_to_exitcode(int(answer[1]))

    def run(
        self, argv: list[str], env: Mapping[str, Word], stdin: str, cwd: Path, timeout: float
    ) -> Result:
        if not self.qemu:
            self.boot()
        job = Path(tempfile.mkdtemp(dir=self.scratch))
        words = [str(cwd), *argv, "\1", *(f"{key}={value}" for key, value in env.items())]
        for name, text in {
            "command": "\0".join([*words, ""]),
            "0": stdin,
            "1": "",
            "2": "",
        }.items():
            (job / name).write_text(text)
        status = self.ask(f"{job}\n", shlex.join(argv), timeout)
        return Result(argv, status, *((job / name).read_text(errors="replace") for name in "12"))

    def stop(self) -> None:
        if self.qemu:
            self.qemu.kill()
            self.qemu.communicate()
        self.qemu = None


@dataclass(frozen=True, kw_only=True)
class Kernel(Arm64):
    """The guest can read the source and the installed tree, and write in pytest's folders."""

    machine: Machine

    def run(
        self,
        *argv: Word,
        options: str | None = None,
        preload: bool = True,
        env: Mapping[str, Word] | None = None,
        stdin: str = "",
        cwd: Path | None = None,
        timeout: float = 120,
    ) -> Result:
        if self.page_size or not self.cpu.startswith("max"):
            pytest.skip("only qemu-user can change the CPU or the page size")
        settings: dict[str, Word] = {"PATH": "/usr/bin:/bin"}
        if preload:
            settings["LD_PRELOAD"] = self.library
        if options is not None:
            settings["STICKYMALLOC_OPTIONS"] = options
        words = [str(word) for word in argv]
        return self.machine.run(words, {**settings, **(env or {})}, stdin, cwd or ROOT, timeout)
