"""One table of mistakes, over every instance of the core, every size band and every entry point.

Each ends in the right signal, and in one line with kind, address, size and distance.
"""

import itertools
import re
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import Result, Target

HERE = Path(__file__).parent
ENTRIES = re.findall(r'^    \{"(\w+)", \[\]', (HERE / "mistakes.cpp").read_text(), re.MULTILINE)
# One size for each band: small slots with one word, one step and a loop of vectors, dense slots,
# sparse slots, and pages of its own.
BANDS = [13, 64, 300, 4096, 50001, 300001]
EDGES = [1, 7, 8, 9, 15, 16, 17, 24, 40, 120, 128, 255, 256, 496, 504, 505, 1000, 1024, 4088, 4097]
EDGES += [10232, 10233, 16384, 65536, 200000, 262136, 262144, 1 << 20, (5 << 20) + 3]
INSTANCES = {
    "redzone": "mode=redzone",
    "redzone-strict": "mode=redzone:hardening=strict",
    "redzone-wide": "mode=redzone:compiled=bounds",
    "alias": "mode=alias",
    "alias-wide": "mode=alias:compiled=tags",
    "no-avx": "mode=redzone",
    "no-avx-wide": "mode=redzone:compiled=bounds",
    "mte": "mode=mte",
    "mte-wide": "mode=mte:neighbours=0",
    "arm64-redzone": "mode=redzone",
}


@dataclass(frozen=True)
class WithoutAvx(Target):
    def command(self, argv, env):
        preload = env.pop("LD_PRELOAD")
        return ["qemu-x86_64", "-cpu", "Nehalem", "-E", f"LD_PRELOAD={preload}", *argv], env


@dataclass
class Heap:
    target: Target
    options: str
    emulated: bool

    @property
    def sizes(self):
        return BANDS if self.emulated else BANDS + EDGES

    def objects(self):
        """Each entry point with each band, and malloc with the sizes at the bands' edges.

        An emulator is slow, so there the entry points share out the bands.
        """
        if self.emulated:
            return list(zip(ENTRIES, itertools.cycle(BANDS), strict=False))
        return [*itertools.product(ENTRIES, BANDS), *(("malloc", size) for size in EDGES)]

    def run(self, cells, options=""):
        """Pairs each (kind, entry, size, number) with its result."""
        program = self.target.compile(HERE / "mistakes.cpp", "-w")
        lines = [" ".join(map(str, cell)) for cell in cells]
        options = f"{self.options}:mte_check=sync:sample=0:{options}"
        whole = self.target.run(program, options=options, stdin="\n".join(lines), timeout=600)
        ends = re.findall(r"(.*?)^ended: (-?\d+)\n", whole.check().stdout, re.MULTILINE | re.DOTALL)
        results = [
            Result([line], int(status), *text.split("\n", 1))
            for line, (text, status) in zip(lines, ends, strict=True)
        ]
        return list(zip(cells, results, strict=True))

    def each(self, kind, number=0, options=""):
        """The size and the result for each object."""
        cells = [(kind, entry, size, number) for entry, size in self.objects()]
        return [(cell[2], result) for cell, result in self.run(cells, options)]


@pytest.fixture(params=INSTANCES)
def heap(request):
    name = request.param
    if name.startswith(("mte", "arm64")):
        target = request.getfixturevalue("arm64")
        target = target if name.startswith("mte") else target.on(cpu="cortex-a72")
        return Heap(target, INSTANCES[name], emulated=True)
    native = request.getfixturevalue("native")
    if name.startswith("no-avx"):
        return Heap(WithoutAvx(**vars(native)), INSTANCES[name], emulated=True)
    return Heap(native, INSTANCES[name], emulated=False)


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


def test_no_mistake(heap):
    for _, result in heap.each("no_mistake"):
        result.assert_clean()


@pytest.mark.parametrize(
    ("kind", "skip"),
    [
        ("overflow", 0),
        ("overflow", 2),  # a byte between two objects is blamed on the nearer one
        ("overflow_then_grow", 0),
        ("overflow_then_move", 0),
        ("overflow_freed_elsewhere", 0),
    ],
)
def test_overflow_of_one_byte(heap, kind, skip):
    for size, result in heap.each(kind, skip):
        assert_blames(result, "heap-overflow", size, size + skip)


def test_overflow_of_an_empty_object(heap):
    for _, result in heap.run([("overflow", entry, 0, 0) for entry in ("malloc", "new_array")]):
        assert_blames(result, "heap-overflow", 0, 0)


