"""sticky-cc as a stand-in for clang."""

import os
import re
import shutil

import pytest

from support import run

MAIN = "int part(int);\nint main(int count, char** words) { (void)words; return part(count); }\n"
POLICY = "stickymalloc-policy 1\n"
PART = "char row[2] = {1, 0};\nint part(int index) { return row[index]; }\n"


@pytest.fixture
def cc(native, tmp_path):
    (tmp_path / "main.c").write_text(MAIN)
    (tmp_path / "part.c").write_text(PART)
    return lambda *words, **more: run(native.bin / "sticky-cc", *words, cwd=tmp_path, **more)


def assert_protected(program):
    run(program).assert_clean()
    run(program, "overflow").assert_report("global-overflow")


@pytest.mark.parametrize(
    "words",
    [
        "-v",
        "--version",
        "-dumpmachine",
        "-print-search-dirs",
        "",
        "-E part.c",
        "-Werror -fsyntax-only part.c",
        "-Werror -x c-header part.c -o part.pch",
        "-Werror -c empty.s",
        "-Werror -c -x assembler-with-cpp empty.s",
    ],
)
def test_says_what_clang_says(cc, tmp_path, words):
    (tmp_path / "empty.s").write_text("nop\n")
    ours, theirs = cc(*words.split()), run("clang-19", *words.split(), cwd=tmp_path)
    assert (ours.status, ours.stdout) == (theirs.status, theirs.stdout)
    assert ours.stderr.replace("clang-19", "clang") == theirs.stderr.replace("clang-19", "clang")


@pytest.mark.parametrize(
    "steps",
    [
        ["-c main.c part.c", "main.o part.o"],
        ["-S part.c", "main.c part.s"],
        ["-c -emit-llvm part.c", "main.c part.bc"],
        ["-r part.c -o joined.o", "main.c joined.o"],
        ["-save-temps main.c part.c"],
        ["-O2 -fno-pic -no-pie main.c part.c"],
        ["-O2 -ffunction-sections -fdata-sections -Wl,--gc-sections main.c part.c"],
        ["-O2 -fdata-sections -Wl,--gc-sections -fuse-ld=lld main.c part.c"],
        ["-O2 -flto -c main.c part.c", "-O2 -flto -fuse-ld=lld main.o part.o"],
        ["-shared -fPIC -Wl,-z,defs part.c -o libpart.so", "main.c -L. -lpart -Wl,-rpath,$ORIGIN"],
    ],
)
def test_ways_to_build(cc, tmp_path, steps):
    for step in steps:
        assert cc("-Wall", "-Werror", *step.split()).check().stderr == ""
    assert_protected(tmp_path / "a.out")


def test_source_from_standard_input(cc, tmp_path):
    cc("main.c", "-x", "c", "-", stdin=PART).check()
    assert_protected(tmp_path / "a.out")


def test_response_files(cc, tmp_path):
    (tmp_path / "inner").write_text("'-fsticky=bounds'\n")
    (tmp_path / "outer").write_text('@inner main.c part.c -o "a b"')
    cc("-fsticky=none", "@outer").check()
    assert_protected(tmp_path / "a b")


def test_debug_information_is_only_what_was_asked_for(cc):
    assert ".debug_" not in cc("-S", "-o", "-", "part.c").check().stdout
    assert "DW_TAG_variable" not in cc("-g1", "-S", "-o", "-", "part.c").check().stdout
    assert "DW_TAG_variable" in cc("-g", "-S", "-o", "-", "part.c").check().stdout


def test_policy_that_names_nothing_changes_nothing(cc, tmp_path):
    (tmp_path / "p").write_text("stickymalloc-policy 1\nglobal file=other.c variable=row\n")
    words = ["-O2", "-S", "-o", "-", "part.c"]
    ours = cc("-fsticky=none", "-fsticky-policy=p", *words).check()
    assert ours.stdout == run("clang-19", *words, cwd=tmp_path).stdout


