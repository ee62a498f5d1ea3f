"""CPython's own tests give the same results on our heap as on glibc's."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support import Target

# They spend most of their time asleep, so all run at once.
GROUPS = [
    ["test_signal"],
    ["test_subprocess"],
    ["test_io", "test_fileio", "test_bufio", "test_memoryio"],
    ["test_threading", "test_thread", "test_threading_local", "test_threadsignals"],
    ["test_fork1", "test_wait3", "test_wait4", "test_ctypes", "test_mmap", "test_faulthandler"],
]


def outcomes(native: Target, folder: Path, tests: list[str], options: str | None) -> dict[str, str]:
    """What became of each test case. Without options it runs on glibc."""
    folder.mkdir(exist_ok=True)
    record = folder / f"{tests[0]}.xml"
    command = ["/usr/bin/python3", "-m", "test", "-u", "none", "--tempdir", str(folder)]
    command += ["--junit-xml", str(record), *tests]
    env = {"PYTHONMALLOC": "malloc", "TMPDIR": str(folder)}  # so that ours does the work
    preload = options is not None
    result = native.run(
        *command, options=options, preload=preload, env=env, cwd=folder, timeout=900
    )
    assert record.is_file(), result
    assert not result.messages, result
    found = {}
    for case in ElementTree.parse(record).iter("testcase"):
        verdicts = [part.tag for part in case if part.tag in ("failure", "error", "skipped")]
        found[case.attrib["name"]] = verdicts[0] if verdicts else "passed"
    return found


# Strict has every check of the default, and the readers.
@pytest.mark.parametrize("options", ["hardening=strict", "sweep=1"])
def test_same_results_as_on_glibc(native: Target, tmp_path: Path, options: str) -> None:
    def run_group(tests: list[str]) -> dict[str, str]:
        return outcomes(native, tmp_path / "ours", tests, options)

    with ThreadPoolExecutor(len(GROUPS)) as pool:
        results = list(pool.map(run_group, GROUPS))
    assert sum(list(result.values()).count("passed") for result in results) > 1800

    # A case that passes here cannot be worse than on glibc, so only the others are run there.
    for tests, result in zip(GROUPS, results, strict=True):
        others = {name: verdict for name, verdict in result.items() if verdict != "passed"}
        if not others:
            continue
        selection = [word for name in others for word in ("-m", name)]
        on_glibc = outcomes(native, tmp_path / "glibc", [*tests, *selection], None)
        assert others == {name: on_glibc.get(name) for name in others}
