"""Unmodified programs give the same output as on glibc."""

from pathlib import Path

import pytest

SCRIPTS = Path(__file__).with_name("scripts")
COMMANDS = {
    "python3": ["/usr/bin/python3", SCRIPTS / "work.py", "--processes"],
    "perl": ["perl", SCRIPTS / "work.pl"],
    "lua": ["lua5.4", SCRIPTS / "work.lua"],
    "sqlite3": ["sqlite3", ":memory:", f".read '{SCRIPTS / 'work.sql'}'"],
    "bash and git": ["bash", SCRIPTS / "work.sh"],
    "clang": ["clang++-19", "-O1", "-w", "-S", "-o-", f"-I{SCRIPTS.parents[1]}"]
    + ["-std=c++20", SCRIPTS.with_name("mistakes.cpp")],
    "node": ["node", SCRIPTS / "work.js"],
    "java": ["java", "-Xmx256m", SCRIPTS / "Work.java"],
}


@pytest.mark.parametrize("name", COMMANDS)
def test_native(native, name, tmp_path):
    def output(label, **arguments):
        (tmp_path / label).mkdir()
        env = {"PYTHONMALLOC": "malloc"}
        result = native.run(*COMMANDS[name], env=env, cwd=tmp_path / label, **arguments)
        return result.assert_clean().stdout

    expected = output("glibc", preload=False)
    assert expected
    assert output("default") == expected
    assert output("alias", options="mode=alias") == expected
    assert output("sweep", options="sweep=1") == expected


@pytest.mark.parametrize("options", ["mte_check=sync", "mte_check=async:neighbours=2"])
@pytest.mark.parametrize("name", ["python3", "lua", "sqlite3"])
def test_arm64(native, arm64, name, options):
    program, *arguments = (word for word in COMMANDS[name] if word != "--processes")
    expected = native.run(program, *arguments, preload=False).check().stdout
    env = {"PYTHONMALLOC": "malloc", "PYTHONHOME": arm64.root / "usr"}
    program = arm64.root / "usr/bin" / Path(program).name
    result = arm64.run(program, *arguments, options=f"mode=mte:{options}", env=env, timeout=300)
    assert result.assert_clean().stdout == expected
