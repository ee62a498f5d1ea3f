"""Memory that a program does not get from our heap, though it has the library."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from stickymalloc.elf import Elf


class Sign(NamedTuple):
    """How to tell that a program holds a runtime or an allocator. One of the three is enough."""

    library: str = ""  # a pattern for the name of one that it loads
    functions: tuple[str, ...] = ()  # that its executable defines
    text: bytes = b""  # among its executable's constants, for a stripped one


PYTHON = Sign(r"libpython3", ("Py_Initialize",))
NODE = Sign(r"libnode\.", ("napi_create_buffer",))
JAVA = Sign(r"libjvm\.|libjli\.")
BUILT_IN = {
    "jemalloc": Sign("", ("_rjem_malloc", "_rjem_mallocx", "je_malloc"), b"<jemalloc>: "),
    "mimalloc": Sign("", ("mi_malloc", "mi_malloc_aligned"), b"mimalloc: warning: "),
    "tcmalloc": Sign("", ("tc_malloc", "TCMallocInternalMalloc"), b"src/tcmalloc.cc"),
    "snmalloc": Sign("", ("sn_rust_alloc", "sn_malloc")),
    "rpmalloc": Sign("", ("rpmalloc",)),
}
# The library leaves the whole heap to these, as src/os/other_malloc.cpp decides.
SANITIZERS = {
    "AddressSanitizer": Sign(r"libasan\.|libclang_rt\.asan", ("__asan_init",)),
    "ThreadSanitizer": Sign(r"libtsan\.|libclang_rt\.tsan", ("__tsan_init",)),
    "LeakSanitizer": Sign(r"liblsan\.", ("__lsan_init",)),
}
# And to these, each with its prefix, if the program calls one by its own names.
LINKED = {"tcmalloc": "tc_", "mimalloc": "mi_"}
HANDLES_BLOCKS = ".*(alloc|free|new|delete|align|dup|size|expand|realpath).*"


class Program:
    def __init__(self, executable: Elf, libraries: Iterable[str]) -> None:
        self.executable = executable
        self._libraries = [Path(library).name for library in libraries]

    def shows(self, sign: Sign) -> bool:
        if sign.library and any(re.match(sign.library, name) for name in self._libraries):
            return True
        return self.executable.defines(sign.functions) or self.executable.has_constant(sign.text)

    def heap_owner(self, *, surely_another: bool = False) -> str | None:
        """Which other malloc has the heap in our place."""
        program = self.executable
        for name, sign in SANITIZERS.items():
            if self.shows(sign):
                return name
        if program.defines(("malloc",), dynamic_only=True):
            has_sizes = program.defines(("malloc_usable_size",), dynamic_only=True)
            # Or else it is a wrapper, which passes its calls on to us.
            if has_sizes or not program.imports("dlv?sym|__libc_malloc"):
                return "built in"
        for name, prefix in LINKED.items():
            is_loaded = self.shows(Sign(f"lib{name}"))
            if is_loaded and (surely_another or program.imports(prefix + HANDLES_BLOCKS)):
                return name
        return None

    def outside_our_heap(
        self, words: Sequence[str], environment: Mapping[str, str]
    ) -> Iterator[str]:
        """A sentence for each kind of memory. `words` are the program's name and arguments."""
        if self.shows(PYTHON):
            # It may hold a copy of mimalloc too, which the same variable switches off.
            yield from python_pools(words, environment)
            return
        if self.shows(NODE):
            yield (
                "JavaScript objects are on V8's own heap, and Node cuts small Buffers from a pool; "
                "neither is checked. Buffer.poolSize = 0 switches the pool off"
            )
        if self.shows(JAVA):
            yield "Java objects are on the JVM's own heap; only native code's malloc is checked"
        if self.executable.has_section(".go.buildinfo"):
            yield "Go objects are on Go's own heap; only what C code gets from malloc is checked"
        for name, sign in BUILT_IN.items():
            if self.shows(sign):
                yield (
                    f"the program has {name} built in, and what it gets from that is not checked. "
                    "Build it with the system's allocator"
                )


def python_pools(words: Sequence[str], environment: Mapping[str, str]) -> Iterator[str]:
    pools = "Python keeps objects of up to 512 bytes in pools of its own, which are not checked"
    if environment.get("PYTHONMALLOC") not in ("malloc", "malloc_debug"):
        yield f"{pools}. PYTHONMALLOC=malloc puts them on our heap"
    elif re.match(r"(-[bBdiOPqsSuvx]+ |-[WX] ?\S+ )*-[bBdiOPqsSuvx]*[EI]", " ".join(words[1:])):
        yield f"{pools}: with -E or -I it ignores PYTHONMALLOC"