@pytest.mark.parametrize("option", ["-fsticky-ignorelist", "-fsanitize-ignorelist"])
@pytest.mark.parametrize(
    ("entry", "checked"),
    [
        ("fun:pa*", 0),
        ("src:*part.c", 0),
        ("mainfile:part.c", 0),
        ("# as saved on Windows\r\n[address]\r\nfun:part\r\n", 0),
        ("[thread]\nfun:part", 1),
        ("src:*=init", 1),
        ("fun:x", 1),
    ],
)
def test_ignore_list(cc, tmp_path, option, entry, checked):
    (tmp_path / "list").write_text(entry)
    (tmp_path / "second").write_text("fun:y")
    lists = [f"{option}=list", f"{option}=second"]
    code = cc(*lists, "-Werror", "-S", "-o", "-", "part.c").check().stdout
    assert code.count("__sticky_check") == checked


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("-fsticky=stack,bonds", "'bonds'"),
        ("-fsticky=", "needs a list"),
        ("-fsticky-polcy=x", "unknown option"),
        ("-fsticky-policy=missing", "cannot read the policy missing"),
        ("-fsticky-policy=main.c", "main.c:1: "),
        ("-fsticky-ignorelist=missing", "missing"),
        ("-fsanitize=address", "cannot be combined"),
        ("-static", "shared library"),
        ("-m32", "x86-64 or arm64"),
    ],
)
def test_bad_request_names_its_cause(cc, tmp_path, option, cause):
    result = cc(option, "main.c", "part.c")
    assert result.status == 1
    assert cause in result.stderr
    assert not (tmp_path / "a.out").exists()


@pytest.mark.usefixtures("cc")
def test_moved_tree(native, tmp_path):
    moved = shutil.copytree(native.prefix, tmp_path / "new, place", symlinks=True)
    run(moved / "bin/sticky-c++", "-xc++", "main.c", "part.c", cwd=tmp_path).check()
    assert str(moved) in run("ldd", tmp_path / "a.out").stdout
    assert_protected(tmp_path / "a.out")


@pytest.mark.usefixtures("cc")
@pytest.mark.parametrize(
    ("file", "text", "setup"),
    [
        (
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.20)\nproject(p C CXX)\n"
            "add_library(part SHARED part.c)\nadd_executable(app main.c)\n"
            "target_link_libraries(app part)\n",
            "cmake -G Ninja -B out",
        ),
        (
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.20)\nproject(p C CXX)\n"
            "add_library(part STATIC part.c)\nadd_executable(app main.c)\n"
            "target_link_libraries(app part)\n",
            "cmake -G Ninja -B out -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON",
        ),
        (
            "meson.build",
            "project('p', 'c', 'cpp')\n"
            "executable('app', 'main.c', link_with: shared_library('part', 'part.c'))\n",
            "meson setup out -Dwerror=true",
        ),
    ],
    ids=["cmake", "cmake with LTO", "meson"],
)
def test_build_systems(native, tmp_path, file, text, setup):
    (tmp_path / file).write_text(text)
    compilers = {"CC": native.bin / "sticky-cc", "CXX": native.bin / "sticky-c++"}
    run(*setup.split(), env=compilers, cwd=tmp_path).check()
    run("ninja", "-C", tmp_path / "out").check()
    assert_protected(tmp_path / "out/app")


def test_profile_keeps_checks_in_short_loops(cc, tmp_path):
    (tmp_path / "sum.c").write_text(
        "__attribute__((noinline)) int sum(char** p, long n) {\n"
        "  int s = 0; for (long i = 0; i < n; i++) s += p[i] != 0; return s; }\n"
        "int main(int n, char** p) { return sum(p, n) != n; }\n"
    )
    flags = ["-O2", "-fno-vectorize", "-fno-unroll-loops", "sum.c"]
    cc(*flags, "-fprofile-instr-generate=raw").check()

    def checks_whole_range(rounds):
        run(tmp_path / "a.out", *["word"] * rounds, cwd=tmp_path).assert_clean()
        run("llvm-profdata-19", "merge", "raw", "-o", "profile", cwd=tmp_path).check()
        ir = cc(*flags, "-fprofile-instr-use=profile", "-S", "-emit-llvm", "-o", "-").check().stdout
        return "llvm.umin" in ir

    assert checks_whole_range(100)
    assert not checks_whole_range(2)


