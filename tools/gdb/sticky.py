"""The gdb command `sticky`, which describes the object behind a pointer.

It only reads memory, so it works on a core file too. Types, offsets and constants come from the
library's debug information; the steps follow heap::find in src/heap/lookup.cpp.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import gdb


class Library:
    """The loaded library's variables and types, by their names in namespace sticky."""

    def __init__(self) -> None:
        found = gdb.lookup_global_symbol("sticky::heap::map_root")
        if found is None:
            raise gdb.GdbError(
                "stickymalloc is not loaded here, or gdb has not found its debug symbols"
                " (the package libstickymalloc0-dbgsym)."
            )
        self.module = found.symtab.objfile
        self.tags = self.value("tag::roots")
        self.carrier = word(self.tags["carrier"])

    def symbol(self, name: str) -> gdb.Symbol:
        name = f"sticky::{name}"
        found = self.module.lookup_global_symbol(name) or self.module.lookup_static_symbol(name)
        if found is None:
            raise gdb.GdbError(f"The debug symbols of stickymalloc lack {name}.")
        return found

    def value(self, name: str) -> gdb.Value:
        return self.symbol(name).value()

    def number(self, name: str) -> int:
        return int(self.value(name))

    def view(self, pointer: gdb.Value | int, name: str) -> gdb.Value:
        kind = self.symbol(name).type
        assert kind is not None
        return gdb.Value(int(pointer)).cast(kind.pointer()).dereference()

    def tag_shift(self) -> int:
        return self.number("tag::kMteTagShift" if self.carrier == "mte" else "tag::kAliasTagShift")

    def split(self, pointer: int) -> tuple[int, int | None]:
        """The address, and the tag if pointers to that place have one."""
        address = pointer % (1 << self.number("tag::kMteTagShift"))
        shift, window = self.tag_shift(), int(self.tags["window"])
        if self.carrier == "mte" or (window and 0 <= address - window < 16 << shift):
            return address & ~(15 << shift), (pointer >> shift) & 15
        return address, None

    def span_at(self, address: int) -> gdb.Value | None:
        leaves = self.value("heap::map_root")["leaves"]
        index, offset = divmod(address, 1 << self.number("heap::kLeafShift"))
        if index > leaves.type.range()[1] or not leaves[index]:
            return None
        return leaves[index][offset >> self.number("heap::kUnitShift")] or None

    def frames(self, stack: gdb.Value) -> list[int]:
        if not stack:
            return []
        depot = "report::(anonymous namespace)::"
        chunk, place = divmod(int(stack), self.number(f"{depot}kChunkWords"))
        words = self.value(f"{depot}index")["chunks"][chunk] + place
        depth = int(self.view(words, f"{depot}Record")["depth"])
        return [int(words[1 + n]) for n in range(depth)]


@dataclass
class Object:
    what: str
    address: int
    size: int
    state: str
    tag: int
    history: gdb.Value | None = None


def word(enumerator: gdb.Value) -> str:
    return str(enumerator).rpartition("::")[2]


def in_slot(library: Library, slab: gdb.Value, index: int) -> Object | None:
    first, slot_size = int(slab["first"]), int(slab["slot_size"])
    if not 0 <= index < int(slab["slot_count"]):
        return None
    state = int(slab["states"][index])
    if state == library.number("heap::kNeverUsed"):
        return None
    freed, slack = divmod(state, library.number("heap::kFreedBit"))
    return Object(
        "isolated heap object" if slab["domain"] else "heap object",
        first + index * slot_size,
        slot_size - slack,
        "freed" if freed else "live",
        int(slab["tags"][index]) if slab["tags"] else 0,
        slab["histories"][index] if slab["histories"] else None,
    )


def in_slab(library: Library, span: gdb.Value, address: int) -> list[Object]:
    slab = library.view(span, "heap::Slab")
    index = (address - int(slab["first"])) // int(slab["slot_size"])
    index = min(max(index, 0), int(slab["slot_count"]) - 1)
    return [found for step in (-1, 0, 1) if (found := in_slot(library, slab, index + step))]


def fenced(library: Library, span: gdb.Value, _address: int) -> list[Object]:
    found = library.view(span, "heap::Fenced")
    use = word(found["use"]).replace("sample", "sampled")
    variable = found["variable"]
    only = Object(
        f"{use} stack object {variable['name'].string()}" if variable else f"{use} heap object",
        int(found["first"]),
        int(found["size"]),
        "live" if word(found["life"]) in ("live", "resizing") else "freed",
        int(found["tag"]),
        found["history"],
    )
    return [only]


