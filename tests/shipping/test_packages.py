"""The Debian packages. One build has the flags of three distributions, and so tests those too."""

import os
import re
from pathlib import Path

import pytest

from compat.suite import API_CASES, cases_in
from shipping.hardening import assert_hardened
from shipping.source import commit_source
from shipping.usage import HERE, assert_commands_work
from support import Target, run
from support.paths import make_once

UBUNTU = "-flto=auto -ffat-lto-objects -fno-omit-frame-pointer -mno-omit-leaf-frame-pointer"
FEDORA = (
    "-fexceptions -Wall -Wp,-U_FORTIFY_SOURCE,-D_FORTIFY_SOURCE=3 -Wp,-D_GLIBCXX_ASSERTIONS"
    " -fstack-clash-protection -fcf-protection -mtls-dialect=gnu2"
)
ADDED_FLAGS = {
    "DEB_CXXFLAGS_APPEND": f"{UBUNTU} {FEDORA} -fzero-call-used-regs=all",
    "DEB_LDFLAGS_APPEND": "-flto=auto -Wl,-Bsymbolic-functions,--as-needed",
}


def build(source, output, **env):
    # debhelper changes HOME, and would so hide the cache.
    env["CCACHE_DIR"] = run("ccache", "--get-config", "cache_dir").check().stdout.strip()
    done = run(source / "tools/package/deb", output, env={**ADDED_FLAGS, **env}, timeout=2400)
    assert sorted(map(Path, done.check().stdout.splitlines())) == sorted(output.glob("*.deb"))


@pytest.fixture(scope="module")
def built(session_dir):
    return make_once(session_dir / "packages", lambda to: build(commit_source(to / "source"), to))


def package(built, name):
    (file,) = built.glob(f"{name}_*.deb")
    return file


def dpkg(root, *arguments):
    (root / "var/lib/dpkg").mkdir(parents=True, exist_ok=True)
    forced = "--force-depends,not-root,script-chrootless,bad-path"
    return run("dpkg", f"--root={root}", "--log=/dev/null", forced, *arguments).check()


@pytest.fixture(scope="module")
def packaged(built, session_dir):
    def unpack(place):
        run("dpkg-deb", "-x", package(built, "libstickymalloc0"), place).check()
        (place / "lib").symlink_to(next(place.glob("usr/lib/*")))

    return Target(make_once(built / "unpacked", unpack), session_dir / "programs")


def test_a_server_needs_only_libc(built, packaged):
    wanted = run("dpkg-deb", "-f", package(built, "libstickymalloc0"), "Depends", "Recommends")
    assert re.fullmatch(r"Depends: libc6 \S+ \S+\n", wanted.check().stdout)
    packaged.run(packaged.compile(HERE / "overflow.c")).assert_report("heap-overflow")


def test_install_use_and_remove(built, tmp_path):
    root, names = tmp_path / "root", ["stickymalloc", "libstickymalloc-dev", "libstickymalloc0"]
    dpkg(root, "--install", *(package(built, name) for name in names))
    assert_commands_work(root / "usr", tmp_path)
    assert list(root.glob("usr/lib/*/cmake/stickymalloc/*.cmake"))
    assert "warning" not in dpkg(root, "--remove", *names).stderr
    assert os.listdir(root) == ["var"]


def test_debug_symbols_fit_the_library(built, packaged, tmp_path):
    build_id = re.findall(r"Build ID: (..)(\w+)", run("readelf", "-n", packaged.library).stdout)[0]
    run("dpkg-deb", "-x", package(built, "libstickymalloc0-dbgsym"), tmp_path).check()
    symbols = tmp_path / "usr/lib/debug/.build-id/{}/{}.debug".format(*build_id)
    # The build's own folder in them would make two builds differ.
    units = run("readelf", "--debug-dump=info", "--dwarf-depth=1", symbols).stdout
    assert set(re.findall(r"DW_AT_comp_dir.*: (.*)", units)) == {"./build"}


def test_lintian_finds_no_error(built):
    run("lintian", "--fail-on=error", *built.glob("*.deb"), timeout=600).check()


def test_another_build_of_the_commit_is_identical(built, tmp_path):
    """ccache hands back the objects, so this is about linking, paths, dates and file order."""
    run("git", "clone", (built / "source").as_uri(), tmp_path / "clone").check()
    build(tmp_path / "clone", tmp_path, TZ="Asia/Tokyo", LC_ALL="C")
    for first in built.glob("*.deb"):
        assert first.read_bytes() == (tmp_path / first.name).read_bytes(), first.name


@pytest.mark.parametrize("case", API_CASES + cases_in(HERE.parent / "compat/loader.c"), ids=str)
def test_correct_programs_run_whatever_the_flags(packaged, case):
    case.assert_passes(packaged, None)


def test_the_flags_take_no_defence_away(packaged):
    assert_hardened(packaged.library)
    imported = run("nm", "-Du", packaged.library).check().stdout
    assert not re.findall(r"\w+_chk\b|\w*glibcxx\w*", imported)


def test_a_cpu_without_avx(packaged):
    """-fzero-call-used-regs clears AVX registers wherever the compiler may use them."""
    qemu = ["qemu-x86_64", "-cpu", "Nehalem", "-E", f"LD_PRELOAD={packaged.library}"]
    for source, case in [("api.c", "realloc_contents"), ("cxx.cpp", "cxx_all_forms")]:
        program = packaged.compile(HERE.parent / "compat" / source, "-rdynamic")
        assert "cannot be preloaded" not in run(*qemu, program, case).check().stderr
