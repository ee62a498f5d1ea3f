"""What `stickymalloc doctor` knows of running processes."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT, run

sys.path.insert(0, str(ROOT / "tools/cli"))
from stickymalloc import doctor_process, options, reader

SOURCE = Path(__file__).with_name("waiter.c")
SITE = next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if "SITE" in line)


@pytest.fixture
def start(library):
    with contextlib.ExitStack() as stack:

        def process(program, options="", **variables):
            env = {"LD_PRELOAD": library, "STICKYMALLOC_OPTIONS": options, **variables}
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
            child = stack.enter_context(subprocess.Popen([program], env=env, **pipes))
            child.stdin.write(b"x" * (program == "cat"))
            child.stdout.read(1)
            return child.pid

        yield process


def everything(command):
    listing = json.loads(command("doctor", "--all", "--json").check().stdout)
    return {process["pid"]: process for process in listing["processes"]}


def test_all_processes(native, command, start, tmp_path):
    waiter = shutil.copy(native.compile(SOURCE), tmp_path / "wai\x1b[2J\nter")
    old = Path(shutil.copy(native.library, tmp_path))
    (tmp_path / "conf").write_text("stickymalloc-config 1\n[wai*]\nmode = off\n")
    pids = [
        start("cat", "hardening=strict"),
        start("cat", LD_PRELOAD=""),
        start(waiter, STICKYMALLOC_CONFIG=tmp_path / "conf"),
        start(waiter, "mode=alias", LD_PRELOAD=old),
    ]
    old.unlink()
    found = everything(command)
    keys = ("protected", "mode", "hardening", "loaded_by", "library_replaced")
    assert [tuple(found[pid][key] for key in keys) for pid in pids] == [
        (True, "redzone", "strict", "LD_PRELOAD", False),
        (False, None, None, None, False),
        (False, "off", "default", "unknown", False),
        (True, "alias", "default", "unknown", True),
    ]
    table = command("doctor", "--all").check().stdout
    rows = {line.split()[0]: line for line in table.splitlines()}
    assert ("replaced" in rows[str(pids[3])], "\x1b" in table) == (True, False)
    one = json.loads(command("doctor", "--json", pids[0]).check().stdout)
    assert (one["ok"], one["processes"], one["library"]["hardening"]) == (
        True,
        [found[pids[0]]],
        "default",
    )


def test_what_weakens_protection_is_shown(command, start, tmp_path):
    (tmp_path / "conf").write_text("stickymalloc-config 1\npolicy = absent\n")
    without, logging = (
        start("cat", STICKYMALLOC_CONFIG=tmp_path / "conf"),
        start("cat", "on_error=log"),
    )
    found = everything(command)
    assert (found[without]["protected"], found[logging]["protected"]) == (False, True)
    assert "could not be had" in found[without]["verdict"]
    assert "on_error=log" in found[logging]["verdict"]


def test_doctor_reads_what_config_check_foretells(command, start, tmp_path):
    settings = "sweep=1\nreport_to=syslog,stderr\nexit_code=0\nreport_dir=.\nsample_side=front\n"
    (tmp_path / "conf").write_text(f"stickymalloc-config 1\nmode=redzone\n{settings}")
    pid = start("cat", STICKYMALLOC_CONFIG=tmp_path / "conf")
    process = everything(command)[pid]
    shown = command("config", "check", tmp_path / "conf", "--program", "cat").check().stdout
    foretold = dict(re.findall(r"^  (\w+) = (.*)", shown.partition("and gets")[2], re.MULTILINE))
    assert (process["options_from"], foretold["report_to"]) == ("process", "stderr,syslog")
    assert foretold.items() <= process["options"].items()
    assert re.search(r"sweep: +on\n", command("doctor", pid).check().stdout)


def test_the_record_of_a_process_that_still_runs_0_2_0():
    data = b"\0\0stickymalloc-options=1\0policy_crc=7\0did_without=1\0mode=alias\0\0"
    record = options.find_record(lambda *_: data, 0, len(data))
    assert record == options.Record({"mode": "alias"}, policy_crc=7, did_without=True)


def test_without_the_right_to_read_its_memory(library, start, monkeypatch, tmp_path):
    (tmp_path / "conf").write_text("stickymalloc-config 1\n[cat]\nmode = off\n")
    monkeypatch.setattr(doctor_process, "recorded_options", lambda *_: None)
    monkeypatch.setattr(reader, "program", library.parent / "stickymalloc/reader")
    process = doctor_process.inspect(start("cat", STICKYMALLOC_CONFIG=tmp_path / "conf"), library)
    assert (process.protected, process.options_from) == (False, "environment")


def test_a_policy_that_no_longer_fits_is_not_protection(native, command, start, tmp_path):
    program, policy = tmp_path / "waiter", tmp_path / "policy"
    shutil.copy(native.compile(SOURCE), program)
    command("policy", "add", "-o", policy, "--binary", program, f"waiter.c:{SITE}").check()
    before = start(program, f"policy={policy}")
    program.unlink()
    shutil.copy(native.compile(SOURCE, "-O0"), program)
    after = start(program, f"policy={policy}")
    assert everything(command)[before]["protected"]
    result = command("doctor", after)
    assert result.status == 1
    assert "NOT protected by its policy" in result.stdout
    assert "outdated build" in result.stdout.splitlines()[-1]

    builds = ["--from", native.compile(SOURCE), "--to", program]
    command("policy", "rebase", policy, *builds, "-o", policy).check()
    restarted = start(program, f"policy={policy}")
    found = everything(command)
    assert (found[after]["protected"], found[restarted]["protected"]) == (False, True)
    assert "restart" in found[after]["verdict"]


def test_a_sweep_with_fewer_roots_is_shown(library, start, command):
    """The test sets the flag itself, in the memory of its own child, as the sweep would."""
    pid = start("cat", "sweep=1")
    assert everything(command)[pid]["caveats"] == []
    symbols = run("nm", "-C", library).check().stdout
    offset = int(re.search(r"(\w+) . sticky::config::sweep_has_fewer_roots", symbols)[1], 16)
    base = re.search(r"(\w+)-.*libstickymalloc", Path(f"/proc/{pid}/maps").read_text())[1]
    with open(f"/proc/{pid}/mem", "wb", buffering=0) as memory:
        os.pwrite(memory.fileno(), b"\1", int(base, 16) + offset)
    assert "fewer roots" in everything(command)[pid]["caveats"][0]
    assert "on, with fewer roots" in command("doctor", pid).check().stdout
