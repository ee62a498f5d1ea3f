"""The plugin, built for the newest LLVM that it supports."""

import shutil
from pathlib import Path

from support import run
from support.paths import ROOT
from support.target import Target

HERE = Path(__file__).parent


def test_another_llvm(native, tmp_path):
    prefix = shutil.copytree(native.prefix, tmp_path / "prefix", symlinks=True)
    build = tmp_path / "build"
    settings = ["--libdir=lib", "-Dwerror=true", "-Dplugin=enabled", "-Dllvm_config=llvm-config-22"]
    run("meson", "setup", build, ROOT, *settings).check()
    for name, folder in (("plugin.so", "lib/stickymalloc"), ("sticky-cc", "bin")):
        run("ninja", "-C", build, f"tools/plugin/{name}", timeout=1200).check()
        shutil.copy(build / "tools/plugin" / name, prefix / folder)
    tree = Target(prefix, native.programs)
    assert "version 22." in run(tree.bin / "sticky-cc", "--version").stdout

    def result(source, flags, *arguments):
        program = tree.compile(HERE / source, "-O2", flags, cc="sticky-cc")
        return tree.run(program, *arguments, options="sample=0")

    for flags in ("-fsticky=stack,bounds", "-fsticky=stack,tags,access"):
        result("touch.c", flags, "fixed", "loop32", 8).assert_clean()
        result("touch.c", flags, "fixed", "loop32", 9).assert_report(".*-overflow", "'fixed'")
    result("touch.c", "-fsticky=temporal", "reused", "read1", 0).assert_report("use-after-free")
    result("frames.c", "-fsticky=stack", "paths", 1500).assert_clean()
    result("exempt.cpp", "-fsticky=bounds", "older").assert_clean()
    result("lifetime.cpp", "-fsticky=lifetime", "block", "late").assert_report(".*-after-scope")