def on_stack(library: Library, span: gdb.Value, address: int) -> list[Object]:
    region = library.view(span, "heap::RegionSpan")["region"]
    table = region["table"]
    offset = address - int(table["first"])
    if not 0 <= offset < int(table["bytes"]):
        return []
    entry = int(table["pointers"]) + (offset >> int(table["shift"])) * int(table["stride"])
    slot = library.view(entry, "runtime::abi::StackSlot")
    if not slot["label"]:
        return []
    start, tag = library.split(int(slot["pointer"]))
    size = int(slot["declared_size" if slot["rests"] else "size"])
    state = "live" if size == slot["size"] else "out of scope"
    if not int(slot["link"]) & int(slot["kInUse"]):
        state = "its function has returned"
    name = slot["label"].string(errors="replace")
    return [Object(f"stack object {name}", start, size, state, tag or 0)]


FINDERS = {"slab": in_slab, "fenced": fenced, "region": on_stack}
# How far to look for an object in another span.
NEAR = 4096


def nearest(library: Library, address: int, tag: int | None) -> Object | None:
    """The object that holds the address, or else the closest, by preference one with this tag."""

    def remoteness(found: Object) -> tuple[bool, bool, int, bool]:
        offset = address - found.address
        is_stray = tag not in (None, found.tag)
        distance = max(-offset, offset - found.size)
        return not 0 <= offset < found.size, is_stray, distance, found.state != "live"

    objects: list[Object] = []
    for probe in (address, address + NEAR, max(address - NEAR, 0)):
        span = library.span_at(probe)
        if span is not None and (finder := FINDERS.get(word(span["kind"]))):
            objects += finder(library, span, address)
    return min(objects, key=remoteness, default=None)


def in_bytes(count: int) -> str:
    return f"{count} byte{'s' * (count != 1)}"


def place_in(found: Object, address: int) -> str:
    offset = address - found.address
    if offset < 0:
        return f"{in_bytes(-offset)} before the start of"
    if offset >= found.size:
        return f"{in_bytes(offset - found.size)} past the end of"
    return f"{in_bytes(offset)} inside"


def describe_frame(address: int) -> str:
    call = address - 1
    line = gdb.find_pc_line(call)
    source = f" at {line.symtab.filename}:{line.line}" if line.symtab else ""
    return f"{gdb.format_address(address)}{source}"


def describe(library: Library, pointer: int) -> Iterator[str]:
    address, tag = library.split(pointer)
    span = library.span_at(address)
    if span is None:
        mode = word(library.value("config::options")["mode"])
        yield f"{pointer:#x} is not in memory that stickymalloc manages (mode {mode})"
        return
    found = nearest(library, address, tag)
    if found is None:
        yield f"{pointer:#x} is in stickymalloc's memory, but no object is there"
        return
    start = found.address | found.tag << library.tag_shift()
    yield (
        f"{pointer:#x} is {place_in(found, address)} the {found.what}"
        f" of {in_bytes(found.size)} at {start:#x}"
    )
    yield f"  state: {found.state}"
    if tag is not None:
        stray = f", but the pointer has {tag}: it is stale or stray" if tag != found.tag else ""
        yield f"  tag: {found.tag}{stray}"
    if start != found.address and library.carrier == "alias":
        yield f"  contents: at {found.address:#x}, also in a core file"
    events = ["allocated", "freed"] if found.state == "freed" else ["allocated"]
    for event in events:
        if found.history is not None and (frames := library.frames(found.history[f"{event}_at"])):
            yield f"  {event} at:"
            yield from (f"    #{n} {describe_frame(frame)}" for n, frame in enumerate(frames))


class Sticky(gdb.Command):
    """Describe the object behind a pointer: its size, state, tag and stacks.
    Usage: sticky EXPRESSION

    With the option track=1, every object has the stacks of its malloc and its free."""

    def __init__(self) -> None:
        super().__init__("sticky", gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)

    def invoke(self, argument: str, from_tty: bool) -> None:
        if not argument:
            raise gdb.GdbError("Usage: sticky EXPRESSION, which gives a pointer or an address.")
        try:
            value = gdb.parse_and_eval(argument)
            if value.type.strip_typedefs().code == gdb.TYPE_CODE_ARRAY:
                value = value.cast(value.type.strip_typedefs().target().pointer())
            for line in describe(Library(), int(value) % (1 << 64)):
                gdb.write(f"{line}\n")
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None


Sticky()
