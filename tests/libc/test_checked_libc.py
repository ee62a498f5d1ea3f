"""The checked libc calls: what they stop, and that they otherwise do what glibc does."""

import re
import signal
from pathlib import Path

import pytest

from support import Arm64, Target, run

HERE = Path(__file__).parent
FORMS = ["plain", "twin"]
# Scenario: the report, the direction, and whether the call must have a source.
MISTAKES = {
    "overflow": ("heap-overflow", "write", False),
    "underflow": ("heap-underflow", "write|read", False),
    "freed": ("use-after-free", "write|read", False),
    "overread": ("heap-overflow", "read", True),
    "underread": ("heap-underflow", "read", True),
    "freed-source": ("use-after-free", "read", True),
}


def program(target: Target, name: str) -> Path:
    return target.compile(HERE / f"{name}.c", "-w")


@pytest.fixture(scope="module")
def calls(native: Target) -> dict[str, bool]:
    """Each checked call, and whether it has a source."""
    lines = run(program(native, "checked_calls"), "--list").check().stdout.splitlines()
    return {name: flag == "1" for name, flag in map(str.split, lines)}


def calls_for(scenario: str, calls: dict[str, bool]) -> list[str]:
    return [name for name, has_source in calls.items() if has_source or not MISTAKES[scenario][2]]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("options", ["", "mode=alias", "mode=off", "mode=targeted", "sample=1"])
def test_an_exact_fit_passes(
    native: Target, calls: dict[str, bool], form: str, options: str
) -> None:
    for name in calls:
        exe = program(native, "checked_calls")
        native.run(exe, name, form, "exact", 100, options=options).assert_clean()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("scenario", MISTAKES)
def test_a_mistake_is_stopped_in_the_call(
    native: Target, calls: dict[str, bool], form: str, scenario: str
) -> None:
    kind, direction, _ = MISTAKES[scenario]
    for name in calls_for(scenario, calls):
        exe = program(native, "checked_calls")
        result = native.run(exe, name, form, scenario, 100, options="sample=0")
        result.assert_report(kind, direction, name.removesuffix("64"), by=signal.SIGABRT)
        assert result.stdout == "", result


@pytest.mark.parametrize("scenario", MISTAKES)
def test_on_error_log_goes_on_without_damage(
    native: Target, calls: dict[str, bool], scenario: str
) -> None:
    for name in calls_for(scenario, calls):
        exe = program(native, "checked_calls")
        result = native.run(exe, name, "plain", scenario, 100, options="sample=0:on_error=log")
        assert result.check().stdout == "returned\n"
        assert [line.split(":")[0].split()[0] for line in result.messages] == [
            MISTAKES[scenario][0]
        ], result


@pytest.mark.parametrize("options", ["sample=0", "sample=1", "mode=alias:sample=0"])
@pytest.mark.parametrize("size", [20, 4096, 70000, 1048600])
def test_every_kind_of_object_is_checked(native: Target, options: str, size: int) -> None:
    for name in ("memcpy", "strcpy", "read"):
        for scenario in ("overflow", "underflow", "freed"):
            exe = program(native, "checked_calls")
            result = native.run(exe, name, "plain", scenario, size, options=options)
            result.assert_report(MISTAKES[scenario][0], name, by=signal.SIGABRT)


@pytest.mark.parametrize("options", ["", "libc_checks=0", "mode=off"])
def test_the_twins_keep_glibcs_own_check(
    native: Target, calls: dict[str, bool], options: str
) -> None:
    for name in calls:
        exe = program(native, "checked_calls")
        result = native.run(exe, name, "twin", "fortify", 100, options=options)
        assert result.status == -signal.SIGABRT, result
        assert "buffer overflow detected" in result.stderr


def test_every_twin_that_glibc_has_of_a_checked_call_is_checked(native: Target) -> None:
    def exports(library: str | Path) -> set[str]:
        names = run("nm", "-D", "--defined-only", "-j", library).check().stdout.split()
        return {name.split("@")[0] for name in names}

    ours = exports(native.library)
    libc = exports(run("gcc", "-print-file-name=libc.so.6").check().stdout.strip())
    twins = {f"__{name}_chk" for name in ours} & libc
    assert len(twins) > 50 and twins - ours == set()


def test_the_twins_still_refuse_a_writable_count(native: Target) -> None:
    result = native.run(program(native, "odd_mistakes"), "writable-count")
    assert "%n in writable segment" in result.stderr


@pytest.mark.parametrize("name", ["memcpy", "strcpy", "snprintf", "read", "fgets"])
def test_libc_checks_0_leaves_the_finding_to_free(native: Target, name: str) -> None:
    exe = program(native, "checked_calls")
    result = native.run(exe, name, "plain", "overflow", 100, options="libc_checks=0:sample=0")
    assert result.assert_report("heap-overflow").stdout == "returned\n"


