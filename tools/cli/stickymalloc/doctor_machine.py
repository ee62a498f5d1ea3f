"""What this machine offers the library."""

import ctypes
import mmap
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path

from stickymalloc.errors import CommandError
from stickymalloc.symbols import symbolizer

AT_HWCAP2 = 26
HWCAP2_MTE = 1 << 18
MADV_GUARD_INSTALL = 102


def read_setting(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return "unknown"


def memory_tagging() -> str:
    getauxval = ctypes.CFUNCTYPE(ctypes.c_ulong, ctypes.c_ulong)(("getauxval", ctypes.CDLL(None)))
    if platform.machine() != "aarch64":
        return "no (it needs an arm64 CPU)"
    if not getauxval(AT_HWCAP2) & HWCAP2_MTE:
        return "no (the CPU, the firmware or the kernel lacks it)"
    preferred = read_setting("/sys/devices/system/cpu/cpu0/mte_tcf_preferred")
    return f"yes; mte_check=cpu means {preferred} on CPU 0, and only sync stops at the access"


def has_guard_regions() -> bool:
    """Judged by effect, since an emulator may accept the advice and do nothing."""
    reader, writer = os.pipe()
    try:
        with mmap.mmap(-1, mmap.PAGESIZE, flags=mmap.MAP_PRIVATE) as page:
            try:
                page.madvise(MADV_GUARD_INSTALL)
            except OSError:
                return False
            try:
                with memoryview(page) as view, view[:1] as byte:
                    os.write(writer, byte)
            except OSError:
                return True
            return False
    finally:
        os.close(reader)
        os.close(writer)


def guard_pages() -> str:
    if has_guard_regions():
        return "guard regions, which cost no mapping"
    limit = read_setting("/proc/sys/vm/max_map_count")
    return f"by mprotect, within a share of vm.max_map_count ({limit})"


def facts() -> Iterator[tuple[str, str]]:
    yield "system", f"{platform.machine()}, Linux {platform.release()}"
    yield "page size", f"{mmap.PAGESIZE // 1024} KiB"
    yield "MTE", memory_tagging()
    yield "guard pages", guard_pages()
    huge = re.search(r"\[(\w+)\]", read_setting("/sys/kernel/mm/transparent_hugepage/enabled"))
    yield "huge pages", huge[1] if huge else "no"
    try:
        yield "symbolizer", symbolizer()[0]
    except CommandError as error:
        yield "symbolizer", str(error)
