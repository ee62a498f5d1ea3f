"""Debian's redis-server, which links jemalloc, on a loopback port."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import Target, run

MIB = 1 << 20


@dataclass
class Redis:
    process: subprocess.Popen[bytes]
    port: int

    def ask(self, *words: str | int) -> str:
        return run("redis-cli", "-h", "127.0.0.1", "-p", self.port, *words).stdout.strip()

    def info(self, section: str) -> dict[str, str]:
        lines = self.ask("INFO", section).splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def memory(self, name: str) -> int:
        return int(self.info("memory")[name])

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + 60
        while not condition():
            assert self.process.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.05)


@pytest.fixture(params=["auto", "alias"])
def redis(request: pytest.FixtureRequest, native: Target, tmp_path: Path) -> Iterator[Redis]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    command += ["--dir", str(tmp_path), "--enable-debug-command", "local"]
    env = {"LD_PRELOAD": str(native.library), "STICKYMALLOC_OPTIONS": f"mode={request.param}"}
    log = tmp_path / "log"
    with log.open("w") as out:
        process = subprocess.Popen(command, env=os.environ | env, stdout=out, stderr=out)
    try:
        server = Redis(process, port)
        # Its own word, so that nothing is sent to another program that took the port meanwhile.
        server.wait_until(lambda: "Ready to accept connections" in log.read_text())
        yield server
        server.ask("SHUTDOWN", "NOSAVE")
        assert process.wait(60) == 0
        assert "stickymalloc: " not in log.read_text()
    finally:
        process.kill()
        process.wait()
        print(log.read_text())


def test_its_crash_report_reads_all_memory_and_comes_to_an_end(
    native: Target, tmp_path: Path
) -> None:
    # No port: the server crashes on a command from its own log of writes.
    (tmp_path / "appendonly.aof").write_text("*2\r\n$5\r\ndebug\r\n$8\r\nsegfault\r\n", newline="")
    command = ["redis-server", "--port", "0", "--unixsocket", "socket", "--appendonly", "yes"]
    result = native.run(*command, cwd=tmp_path)
    assert "Fast memory test PASSED" in result.stdout and "BUG REPORT END" in result.stdout, result
    assert not result.messages, result


def test_benchmark_save_reload_and_figures(redis: Redis) -> None:
    assert "stickymalloc" in redis.ask("MEMORY", "MALLOC-STATS")
    load = ["-n", "3000", "-r", "2000", "-P", "16", "-c", "8", "-d", "100", "-q"]
    tests = "set,get,incr,lpush,lpop,sadd,hset,spop,zadd,lrange_100,mset"
    run("redis-benchmark", "-h", "127.0.0.1", "-p", redis.port, *load, "-t", tests).check()
    assert redis.ask("DEBUG", "POPULATE", 50000, "big", 1000) == "OK"
    digest = redis.ask("DEBUG", "DIGEST")

    # The server samples the allocator ten times a second.
    redis.wait_until(lambda: redis.memory("allocator_allocated") > 50 * MIB)
    memory = {key: int(value) for key, value in redis.info("memory").items() if value.isdigit()}
    assert 0.9 < memory["allocator_allocated"] / memory["used_memory"] < 1.25
    assert memory["allocator_allocated"] <= memory["allocator_active"]
    assert memory["allocator_active"] <= memory["allocator_resident"] < 1.6 * memory["used_memory"]

    # The child must save the data as it was, whatever the parent does meanwhile.
    assert redis.ask("CONFIG", "SET", "rdb-key-save-delay", -10) == "OK"
    assert redis.ask("BGSAVE") == "Background saving started"
    assert redis.ask("EVAL", "for i=0,49999 do redis.call('DEL', 'big:'..i) end return 1", 0) == "1"
    redis.wait_until(lambda: redis.info("persistence")["rdb_bgsave_in_progress"] == "0")
    assert redis.info("persistence")["rdb_last_bgsave_status"] == "ok"
    assert redis.ask("MEMORY", "PURGE") == "OK"
    redis.wait_until(lambda: redis.memory("allocator_resident") < 30 * MIB)
    assert redis.ask("DEBUG", "RELOAD", "NOSAVE") == "OK"
    assert redis.ask("DEBUG", "DIGEST") == digest
