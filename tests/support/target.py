"""An installed tree for one architecture, with the means to build and run programs on it."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from support.paths import ROOT, make_once
from support.process import Result, Word, run


def install(directory: Path, *setup_args: Word, source: Path = ROOT) -> Path:
    """Builds the project in `directory` as a user would, and returns the prefix."""
    build, prefix = directory / "build", directory / "prefix"
    run("meson", "setup", build, source, f"--prefix={prefix}", "--libdir=lib", *setup_args).check()
    run("meson", "install", "-C", build, timeout=1200).check()
    return prefix


@dataclass(frozen=True)
class Target:
    prefix: Path
    programs: Path  # where compiled programs are kept for the session

    @property
    def library(self) -> Path:
        return self.prefix / "lib" / "libstickymalloc.so"

    @property
    def bin(self) -> Path:
        return self.prefix / "bin"

    def compiler(self, cc: str, cxx: bool) -> list[Word]:
        commands: dict[str, Word] = {
            "gcc": "g++" if cxx else "gcc",
            "clang": "clang++-19" if cxx else "clang-19",
            "sticky-cc": self.bin / ("sticky-c++" if cxx else "sticky-cc"),
        }
        return [commands.get(cc, cc)]

    def compile(self, source: Path, *flags: Word, cc: str = "gcc", link: bool = False) -> Path:
        """Builds a program (or, with -shared or -c, another file) once for each session.

        `cc` is gcc, clang, sticky-cc or a command; a .cpp source selects the C++ twin. `flags`
        come last, so they can override the defaults and name more sources and libraries.
        `link` links the library, for programs that call its API.
        """
        cxx = source.suffix == ".cpp"
        command = [*self.compiler(cc, cxx), "-std=gnu++20" if cxx else "-std=gnu17"]
        command += ["-O1", "-g", "-pthread", "-U_FORTIFY_SOURCE"]
        command += [] if cc == "sticky-cc" else ["-fno-builtin"]
        command += [f"-I{self.prefix / 'include'}", f"-I{ROOT / 'tests'}", source, *flags]
        if link:
            lib = self.library.parent
            command += [f"-L{lib}", f"-Wl,-rpath,{lib}", "-Wl,--no-as-needed", "-lstickymalloc"]
        key = hashlib.sha256(repr(command).encode() + source.read_bytes()).hexdigest()[:16]
        output = self.programs / key / source.stem
        make_once(output.parent, lambda _: run(*command, "-o", output, timeout=600).check())
        return output

    def command(self, argv: list[Word], env: dict[str, Word]) -> tuple[list[Word], dict[str, Word]]:
        """The host's command and environment that give a program `argv` and `env`."""
        return argv, env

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
        """Runs a program with the library preloaded and `options` as STICKYMALLOC_OPTIONS."""
        settings: dict[str, Word] = {"LD_PRELOAD": self.library} if preload else {}
        if options is not None:
            settings["STICKYMALLOC_OPTIONS"] = options
        command, host_env = self.command(list(argv), {**settings, **(env or {})})
        return run(*command, env=host_env, stdin=stdin, cwd=cwd, timeout=timeout)


@dataclass(frozen=True)
class OtherGlibc(Target):
    """Programs are built for the glibc in `root` and name its loader. The library is the same."""

    root: Path

    def compiler(self, cc: str, cxx: bool) -> list[Word]:
        folders = [self.root / top / "x86_64-linux-gnu" for top in ("lib", "usr/lib")]
        return [
            *super().compiler(cc, cxx),
            f"--sysroot={self.root}",
            *(word for folder in folders for word in (f"-B{folder}", f"-Wl,-rpath,{folder}")),
            f"-Wl,--dynamic-linker={folders[0]}/ld-linux-x86-64.so.2,--disable-new-dtags",
            "-Wl,--push-state,--no-as-needed,-ldl,--pop-state",  # apart from libc before 2.34
        ]


@dataclass(frozen=True)
class Arm64(Target):
    """Programs run under qemu-user, on the libraries and programs of Debian's arm64 in `root`."""

    root: Path
    native_prefix: Callable[[], Path]  # a cross build has no sticky-cc of its own
    cpu: str = "max,sve=off"
    page_size: int | None = None

    def on(self, *, cpu: str | None = None, page_size: int | None = None) -> "Arm64":
        """The same tree on another machine. cortex-a72 and neoverse-n1 have no MTE."""
        return replace(self, cpu=cpu or self.cpu, page_size=page_size or self.page_size)

    @property
    def qemu(self) -> list[str]:
        pages = ["-p", str(self.page_size)] if self.page_size else []
        # The library signs its return addresses, and qemu's usual cipher for that is very slow.
        cpu = self.cpu + (",pauth-impdef=on" if self.cpu.startswith("max") else "")
        return ["qemu-aarch64", "-cpu", cpu, "-L", str(self.root), *pages]

    def compiler(self, cc: str, cxx: bool) -> list[Word]:
        if cc == "gcc":
            return ["aarch64-linux-gnu-g++" if cxx else "aarch64-linux-gnu-gcc"]
        host = Target(self.native_prefix() if cc == "sticky-cc" else self.prefix, self.programs)
        return [*host.compiler(cc, cxx), "--target=aarch64-linux-gnu"]

    def command(self, argv: list[Word], env: dict[str, Word]) -> tuple[list[Word], dict[str, Word]]:
        # The loader's variables must reach the guest alone. -E cannot carry a comma, so the
        # others are inherited.
        guest = {key: value for key, value in env.items() if key.startswith("LD_")}
        passed = [word for key, value in guest.items() for word in ("-E", f"{key}={value}")]
        return [*self.qemu, *passed, *argv], {key: env[key] for key in env.keys() - guest.keys()}
