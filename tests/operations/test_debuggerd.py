"""On Android a fatal report reaches debuggerd. Here stand-ins play bionic and debuggerd."""

import signal
from pathlib import Path

import pytest

from shipping.source import library_variant
from support import ROOT, Target

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def bionic(session_dir):
    prefix = library_variant(session_dir / "bionic", "-Dlibc=bionic", "-Db_lundef=false")
    return Target(prefix, session_dir / "programs")


@pytest.mark.parametrize(("env", "death"), [({}, signal.SIGABRT), ({"FAULT": 1}, signal.SIGSEGV)])
@pytest.mark.parametrize(
    ("case", "option"),
    [("mistake", 0), ("mistake", 1), *(("collector_returns", n) for n in (0, 1))],
)
def test_debuggerd_gets_the_signal_once(bionic, case, option, env, death):
    shared = ["-shared", "-fPIC"]
    libc = bionic.compile(ROOT / "tests/android/bionic_stand_in.c", *shared, "-Wl,-soname,libc.so")
    # The last of the preloads is the first to start.
    preloads = f"{bionic.library}:{libc}:{bionic.compile(HERE / 'debuggerd.c', *shared)}"
    app, env = bionic.compile(HERE / "daemon.c"), {**env, "LD_PRELOAD": preloads}
    result = bionic.run(app, case, options=f"crash_handlers={option}", env=env)
    collector = f"collector got {death}\n" * (option and case != "mistake")
    result.assert_report(".*", f"source lines.*\ntombstone for {death}\n{collector}$", by=death)
    assert f"abort message: stickymalloc: {result.messages[0]}\n" in result.stdout
