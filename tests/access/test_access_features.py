"""Byte permissions, buffer locks and watchpoints: one suite for x86-64 and for MTE."""

import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import ROOT, Target, run

HERE = Path(__file__).parent
EXAMPLES = ROOT / "docs" / "examples"
SYNC = "mode=mte:mte_check=sync"


@dataclass(frozen=True)
class Setting:
    """A machine and a mode."""

    target: Target
    options: str
    env: dict

    def build(self, source, checks=None, *flags):
        if checks == "tags" and "mte" in self.options:
            checks = None  # the CPU compares them
        if checks is None:
            return self.target.compile(source, *flags, link=True)
        return self.target.compile(
            source, "-O2", f"-fsticky={checks}", *flags, cc="sticky-cc", link=True
        )

    def run(self, program, *words, options="sample=0"):
        return self.target.run(program, *words, options=f"{self.options}:{options}", env=self.env)

    def passes(self, program, *words, options="sample=0"):
        """The program succeeds, and its output has a pattern for each report, in order."""
        result = self.run(program, *words, options=options).check()
        expected = result.stdout.splitlines()
        assert len(result.messages) == len(expected), str(result)
        for pattern, message in zip(expected, result.messages, strict=True):
            assert re.match(pattern, message), f"{pattern!r} does not match {message!r}"


@pytest.fixture
def setting(request):
    name = request.param
    if name in ("redzone", "alias", "off", "targeted"):
        return Setting(request.getfixturevalue("native"), f"mode={name}", {})
    mode, _, trap = name.partition("-")
    if trap in ("keys", "mprotect"):
        env = {"WITHOUT_KEYS": 1} if trap == "mprotect" else {}
        return Setting(request.getfixturevalue("native"), f"mode={mode}:watch_registers=0", env)
    arm64 = request.getfixturevalue("arm64")
    return {
        "mte": Setting(arm64, SYNC, {}),
        "mte-generations": Setting(arm64, f"{SYNC}:neighbours=2", {}),
        "mte-async": Setting(arm64, "mode=mte:mte_check=async", {}),
        "mte-cpu": Setting(arm64, "mode=mte:mte_check=cpu", {}),
        "no-mte": Setting(arm64.on(cpu="cortex-a72"), "mode=redzone", {}),
    }[name]


def on(*names):
    return pytest.mark.parametrize("setting", names, indirect=True)


def cases(names):
    return pytest.mark.parametrize("case", names.split())


@on("redzone", "alias", "mte")
@cases(
    "every_byte every_width who_is_checked libc_calls large_object threads_at_once free_drops "
    "scattered_shares nested bad_calls ranges"
)
def test_permissions(setting, case):
    setting.passes(setting.build(HERE / "permissions.c", "access"), case)


@on("redzone")
def test_compiled_copies_are_checked_without_the_libc_checks(setting):
    program = setting.build(HERE / "permissions.c", "access")
    setting.passes(program, "ranges", options="sample=0:libc_checks=0")


@on("no-mte")
@cases("every_width who_is_checked")
def test_the_same_arm64_binary_is_checked_without_mte(setting, case):
    setting.passes(setting.build(HERE / "permissions.c", "access"), case)


@on("redzone")
@cases("free_returns_memory folded_addresses")
def test_software_shadow(setting, case):
    setting.passes(setting.build(HERE / "permissions.c", "access"), case)


@on("mte")
def test_on_mte_the_tags_make_the_check(setting):
    setting.passes(setting.build(HERE / "permissions.c", "access"), "checked_by_tags")


@on("redzone", "mte")
def test_a_logged_violation_is_reported_once(setting):
    program = setting.build(HERE / "permissions.c", "access")
    setting.passes(program, "goes_on", options="on_error=log")


@on("alias", "mte")
@pytest.mark.parametrize("options", ["sample=0", "sample=1"])
def test_permissions_follow_a_lock(setting, options):
    program = setting.build(HERE / "permissions.c", "access")
    setting.passes(program, "follows_a_lock", options=options)


@on("alias", "mte", "mte-generations")
@cases(
    "every_kind_of_object no_copy calls_with_revoked_pointer release_while_locked "
    "failed_realloc_keeps_the_lock second_lock threads bad_calls"
)
def test_locks(setting, case):
    setting.passes(setting.build(HERE / "locks.c", "tags"), case)


@on("alias", "mte")
@cases("every_kind_of_object calls_with_revoked_pointer release_while_locked bad_calls")
def test_locks_on_sampled_objects(setting, case):
    setting.passes(setting.build(HERE / "locks.c", "tags"), case, options="sample=1")


