"""`stickymalloc android stage`."""

import os
from pathlib import Path

import pytest

from support import Result, Target, run

SCRIPT = "app/src/main/resources/lib/{}/wrap.sh"
LIBRARY = "app/src/main/jniLibs/{}/libstickymalloc.so"


def add_module(folder: Path, plugin: str, attributes: str = "", build: str = "") -> None:
    (folder / "src/main").mkdir(parents=True, exist_ok=True)
    (folder / "build.gradle.kts").write_text(f'plugins {{ id("com.android.{plugin}") }}\n{build}')
    manifest = f"<manifest><application {attributes}/></manifest>"
    (folder / "src/main/AndroidManifest.xml").write_text(manifest)


@pytest.fixture
def project(tmp_path: Path) -> Path:
    folder = tmp_path / "my project"
    add_module(folder / "app", "application")
    add_module(folder / "core", "library")
    (folder / "settings.gradle.kts").touch()
    return folder


def stage(native: Target, folder: Path, *words: str, library: Path | None = None) -> Result:
    command = [native.bin / "stickymalloc", "android", "stage", folder]
    return run(*command, "--library", library or native.library, *words)


def files_in(folder: Path) -> dict[Path, bytes]:
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("given", [".", "app"])
def test_both_files_land_in_the_app(
    native: Target, arm64_library: Path, project: Path, given: str
) -> None:
    before = files_in(project)
    result = stage(native, project / given, library=arm64_library).check()
    script = project / SCRIPT.format("arm64-v8a")
    assert files_in(project) == before | {
        script: (native.prefix / "share/stickymalloc/android/wrap.sh").read_bytes(),
        project / LIBRARY.format("arm64-v8a"): arm64_library.read_bytes(),
    }
    assert os.access(script, os.X_OK)
    assert 'android:debuggable="true"' in result.stdout
    assert "useLegacyPackaging" in result.stdout
    assert "not built with the NDK" in result.stderr


def test_the_debug_source_set_can_be_chosen(native: Target, project: Path) -> None:
    stage(native, project, "--source-set", "debug").check()
    assert (project / "app/src/debug/resources/lib/x86_64/wrap.sh").is_file()
    assert not (project / "app/src/main/jniLibs").exists()


def test_only_what_is_missing_is_asked_for(native: Target, project: Path) -> None:
    build = "minSdk = 29\nuseLegacyPackaging = true\n"
    add_module(project / "app", "application", 'android:debuggable="true"', build)
    assert "need nothing more" in stage(native, project).check().stdout

    build = "minSdk = 24\n// useLegacyPackaging = true\n"
    add_module(project / "app", "application", 'android:extractNativeLibs="false"', build)
    said = stage(native, project).check().stdout
    assert all(word in said for word in ("minSdk is 24", "taken out", "useLegacyPackaging"))


def test_options_are_quoted_and_outlast_staging_again(native: Target, project: Path) -> None:
    stage(native, project, "-o", "track=1", "-o", r"report_dir=/it's $HOME\1").check()
    stage(native, project).check()
    lines = (project / SCRIPT.format("x86_64")).read_text().splitlines()
    assignment = next(line for line in lines if line.startswith("options="))
    shown = run("mksh", "-c", f'{assignment}; print -r -- "$options"').check().stdout
    assert shown == "track=1:report_dir=/it's $HOME\\1\n"


def test_another_script_is_replaced_only_by_force(native: Target, project: Path) -> None:
    script = project / SCRIPT.format("x86_64")
    script.parent.mkdir(parents=True)
    script.write_text("mine\n")
    before = files_in(project)
    result = stage(native, project)
    assert result.status == 1
    assert "--force" in result.stderr
    assert files_in(project) == before
    stage(native, project, "--force").check()
    assert "libstickymalloc.so" in script.read_text()


@pytest.mark.parametrize(
    ("folder", "library", "cause"),
    [
        ("nowhere", None, "is not a directory"),
        ("app/src", None, "is not a Gradle project"),
        (".", "missing.so", "No such file"),
        (".", "app/build.gradle.kts", "is not an ELF file"),
        (".", "/bin/sh", "is a program"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(
    native: Target, project: Path, folder: str, library: str | None, cause: str
) -> None:
    before = files_in(project)
    result = stage(native, project / folder, library=project / library if library else None)
    assert result.status == 1
    assert cause in result.stderr
    assert files_in(project) == before


def test_two_apps_need_a_choice(native: Target, project: Path) -> None:
    add_module(project / "wear", "application")
    result = stage(native, project)
    assert result.status == 1
    assert "name one of these modules" in result.stderr


def test_mistaken_options_are_named(native: Target, project: Path) -> None:
    said = stage(native, project, "-o", "trak=1", "-o", "mode=bogus").check().stderr
    assert "'trak'" in said and "'bogus'" in said
    assert "ignored" not in stage(native, project, "-o", "mode=mte", "-o", "policy=/data/p").stderr


@pytest.mark.parametrize(
    "form", ["{} {{ useLegacyPackaging = true }}", "{}.useLegacyPackaging true"]
)
@pytest.mark.parametrize("block", ["dex", "jniLibs"])
def test_packaging_of_dex_does_not_count(
    native: Target, project: Path, form: str, block: str
) -> None:
    add_module(project / "app", "application", build=form.format(block))
    assert ("useLegacyPackaging" in stage(native, project).check().stdout) == (block == "dex")


def test_copies_left_for_release_builds_are_named(native: Target, project: Path) -> None:
    stage(native, project).check()
    said = stage(native, project, "--source-set", "debug").check().stderr
    assert said.count("still goes into release builds") == 2
