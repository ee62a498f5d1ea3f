"""Put the library into an Android app.

`android stage` lays wrap.sh and the library into a Gradle project, and says what the project still
needs. The library must have been built with the NDK.
"""

import argparse
import os
import re
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

from stickymalloc import launch, options
from stickymalloc.elf import PT_LOAD, Elf
from stickymalloc.errors import CommandError, warn

ABIS = {"arm64": "arm64-v8a", "x86-64": "x86_64"}
BUILD_FILES = ("build.gradle", "build.gradle.kts")
MANIFEST = "src/main/AndroidManifest.xml"
OLDEST_API = 29
LARGEST_PAGE = 16384
OPTIONS_LINE = re.compile(r"^options=.*$", re.MULTILINE)
SCRIPT = Path(__file__).resolve().parents[3] / "android" / "wrap.sh"


def setting(text: str) -> str:
    if not re.fullmatch(r"[^=\r\n]+=[^\r\n]*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form key=value")
    return text


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    stage = actions.add_parser("stage", help="lay wrap.sh and the library into a Gradle project")
    stage.add_argument("project", type=Path, metavar="DIR", help="the project or its app module")
    stage.add_argument(
        "--library",
        dest="staged_library",
        required=True,
        type=Path,
        metavar="LIB",
        help="libstickymalloc.so, built for the device",
    )
    stage.add_argument(
        "-o",
        "--option",
        dest="settings",
        action="append",
        default=[],
        type=setting,
        metavar="KEY=VALUE",
        help="an option for the app; may be repeated (default: those staged before)",
    )
    stage.add_argument(
        "--source-set",
        choices=("main", "debug"),
        default="main",
        help="debug keeps both files out of release builds (default: main)",
    )
    stage.add_argument("--force", action="store_true", help="replace a wrap.sh that is not ours")


def text_of(*files: Path) -> str:
    """The files that exist, without their comments."""
    text = "\n".join(file.read_text(errors="replace") for file in files if file.is_file())
    return re.sub(r"<!--.*?-->|(?<!\S)/\*.*?\*/|(?<!\S)//[^\n]*", "", text, flags=re.DOTALL)


def build_script(module: Path) -> str:
    return text_of(*(module / name for name in BUILD_FILES))


def find_module(project: Path) -> Path:
    if not project.is_dir():
        raise CommandError(f"{project} is not a directory")
    folders = [project, *sorted(filter(Path.is_dir, project.iterdir()))]
    modules = [folder for folder in folders if (folder / MANIFEST).is_file()]
    if not modules:
        # A root project has a build file too, but no sources.
        modules = [
            folder
            for folder in folders
            if any((folder / name).is_file() for name in BUILD_FILES)
            and ((folder / "src").is_dir() or folder.name == "app")
        ]
    if not modules:
        raise CommandError(
            f"{project} is not a Gradle project with an app: neither it nor a folder in it has "
            f"{MANIFEST}"
        )
    apps = [m for m in modules if re.search(r"android\.?[aA]pplication", build_script(m))]
    candidates = apps or [module for module in modules if module.name == "app"] or modules
    if len(candidates) > 1:
        raise CommandError(f"name one of these modules: {', '.join(map(str, candidates))}")
    return candidates[0]


def abi_of(library: Elf) -> str:
    if library.machine not in ABIS:
        raise CommandError(f"{library.path} is for {library.machine}, not for arm64 or x86-64")
    if library.interpreter is not None:
        raise CommandError(f"{library.path} is a program, not a library")
    return ABIS[library.machine]


def doubts_about(library: Elf) -> Iterator[str]:
    if not any(s.name == "sticky_version" for s in library.functions(dynamic_only=True)):
        yield "does not look like stickymalloc: it lacks sticky_version"
    if not any(owner == b"Android" for owner, _, _ in library.notes()):
        yield "was not built with the NDK, so a device will not load it"
    if any(s.kind == PT_LOAD and s.alignment < LARGEST_PAGE for s in library.segments):
        yield "is not aligned for devices with 16 KiB pages"


def script_for(place: Path, settings: list[str], force: bool) -> str:
    script = SCRIPT.read_text()
    if os.path.lexists(place):
        old = place.read_text(errors="replace") if place.is_file() else ""
        if OPTIONS_LINE.sub("", old) == OPTIONS_LINE.sub("", script):
            script = old
        elif not force:
            raise CommandError(f"{place} exists and differs from ours; --force replaces it")
    if not settings:
        return script
    return OPTIONS_LINE.sub(
        lambda _: f"options={shlex.quote(launch.join_options(settings))}", script
    )


def write_whole(place: Path, contents: bytes) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=place.parent, prefix=".stickymalloc-") as folder:
        draft = Path(folder, place.name)
        draft.write_bytes(contents)
        draft.chmod(0o755)
        draft.replace(place)
    print(f"wrote {place}")


def still_needed(module: Path) -> Iterator[str]:
    manifest = text_of(module / MANIFEST, module / "src/debug/AndroidManifest.xml")
    build = build_script(module)

    def manifest_says(name: str, value: str) -> bool:
        return re.search(rf"android:{name}\s*=\s*[\"']{value}[\"']", manifest) is not None

    if not manifest_says("debuggable", "true"):
        yield (
            'android:debuggable="true" on <application> in the manifest; a debug build gets it '
            "from Gradle"
        )
    if manifest_says("extractNativeLibs", "false"):
        yield 'android:extractNativeLibs="false" taken out of the manifest'
    without_dex = re.sub(r"\bdex\s*(\{[^}]*\}|\.\s*\w+)", "", build)  # it has the same setting
    extracts = re.search(r"useLegacyPackaging\s*=?\s*\(?true", without_dex)
    if not extracts and not manifest_says("extractNativeLibs", "true"):
        yield (
            "android { packaging { jniLibs { useLegacyPackaging = true } } } in the module's build "
            'file (formerly android:extractNativeLibs="true" in the manifest)'
        )
    oldest = re.search(r"minSdk(?:Version)?\s*[=(]?\s*(\d+)", build)
    if oldest and int(oldest[1]) < OLDEST_API:
        yield f"a device with API {OLDEST_API} or later, though minSdk is {oldest[1]}"


def execute(args: argparse.Namespace) -> int:
    library = Elf(args.staged_library)
    abi = abi_of(library)
    module = find_module(args.project)
    sources = module / "src" / args.source_set
    script_place = sources / "resources" / "lib" / abi / "wrap.sh"
    script = script_for(script_place, args.settings, args.force)
    for doubt in doubts_about(library):
        warn(f"{library.path} {doubt}")
    for mistake in options.mistakes_in(args.settings):
        warn(mistake)

    # The library first: the script without it would keep the app from starting.
    write_whole(sources / "jniLibs" / abi / "libstickymalloc.so", library.path.read_bytes())
    write_whole(script_place, os.fsencode(script))
    if args.source_set == "debug":
        for pattern in ("jniLibs/*/libstickymalloc.so", "resources/lib/*/wrap.sh"):
            for file in sorted((module / "src/main").glob(pattern)):
                if b"stickymalloc" in file.read_bytes():
                    warn(f"{file} still goes into release builds; delete it to keep it out")
    needs = list(still_needed(module))
    print("The app still needs:" if needs else "The manifest and the build file need nothing more.")
    for need in needs:
        print(f"  - {need}")
    return 0