@pytest.mark.parametrize(
    ("mistake", "kind", "call"),
    [
        ("late-argument", "use-after-free", "snprintf"),
        ("precision", "heap-overflow", "snprintf"),
        ("format", "heap-overflow", "snprintf"),
        ("count", "heap-overflow", "snprintf"),
        ("padding", "heap-overflow", "strncpy"),
        ("unterminated-target", "heap-overflow", "strcat"),
        ("long-append", "heap-overflow", "strcat"),
        ("negative-size", "heap-overflow", "memcpy"),
        ("wrapping-count", "heap-overflow", "wmemset"),
        ("peek", "heap-overflow", "recv"),
        ("freed-without-input", "use-after-free", "recv"),
        ("wide-before-error", "heap-overflow", "swprintf"),
        ("long-self-append", "heap-overflow", "sprintf"),
        ("start-of-page", "heap-overflow", "write"),
        ("send-from-behind", "heap-overflow", "write"),
        ("send-from-before", "heap-underflow", "write"),
        ("byte-ff-first-beyond", "heap-overflow", "strftime"),
        ("many-messages", "heap-overflow", "recvmmsg"),
        ("sender", "heap-overflow", "recvfrom"),
    ],
)
def test_odd_mistakes(native: Target, mistake: str, kind: str, call: str) -> None:
    native.run(program(native, "odd_mistakes"), mistake).assert_report(kind, call)


@pytest.fixture(scope="module")
def locales(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A folder for LOCPATH with the locale `latin1`, in which U+00FF is the byte 0xff."""
    folder = tmp_path_factory.mktemp("locales")
    letters = "".join(f"<U{byte:04X}> \\x{byte:02x}\n" for byte in range(256))
    (folder / "map").write_text(f"<code_set_name> ISO-8859-1\nCHARMAP\n{letters}END CHARMAP\n")
    (folder / "source").write_text("LC_CTYPE\nEND LC_CTYPE\n")
    run("localedef", "-c", "-f", folder / "map", "-i", folder / "source", folder / "latin1")
    return folder


@pytest.mark.parametrize(
    "options", ["hardening=strict", "", "mode=alias", "sample=1", "libc_checks=0", "mode=off"]
)
def test_calls_in_bounds_do_what_glibc_does(
    native: Target, tmp_path: Path, locales: Path, options: str
) -> None:
    exe = program(native, "like_glibc")
    env = {"LOCPATH": f"{locales}:/usr/lib/locale"}
    for part in run(exe).check().stdout.split():
        expected = run(exe, part, cwd=tmp_path, env=env).check().stdout
        result = native.run(exe, part, options=options, cwd=tmp_path, env=env).assert_clean()
        assert result.stdout.splitlines() == expected.splitlines()


def test_a_long_sprintf_into_the_heap_takes_no_slow_lane(native: Target, tmp_path: Path) -> None:
    def instructions(place: str) -> int:
        counts = tmp_path / place
        callgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={counts}"]
        preloaded = ["--trace-children=yes", "env", f"LD_PRELOAD={native.library}"]
        run(*callgrind, *preloaded, program(native, "long_text"), place).check()
        return int(re.findall(r"summary: (\d+)", counts.read_text())[0])

    assert instructions("heap") < 1.5 * instructions("static")


def test_calls_before_our_constructor_work_and_are_checked(native: Target) -> None:
    early = native.compile(HERE / "early_library.c", "-w", "-shared", "-fPIC", "-Wl,-z,now")
    env = {"LD_PRELOAD": f"{native.library}:{early}"}
    assert native.run("true", env=env).assert_clean().stdout == "wrapped read of 100\n"
    native.run("true", env={**env, "OVERFLOW": "1"}).assert_report("heap-overflow", "memset")


@pytest.mark.parametrize("cpu", ["max,sve=off", "cortex-a72"])
def test_arm64(arm64: Arm64, cpu: str) -> None:
    target, options = arm64.on(cpu=cpu), "sample=0"
    exe = program(arm64, "checked_calls")
    for name in ("memcpy", "wcscpy", "snprintf", "read"):
        target.run(exe, name, "twin", "exact", 100, options=options).assert_clean()
        for scenario in ("overflow", "freed"):
            result = target.run(exe, name, "twin", scenario, 100, options=options)
            result.assert_report(MISTAKES[scenario][0], name)
    result = target.run(program(arm64, "odd_mistakes"), "late-argument", options=options)
    result.assert_report("use-after-free", "snprintf")
    exe = program(arm64, "like_glibc")
    for part in ("formats", "scans", "copies", "streams"):
        assert (
            target.run(exe, part).assert_clean().stdout
            == target.run(exe, part, preload=False).stdout
        )