@on("redzone", "redzone-keys", "redzone-mprotect", "alias", "alias-mprotect", "mte")
@cases(
    "hundred_at_once every_kind_of_object across_a_border string_functions neighbours "
    "callback_does_things watches_come_and_go timer_signals own_handlers after_fork "
    "callback_writes neighbours_do_io neighbours_use_streams own_pages "
    "bugs_are_still_found bad_calls"
)
def test_watches(setting, case):
    setting.passes(setting.build(HERE / "watches.c"), case)


@on("redzone", "mte")
def test_watches_on_sampled_objects(setting):
    setting.passes(setting.build(HERE / "watches.c"), "hundred_at_once", options="sample=1")


@on("redzone", "alias")
def test_small_watches_use_the_debug_registers_where_the_kernel_lends_them(setting):
    lent = run(setting.target.compile(HERE / "has_debug_registers.c")).status == 0
    case = "in_registers" if lent else "registers_refused"
    setting.passes(setting.build(HERE / "watches.c"), case)


@on("redzone")
def test_small_watches_work_where_the_kernel_refuses_its_registers(setting):
    setting.passes(setting.build(HERE / "watches.c"), "registers_refused")


def test_watches_see_bulk_instructions(kernel):
    setting = Setting(kernel, SYNC, {})
    setting.passes(setting.build(HERE / "watches.c"), "bulk_instructions")


@on("redzone", "redzone-keys", "redzone-mprotect", "mte")
def test_watched_accesses_of_many_threads(setting):
    output = setting.run(setting.build(HERE / "watches.c"), "threads").assert_clean().stdout
    counted, made = map(int, output.split(" of "))
    has_keys = "ospke" in Path("/proc/cpuinfo").read_text() and not setting.env
    assert counted == made if has_keys or "mte" in setting.options else 0 < counted <= made


@on("redzone-keys", "mte")
def test_instructions_set_off_exactly_their_bytes(setting):
    setting.passes(setting.build(HERE / "instructions.c"), "plain")


@pytest.mark.parametrize(
    ("setting", "sources"),
    [
        ("off", "permissions locks watches"),
        ("targeted", "permissions locks watches"),
        ("mte-async", "permissions locks watches"),
        ("mte-cpu", "permissions locks watches"),
        ("no-mte", "locks watches"),
        ("redzone", "locks"),
    ],
    indirect=["setting"],
)
def test_what_cannot_be_enforced_is_refused(setting, sources):
    for source in sources.split():
        setting.passes(setting.build(HERE / f"{source}.c"), "unsupported")


@on("alias", "mte")
def test_scope_guards(setting):
    setting.passes(setting.build(HERE / "guards.cpp", None, "-std=c++11", "-Wall", "-Werror"))


@on("alias", "mte")
@pytest.mark.parametrize(
    ("example", "checks", "output", "bug"),
    [
        ("ring_buffer.c", "access", "consumed 1000 messages", "permission none at offset 9"),
        ("locked_record.c", "tags", "name: hello", "the object is locked"),
        ("watch_field.c", None, "balance: 2 writes, 1 read", None),
    ],
)
def test_examples(setting, example, checks, output, bug):
    program = setting.build(EXAMPLES / example, checks)
    assert output in setting.run(program, options="").assert_clean().stdout
    if bug:
        setting.run(program, "overstep", options="").assert_report("access-denied", bug)


def test_x86_operand_sizes_agree_with_objdump(native):
    sizes = {"BYTE": 1, "WORD": 2, "DWORD": 4, "QWORD": 8, "TBYTE": 10, "OWORD": 16}
    sizes |= {"XMMWORD": 16, "YMMWORD": 32, "ZMMWORD": 64}
    line = re.compile(r"\t((?:\w\w )+) *\t(.*?(\w+) (?:PTR|BCST) (?:[de]s:)?\[r(?!ip).*)")
    # Hints touch nothing, and a gather has no one address.
    passed_over = re.compile(r"nop|prefetch|clflush|gather|scatter|^f(st|cl|in|nst)")
    expected = {}
    for name in ("libc.so.6", "libm.so.6", "libmvec.so.1"):
        path = run("gcc", f"-print-file-name={name}").check().stdout.strip()
        listing = run("objdump", "-d", "-Mintel", "--insn-width=15", path).check().stdout
        for code, text, size in line.findall(listing):
            # FMA4 and XOP were only ever in a few AMD processors.
            if not passed_over.search(text) and not re.match(r"vfn?m(add|sub)[sp][sd] ", text):
                expected[code] = (sizes[size], text)
    assert len(expected) > 10000

    source = ROOT / "src" / "access" / "decode_x86.cpp"
    program = native.compile(HERE / "operand_sizes.cpp", source, f"-I{ROOT / 'src'}")
    found = run(program, stdin="\n".join(expected)).check().stdout.split()
    pairs = zip(expected.values(), found, strict=True)
    assert [(text, got) for (size, text), got in pairs if int(got) != size] == []