@pytest.mark.parametrize(
    ("kind", "skip"), [("underflow", 0), ("underflow", 2), ("underflow_first", 0)]
)
def test_underflow_of_one_byte(heap, kind, skip):
    # There the slot in front may have the same tag, and its redzone is checked along with it.
    bare = "neighbours=0" in heap.options
    kind, options = ("underflow_then_exit", "exit_check=1") if bare else (kind, "")
    for size, result in heap.each(kind, skip, options):
        start = int(result.stdout.split()[0], 16)
        if not bare or size > 1 << 18:
            assert_blames(result, "heap-underflow", size, -1 - skip)
        elif start >> 56 != 0:  # else unused memory in front has its tag
            # A byte that touches neither object may be blamed on either.
            kinds = "heap-underflow|heap-overflow" if skip else "heap-underflow"
            result.assert_report(kinds, rf"\A.* at {start - 1 - skip:#x}, ")


@pytest.mark.parametrize("heap", ["redzone-wide", "alias-wide", "no-avx-wide"], indirect=True)
@pytest.mark.parametrize("skip", [8, 15])
def test_the_whole_of_a_wide_redzone_is_checked(heap, skip):
    # That far out, the byte may be nearer to the object in front.
    for _, result in heap.each("underflow", skip):
        result.assert_report("heap-underflow|heap-overflow")


@pytest.mark.parametrize("kind", ["write_then_reuse", "write_then_trim"])
def test_write_after_free(heap, kind):
    # `strict` keeps its quarantine through a trim. The check at exit is what sees those slots.
    if "strict" in heap.options and kind == "write_then_trim":
        kind = "write_then_exit"
    offsets = itertools.cycle([lambda _: 0, lambda n: n // 2, lambda n: n - 1] * 2 + [lambda _: 0])
    cells = [(kind, entry, size, next(offsets)(size)) for entry, size in heap.objects()]
    for cell, result in heap.run(cells):
        assert_blames(result, "use-after-free", None, cell[3])


def test_the_check_at_exit(heap):
    for size, result in heap.each("overflow_then_exit", options="exit_check=1"):
        assert_blames(result, "heap-overflow", size, size)
    for _, result in heap.each("write_then_exit", options="exit_check=1"):
        assert_blames(result, "use-after-free", None, 0)
    [(_, result)] = heap.run([("overflow_then_exit", "malloc", 13, 0)], "exit_check=0")
    result.assert_clean()


@pytest.mark.parametrize(
    "kind", ["double_free", "double_free_elsewhere", "double_free_after_thread", "realloc_freed"]
)
def test_double_free(heap, kind):
    for _, result in heap.each(kind):
        assert_blames(result, "double-free", None, 0, by=signal.SIGABRT)


def test_delayed_double_free(heap):
    # By now the slab may be gone, and the object's size with it.
    for _, result in heap.each("double_free_delayed"):
        result.assert_report("double-free", f"at {result.stdout.split()[0]}", by=signal.SIGABRT)


@pytest.mark.parametrize("kind", ["free_inside", "realloc_inside"])
def test_free_inside_an_object(heap, kind):
    cells = [(kind, *each, at) for each in heap.objects() for at in (1, 16, 4096) if at < each[1]]
    for (_, _, size, offset), result in heap.run(cells):
        assert_blames(result, "invalid-free", size, offset, by=signal.SIGABRT)


def test_free_of_foreign_memory(heap):
    cells = [(kind, "malloc", 0, 0) for kind in ("free_stack", "free_global", "free_mapping")]
    cells += [("free_wild", "malloc", 0, at) for at in (1, 4096, 0x4141414141414140, -16)]
    for _, result in heap.run(cells):
        result.assert_report("invalid-free", f"at {result.stdout.split()[0]}", by=signal.SIGABRT)


def test_wrong_size(heap):
    kinds = ["delete_sized", "delete_array_sized", "delete_aligned_sized"]
    kinds += ["c_free_sized", "c_free_aligned_sized"]
    sizes = BANDS[::2] if heap.emulated else heap.sizes
    cells = [(kind, "malloc", size) for kind in kinds for size in sizes]
    for _, result in heap.run([(*cell, error) for cell in cells for error in (0, -1)]):
        result.assert_clean()
    # A size that rounds up to the true one passes: the C++ runtime's own new rounds so.
    exact = [c for c in cells if c[2] != 1 and not ("aligned" in c[0] and c[2] % 64 == 0)]
    too_small = heap.run([(*cell, -1) for cell in exact], "allocator_mismatch=1")
    for cell, result in heap.run([(*cell, 1) for cell in cells]) + too_small:
        assert_blames(result, "size-mismatch", cell[2], 0, by=signal.SIGABRT)


def test_mixed_families_stop_only_on_request(heap):
    kinds = ["new_free", "new_array_free", "new_realloc", "aligned_new_free", "malloc_delete"]
    kinds += ["malloc_delete_array", "new_delete_array", "new_array_delete"]
    cells = [(kind, "malloc", size, 0) for kind in kinds for size in heap.sizes[::4]]
    for _, result in heap.run(cells):
        result.assert_clean()
    for cell, result in heap.run(cells, "allocator_mismatch=1"):
        assert_blames(result, "allocator-mismatch", cell[2], 0, by=signal.SIGABRT)
