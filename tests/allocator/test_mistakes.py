"""Each mistake ends in the right signal, and in one line with kind, address, size and distance."""

import signal
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import Target

HERE = Path(__file__).parent
SMALL = [1, 7, 8, 9, 15, 16, 17, 24, 40, 64, 120, 128, 255, 256, 1000, 1024, 4088, 4096, 4097]
SIZES = [*SMALL, 16384, 65536, 90000, 200000, 262136, 262144, 300001, 1 << 20, (5 << 20) + 3]
EMULATED_SIZES = [13, 64, 4096, 50001, 300001]


@dataclass
class Heap:
    target: Target
    mode: str
    sizes: list[int]

    def run(self, kind, size, number=0, options=""):
        program = self.target.compile(HERE / "mistakes.cpp", "-w")
        options = f"mode={self.mode}:mte_check=sync:sample=0:{options}"
        return self.target.run(program, kind, size, number, options=options)


@pytest.fixture(params=["redzone", "alias", "mte", "arm64-redzone"])
def heap(request):
    if request.param in ("redzone", "alias"):
        return Heap(request.getfixturevalue("native"), request.param, SIZES)
    arm64 = request.getfixturevalue("arm64")
    if request.param == "mte":
        return Heap(arm64, "mte", EMULATED_SIZES)
    return Heap(arm64.on(cpu="cortex-a72"), "redzone", EMULATED_SIZES[::2])


def assert_blames(result, kind, size, offset, by=None):
    """`size` is None for a freed object, whose exact size the heap need not keep."""
    result.assert_report(kind, by=by)
    start = int(result.stdout.split()[0], 16)
    if offset < 0:
        place = f"{-offset} bytes? before the start of"
    elif size is None or offset < size:
        place = f"{offset} bytes? inside"
    else:
        place = f"{offset - size} bytes? past the end of"
    subject = rf"the (freed )?heap object of {'[0-9]+' if size is None else size} bytes?"
    result.assert_report(kind, rf"\A.* at {start + offset:#x}, {place} {subject} at {start:#x}\b")


@pytest.mark.parametrize(
    "kind",
    [
        "overflow",
        "overflow_calloc",
        "overflow_aligned",
        "overflow_page_aligned",
        "overflow_new",
        "overflow_grown",
        "overflow_shrunk",
        "overflow_then_grow",
        "overflow_then_move",
        "overflow_freed_elsewhere",
    ],
)
def test_overflow_of_one_byte(heap, kind):
    for size in heap.sizes:
        assert_blames(heap.run(kind, size), "heap-overflow", size, size)


def test_overflow_of_an_empty_object(heap):
    assert_blames(heap.run("overflow", 0), "heap-overflow", 0, 0)


def test_overflow_that_skips_some_bytes(heap):
    # A byte between two objects is blamed on the nearer one.
    for size in heap.sizes:
        assert_blames(heap.run("overflow", size, 2), "heap-overflow", size, size + 2)


@pytest.mark.parametrize(
    ("kind", "skip"), [("underflow", 0), ("underflow", 2), ("underflow_first", 0)]
)
def test_underflow_of_one_byte(heap, kind, skip):
    for size in heap.sizes:
        assert_blames(heap.run(kind, size, skip), "heap-underflow", size, -1 - skip)


@pytest.mark.parametrize("kind", ["write_then_reuse", "write_then_trim"])
def test_write_after_free(heap, kind):
    for size in heap.sizes:
        for offset in {0, size // 2, size - 1}:
            assert_blames(heap.run(kind, size, offset), "use-after-free", None, offset)


@pytest.mark.parametrize(
    "kind",
    [
        "double_free",
        "double_free_elsewhere",
        "double_free_after_thread",
        "realloc_freed",
    ],
)
def test_double_free(heap, kind):
    for size in heap.sizes:
        assert_blames(heap.run(kind, size), "double-free", None, 0, by=signal.SIGABRT)


def test_delayed_double_free(heap):
    # By now the slab may be gone, and the object's size with it.
    for size in heap.sizes:
        result = heap.run("double_free_delayed", size)
        result.assert_report("double-free", result.stdout.strip(), by=signal.SIGABRT)


@pytest.mark.parametrize("kind", ["free_inside", "realloc_inside"])
def test_free_inside_an_object(heap, kind):
    for size in heap.sizes:
        for offset in (offset for offset in (1, 16, 4096) if offset < size):
            result = heap.run(kind, size, offset)
            assert_blames(result, "invalid-free", size, offset, by=signal.SIGABRT)


@pytest.mark.parametrize(
    ("kind", "address"),
    [("free_stack", 0), ("free_global", 0), ("free_mapping", 0)]
    + [("free_wild", address) for address in (1, 4096, 0x4141414141414140, -16)],
)
def test_free_of_foreign_memory(heap, kind, address):
    result = heap.run(kind, 0, address)
    result.assert_report("invalid-free", result.stdout.strip(), by=signal.SIGABRT)


@pytest.mark.parametrize(
    "kind",
    [
        "delete_sized",
        "delete_array_sized",
        "delete_aligned_sized",
        "c_free_sized",
        "c_free_aligned_sized",
    ],
)
def test_wrong_size(heap, kind):
    for size in heap.sizes[::2]:
        heap.run(kind, size).assert_clean()
        assert_blames(heap.run(kind, size, 1), "size-mismatch", size, 0, by=signal.SIGABRT)
        heap.run(kind, size, -1).assert_clean()
        # A size that rounds up to the true one passes: the C++ runtime's own new rounds so.
        if size != 1 and not ("aligned" in kind and size % 64 == 0):
            result = heap.run(kind, size, -1, options="allocator_mismatch=1")
            assert_blames(result, "size-mismatch", size, 0, by=signal.SIGABRT)


@pytest.mark.parametrize(
    "kind",
    [
        "new_free",
        "new_array_free",
        "new_realloc",
        "aligned_new_free",
        "malloc_delete",
        "malloc_delete_array",
        "new_delete_array",
        "new_array_delete",
    ],
)
def test_mixed_families_stop_only_on_request(heap, kind):
    for size in heap.sizes[::4]:
        heap.run(kind, size).assert_clean()
        result = heap.run(kind, size, options="allocator_mismatch=1")
        assert_blames(result, "allocator-mismatch", size, 0, by=signal.SIGABRT)
