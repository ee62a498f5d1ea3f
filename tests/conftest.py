"""The fixtures of every test. docs/development.md says how to use them."""

import os
import re
import resource
from collections.abc import Iterator
from pathlib import Path

import pytest

from support import ROOT, Arm64, OtherGlibc, Target, run
from support.kernel import Kernel, Machine
from support.paths import make_once
from support.target import install

resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
# Tests build the same sources in several places.
os.environ["CCACHE_NOHASHDIR"] = "1"
# tools/test-kernel sets this. Only the arm64 tests then run, and on that kernel.
KERNEL = os.environ.get("STICKY_TEST_KERNEL")
# The Debian releases whose glibc is tried beside this machine's. tools/test-glibcs names more.
GLIBCS = os.environ.get("STICKY_TEST_GLIBCS", "bullseye trixie").split()
# tools/test --quick sets this. Only the tests that need no other build and no emulator then run.
QUICK = os.environ.get("STICKY_TEST_QUICK")


def uses_arm64(item: pytest.Function) -> bool:
    """Some tests ask for the fixture only when they run, for a mode that is in their name."""
    return "emulated" in item.fixturenames or bool(re.search(r"(?<!no-)\bmte\b", item.name))


def is_quick(item: pytest.Function) -> bool:
    elsewhere = {"emulated", "arm64", "mte", "built_by_clang", *GLIBCS}
    return elsewhere.isdisjoint([*item.fixturenames, *re.split(r"\W", item.name)])


def pytest_collection_modifyitems(items: list[pytest.Function]) -> None:
    if KERNEL or QUICK:
        items[:] = filter(uses_arm64 if KERNEL else is_quick, items)


def installed_tree(variable: str, directory: Path, *setup_args: str) -> Path:
    if given := os.environ.get(variable):
        prefix = Path(given).resolve()
    else:
        prefix = make_once(directory, lambda place: install(place, *setup_args)) / "prefix"
    assert (prefix / "lib/libstickymalloc.so").is_file(), f"no library is installed in {prefix}"
    return prefix


def native_prefix(session_dir: Path) -> Path:
    return installed_tree("STICKY_TEST_PREFIX", session_dir / "native")


@pytest.fixture(scope="session")
def session_dir(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder that all workers of this run share; see `make_once`."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session")
def native(session_dir: Path) -> Target:
    return Target(native_prefix(session_dir), session_dir / "programs")


def on_glibc_of(release: str, native: Target) -> OtherGlibc:
    root = run(ROOT / "tools/cross/glibc-root", release, timeout=900).check().stdout.strip()
    return OtherGlibc(native.prefix, native.programs, Path(root))


@pytest.fixture(scope="session", params=GLIBCS)
def other_glibc(request: pytest.FixtureRequest, native: Target) -> Target:
    return on_glibc_of(request.param, native)


@pytest.fixture(scope="session", params=["native", *GLIBCS])
def any_glibc(request: pytest.FixtureRequest, native: Target) -> Target:
    return native if request.param == "native" else on_glibc_of(request.param, native)


@pytest.fixture(scope="session")
def emulated(session_dir: Path) -> Arm64:
    cross = f"--cross-file={ROOT / 'tools/cross/aarch64-linux-gnu.ini'}"
    prefix = installed_tree("STICKY_TEST_ARM64_PREFIX", session_dir / "arm64", cross)
    root = run(ROOT / "tools/cross/arm64-root", timeout=900).check().stdout.strip()
    return Arm64(prefix, session_dir / "programs", Path(root), lambda: native_prefix(session_dir))


@pytest.fixture(scope="session")
def kernel(emulated: Arm64, session_dir: Path) -> Iterator[Kernel]:
    machine = Machine(KERNEL or "6.12", emulated, session_dir)
    yield Kernel(**vars(emulated), machine=machine)
    machine.stop()


@pytest.fixture(scope="session")
def arm64(emulated: Arm64, kernel: Kernel) -> Arm64:
    return kernel if KERNEL else emulated


@pytest.fixture(scope="session")
def built_by_clang(session_dir: Path) -> Target:
    arguments = [f"--native-file={ROOT / 'tools/cross/clang.ini'}", "-Dplugin=disabled"]
    prefix = installed_tree("STICKY_TEST_CLANG_PREFIX", session_dir / "clang", *arguments)
    return Target(prefix, session_dir / "programs")


@pytest.fixture(scope="session")
def library(native: Target) -> Path:
    return native.library


@pytest.fixture(scope="session")
def arm64_library(arm64: Arm64) -> Path:
    return arm64.library
