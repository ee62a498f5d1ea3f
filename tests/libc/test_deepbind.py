"""Code that reaches past us for libc's malloc: RTLD_DEEPBIND, dlsym on libc, __libc_malloc."""

from pathlib import Path

import pytest

from support import Arm64, Result, Target

HERE = Path(__file__).parent
MODES = ["", "allocator_mismatch=1", "mode=alias", "mode=targeted", "mode=off"]


def trade(target: Target, scenario: str, *libraries: str, options: str = "") -> Result:
    linked = ["-Wl,--no-as-needed", *libraries]
    host = target.compile(HERE / "deepbind_host.cpp", "-rdynamic", *linked)
    plugin = target.compile(HERE / "deepbind_plugin.cpp", "-shared", "-fPIC", *linked)
    return target.run(host, plugin, scenario, options=options)


@pytest.mark.parametrize("options", MODES)
@pytest.mark.parametrize("binding", ["now", "lazy"])
def test_blocks_cross_in_both_directions(native: Target, options: str, binding: str) -> None:
    trade(native, binding, options=options).assert_clean()


# Without the library this program crashes, and so it does with mode=off.
@pytest.mark.parametrize("options", MODES[:-1])
def test_so_they_do_where_both_link_jemalloc(native: Target, options: str) -> None:
    trade(native, "now", "-ljemalloc", options=options).assert_clean()


def test_the_plugins_blocks_are_protected(native: Target) -> None:
    trade(native, "overflow").assert_report("heap-overflow")


@pytest.mark.parametrize("page_size", [None, 65536])
def test_arm64_where_the_table_lies_among_the_code(arm64: Arm64, page_size: int | None) -> None:
    target = arm64.on(cpu="cortex-a72", page_size=page_size)
    trade(target, "overflow").assert_report("heap-overflow", "memset")


def test_ctypes_can_free_what_libc_allocated(native: Target) -> None:
    script = """if True:
        from ctypes import CDLL, c_void_p
        libc = CDLL("libc.so.6")
        libc.strdup.restype = libc.malloc.restype = c_void_p
        libc.free(c_void_p(libc.strdup(b"text")))
        print(CDLL(None).sticky_remaining(c_void_p(libc.malloc(77))))
    """
    assert native.run("/usr/bin/python3", "-c", script).assert_clean().stdout == "77\n"


@pytest.mark.parametrize(
    "way", ["handle", "next", "version", "namespace", "threads", "sandboxed", "forked"]
)
def test_the_table_is_rewritten_at_the_first_lookup(any_glibc: Target, way: str) -> None:
    program = any_glibc.compile(HERE / "deepbind_lookup.c", "-fPIE", "-pie")
    before, after = map(int, any_glibc.run(program, way).assert_clean().stdout.split())
    assert before == 0 < after


def libc_heap(target: Target) -> Path:
    early = target.compile(HERE / "deepbind_early.c", "-shared", "-fPIC")
    return target.compile(HERE / "libc_heap.c", "-w", early)


@pytest.mark.parametrize("options", ["", "mode=alias", "mode=targeted"])
def test_libcs_own_blocks_go_back_to_it(native: Target, options: str) -> None:
    native.run(libc_heap(native), options=options).assert_clean()


@pytest.mark.parametrize("pointer", ["global", "stack", "mapping", "wild", "tiny", "interior"])
def test_other_pointers_are_still_invalid(native: Target, pointer: str) -> None:
    result = native.run(libc_heap(native), pointer)
    assert "RTLD_DEEPBIND" not in result.assert_report("invalid-free").stderr