def test_module_of_another_abi_version_is_refused(cc, tmp_path):
    (tmp_path / "old.c").write_text(
        "void __sticky_register(int, int, void*, void*, void*);\n"
        "int main(void) { __sticky_register(0, 1, 0, 0, 0); }\n"
    )
    cc("-fsticky=none", "old.c").check()
    result = run(tmp_path / "a.out")
    assert result.status == 1
    assert "ABI version 0" in result.stderr


def test_macro_says_that_checks_are_compiled_in(cc):
    assert "__STICKYMALLOC__ 1" in cc("-E", "-dM", "part.c").check().stdout
    assert "__STICKYMALLOC__" not in cc("-fsticky=none", "-E", "-dM", "part.c").check().stdout


@pytest.mark.parametrize(
    ("option", "before", "after"),
    [
        ("-fsticky-ignorelist", "fun:*\n", ""),
        ("-fsanitize-ignorelist", "fun:*\n", "fun:x\n"),
        ("-fsticky-policy", POLICY, POLICY + "global file=part.c variable=row\n"),
    ],
)
def test_ccache_notices_a_changed_file(native, cc, tmp_path, option, before, after):
    words = [f"{option}=rules", "-MD", "-c", "part.c"]
    cache = {"CCACHE_DIR": tmp_path / "cache"}
    for text in (before, after, before):
        (tmp_path / "rules").write_text(text)
        os.utime(tmp_path / "rules", (0, 0))  # ccache does not trust a file that is brand new
        run("ccache", native.bin / "sticky-cc", *words, env=cache, cwd=tmp_path).check()
        assert "rules" in (tmp_path / "part.d").read_text()
        cc(*words, "-o", "direct.o").check()
        assert (tmp_path / "part.o").read_bytes() == (tmp_path / "direct.o").read_bytes()
    assert re.search(r"_cache_hit\t1", run("ccache", "--print-stats", env=cache).stdout)


@pytest.mark.parametrize("flags", ["-O1", "-O2 -fvisibility=hidden -fsticky=stack,tags,lifetime"])
def test_libfuzzer_saves_the_input(cc, tmp_path, flags):
    (tmp_path / "target.c").write_text(
        "#include <stdlib.h>\n"
        "int LLVMFuzzerTestOneInput(const char* data, size_t size) {\n"
        "  return size > 0 && data[0] == 'F' && data[size] == 'U'; }\n"
    )
    cc("-fsanitize=fuzzer", *flags.split(), "target.c").check()

    def saved(options):
        env = {"STICKYMALLOC_OPTIONS": options}
        result = run(tmp_path / "a.out", "-seed=1", env=env, cwd=tmp_path)
        assert result.status != 0
        assert "stickymalloc: heap-overflow" in result.stderr
        return [file.read_bytes()[:1] for file in tmp_path.glob("crash-*")]

    assert saved("crash_handlers=0") == []
    assert saved("") == [b"F"]


def test_the_man_page_has_every_option_and_feature(native, cc):
    pages = native.prefix / "share/man/man1"
    page = (pages / "sticky-cc.1").read_text().replace("\\-", "-")
    assert (pages / "sticky-c++.1").samefile(pages / "sticky-cc.1")
    # The driver names them all when it refuses one that it does not know.
    options = re.findall(r"-fsticky[-a-z]*=", cc("-fsticky-odd").stderr)
    features = re.findall(r"list of (.*), or none", cc("-fsticky=odd").stderr)[0]
    assert len(options) == 3
    for entry in options + re.split(", | and ", features):
        assert re.search(rf"^\.TP\n\.BI? {entry}\s", page, re.MULTILINE), entry
