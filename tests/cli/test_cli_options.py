"""The library, --help, the man page and docs/options.md name the same options and defaults."""

import re

import pytest

from support import ROOT, run

SOURCE = (ROOT / "src/config/options.cpp").read_text()
KEYS = set(re.findall(r'\{"(\w+)", \w+, offsetof', SOURCE)) - {"neighbors"}


def listed_in(place, native):
    command = native.bin / "stickymalloc"
    if place == "docs":
        page = (ROOT / "docs/options.md").read_text().partition("## The configuration file")[0]
        return dict(re.findall(r"^\| `(\w+)`[^|]*\| `?(.*?)`? \|", page, re.MULTILINE))
    if place == "man":
        page = (native.prefix / "share/man/man1/stickymalloc.1").read_text()
        section = page.partition(".SH OPTIONS OF THE LIBRARY")[2].partition("\n.SH")[0]
        return dict(re.findall(r"^\.TP\n\.BI? (\w+)= ?(\S+)", section, re.MULTILINE))
    text = run(command, *place.split()).check().stdout
    return dict(re.findall(r"^  (\w+)=(\S+)", text, re.MULTILINE))


@pytest.mark.parametrize("place", ["docs", "man", "--help", "run --help"])
def test_every_option_is_listed_with_its_default(native, place):
    words = ["config", "check", "/dev/null", "--program", "true"]
    shown = run(native.bin / "stickymalloc", *words).check().stdout
    defaults = dict(re.findall(r"^  (\w+) = (.*)", shown, re.MULTILINE))
    listed = listed_in(place, native)
    assert set(listed) == KEYS
    assert len(defaults) > 10
    assert {key: listed[key] for key in defaults} == defaults
