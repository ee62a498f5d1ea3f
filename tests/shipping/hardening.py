"""Reads from a built library which of the compiler's and the linker's defences it has."""

import re
from pathlib import Path

from support import run

# The mark in the notes, what an indirect branch must land on, and a store into a new page of stack.
X86 = ("IBT, SHSTK", "endbr64", r"(orq|movq) +\$0x0,\(%rsp\)")
ARM64 = ("BTI, PAC", r"bti\s+c|paciasp", None)  # no frame reaches its 64 KiB between probes


def assert_hardened(library: Path) -> None:
    headers = run("readelf", "-Whdnl", "--dyn-syms", library).check().stdout
    arm64 = "AArch64" in headers
    mark, landing_pad, probe = ARM64 if arm64 else X86
    for sign in (mark, "BIND_NOW", "GNU_RELRO", "__stack_chk_fail"):
        assert sign in headers

    objdump = "aarch64-linux-gnu-objdump" if arm64 else "objdump"
    code = run(objdump, "-d", "--no-show-raw-insn", library).check().stdout
    assert probe is None or re.search(probe, code)
    landing_pads = set(re.findall(rf"^ *([0-9a-f]+):\s+(?:{landing_pad})$", code, re.M))
    exports = re.findall(r": 0*([0-9a-f]+) +\d+ FUNC .* \d+ (\S+)$", headers, re.M)
    assert len(exports) > 100
    assert [name for address, name in exports if address not in landing_pads] == []

    if arm64:
        # Whatever keeps its return address in memory signs it, hand-written code included.
        functions = re.findall(r"^\w+ <(.*)>:\n((?:.+\n)*)", code, re.M)
        saving = [(name, body) for name, body in functions if re.search(r"stp\tx29, x30", body)]
        assert len(saving) > 100
        assert [
            name for name, body in saving if "paciasp" not in body and ".cold" not in name
        ] == []
