"""Copies of the source tree."""

import shutil
from pathlib import Path

from support import ROOT, run
from support.paths import make_once
from support.target import install

AS_IN_CI = "-Dwerror=true"  # so that ccache has the objects from tools/test


def copy_source(copy: Path) -> Path:
    """The working tree, so that what is not yet committed is tested too."""
    names = run("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).check().stdout
    for name in filter(lambda name: (ROOT / name).is_file(), names.split("\0")):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    return copy


def commit_source(copy: Path) -> Path:
    git = ["git", "-c", "user.name=Test Suite", "-c", "user.email=tests@example.org"]
    copy_source(copy)
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Snapshot"]):
        run(*git, *command, cwd=copy).check()
    return copy


def library_variant(place: Path, *setup_args: str) -> Path:
    """Installs the library once, and returns the prefix.

    It is built inside a copy, where each source file has the path that ccache already knows.
    """

    def build(_: Path) -> None:
        install(copy_source(place), AS_IN_CI, "-Dplugin=disabled", *setup_args, source=place)

    return make_once(place, build) / "prefix"
