"""Every way to get the project gives a tree that works without the source."""

import re
import shlex
import shutil

import pytest

from shipping.source import AS_IN_CI, commit_source, copy_source
from shipping.usage import HELLOS, assert_commands_work, assert_ours
from support import run
from support.target import install

CONTRACT = [
    "lib/libstickymalloc.so",
    "lib/libstickymalloc.so.0",
    "lib/cmake/stickymalloc/stickymalloc-config.cmake",
    "include/stickymalloc.h",
    "lib/pkgconfig/stickymalloc.pc",
    "bin/stickymalloc",
    "bin/sticky-cc",
    "bin/sticky-c++",
    "share/stickymalloc/android/wrap.sh",
    "share/stickymalloc/gdb/sticky.py",
]


@pytest.fixture
def moved(native, tmp_path):
    return shutil.copytree(native.prefix, tmp_path / "moved", symlinks=True)


def pkg_config_path(prefix):
    return {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}


def assert_installs_and_moves(source, destination):
    # The first release has left a file where there is a link now.
    (source / "prefix/lib").mkdir(parents=True)
    (source / "prefix/lib/libstickymalloc.so").write_text("0.1.0")
    prefix = install(source, AS_IN_CI, source=source).rename(destination)
    shutil.rmtree(source)
    assert [name for name in CONTRACT if not (prefix / name).is_file()] == []
    assert_commands_work(prefix, destination.parent)


def test_dist_archive_and_git_clone(tmp_path):
    repository = commit_source(tmp_path / "repository")
    clone = tmp_path / "clone"
    run("git", "clone", repository.as_uri(), clone).check()
    assert_installs_and_moves(clone, tmp_path / "from-clone")

    run("meson", "setup", "build", cwd=repository).check()
    run("meson", "dist", "-C", "build", "--no-tests", cwd=repository).check()
    (archive,) = repository.glob("build/meson-dist/stickymalloc-*.tar.xz")
    run("tar", "xf", archive, cwd=tmp_path).check()
    (unpacked,) = tmp_path.glob("stickymalloc-*")
    assert_installs_and_moves(unpacked, tmp_path / "from-archive")


@pytest.mark.parametrize(
    "compiler", [["gcc"], ["g++"], ["clang-19", "-fuse-ld=lld"], ["clang++-19"]], ids=" ".join
)
def test_pkg_config_in_a_moved_tree(moved, tmp_path, compiler):
    query = run("pkg-config", "--cflags", "--libs", "stickymalloc", env=pkg_config_path(moved))
    flags = shlex.split(query.check().stdout)
    assert "-lstickymalloc" in flags
    source, program = HELLOS["cpp" if "++" in compiler[0] else "c"], tmp_path / "hello"
    run(*compiler, "-Wl,--as-needed,--gc-sections", source, *flags, "-o", program).check()
    assert_ours(program)
    assert f"=> {moved}/" in run("ldd", program).check().stdout


def test_cgo_accepts_the_flags(moved):
    """Of the forms that Go has allowed since 1.10, these are the ones that we need."""
    allowed = r"-[lLI][^@-].*|-Wl,-rpath,[^,@-][^,]*|/.*\.o"
    query = run("pkg-config", "--cflags", "--libs", "stickymalloc", env=pkg_config_path(moved))
    assert [flag for flag in query.check().stdout.split() if not re.fullmatch(allowed, flag)] == []


CMAKE_TARGETS = {
    "stickymalloc::stickymalloc": [
        "find_package(stickymalloc 0.1 CONFIG REQUIRED)",
        "find_package(stickymalloc CONFIG REQUIRED)",
    ],
    "PkgConfig::sticky": [
        "find_package(PkgConfig REQUIRED)",
        "pkg_check_modules(sticky REQUIRED IMPORTED_TARGET stickymalloc)",
    ],
}


@pytest.mark.parametrize("target", CMAKE_TARGETS)
def test_cmake(moved, tmp_path, target):
    lines = ["cmake_minimum_required(VERSION 3.16)", "project(hello C CXX)", *CMAKE_TARGETS[target]]
    for name, source in HELLOS.items():
        lines += [f'add_executable({name} "{source}")']
        lines += [f"target_link_libraries({name} PRIVATE {target})"]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    env = {"CMAKE_PREFIX_PATH": moved, "LDFLAGS": "-Wl,--as-needed"}
    run("cmake", "-GNinja", "-Bbuild", env=env, cwd=tmp_path).check()
    run("cmake", "--build", "build", cwd=tmp_path).check()
    for name in HELLOS:
        assert_ours(tmp_path / "build" / name)
        assert f"=> {moved}/" in run("ldd", tmp_path / "build" / name).check().stdout


def test_cmake_refuses_a_version_to_come(moved, tmp_path):
    script = "project(none NONE)\nfind_package(stickymalloc 99 CONFIG REQUIRED)"
    (tmp_path / "CMakeLists.txt").write_text(script)
    result = run("cmake", "-Bbuild", f"-DCMAKE_PREFIX_PATH={moved}", cwd=tmp_path)
    assert result.status != 0 and "considered but not accepted" in result.stderr


@pytest.mark.parametrize("way", ["installed", "subproject"])
def test_meson(request, tmp_path, way):
    lines = [
        "project('hello', 'c', 'cpp', default_options: ['cpp_std=c++14'])",
        "sticky = dependency('stickymalloc', default_options: ['plugin=disabled'])",
    ]
    lines += [f"executable('{n}', '{s}', dependencies: sticky)" for n, s in HELLOS.items()]
    (tmp_path / "meson.build").write_text("\n".join(lines))
    if way == "installed":
        env, options = pkg_config_path(request.getfixturevalue("moved")), []
    else:
        copy_source(tmp_path / "subprojects/stickymalloc")
        env, options = {}, ["--force-fallback-for=stickymalloc", "--buildtype=plain"]
    run("meson", "setup", "build", *options, env=env, cwd=tmp_path).check()
    run("meson", "compile", "-C", "build", cwd=tmp_path, timeout=1200).check()
    for name in HELLOS:
        assert_ours(tmp_path / "build" / name)
