"""The policy file: its forms, its errors and its limits."""

import contextlib
import os
import random
import sys
from pathlib import Path

import pytest

from support import ROOT, run

sys.path.insert(0, str(ROOT / "tools/cli"))
from stickymalloc import reader
from stickymalloc.errors import CommandError
from stickymalloc.policy_parser import parse
from stickymalloc.policy_rule import Call, Rule

HERE = Path(__file__).parent
SOURCE = ROOT / "src"
FORMAT_1 = (HERE / "format_1.policy").read_bytes()
HEADER = b"stickymalloc-policy 1\n"
HEADER_2 = b"stickymalloc-policy 2\n"
FORMAT_2 = HEADER_2 + (
    b"heap symbol=a action=tolerate\n"
    b"heap symbol=b pad=0 ACTION=Tolerate backend=domain\n"
    b"heap symbol=c action=stop\n"
)


@pytest.fixture(autouse=True)
def installed_reader(native, monkeypatch):
    monkeypatch.setattr(reader, "program", native.prefix / "lib/stickymalloc/reader")


def test_format_1_keeps_its_meaning():
    assert list(parse(FORMAT_1, "").values()) == [
        Rule("heap", (Call("app", "0123456789abcdef", 0x11C9),)),
        Rule(
            "heap",
            (Call(symbol="xmalloc"), Call("my app", offset=0x1203)),
            sizes=(16, 64),
            placement="underflow",
        ),
        Rule(
            "heap",
            (Call("libz.so.1", symbol="ns::Reader::read"),),
            depth=3,
            sizes=(4096, 2**64 - 1),
            backend="domain",
            tag="own",
        ),
        Rule("heap", (Call(symbol="first"),), sizes=(32, 32)),
        Rule("stack", file='src/odd "name"\t.c', line=12, variable="buffer", backend="domain"),
        Rule("global", file="src/table.c", variable="table", placement="underflow"),
    ]


def test_format_2_adds_actions():
    rules = list(parse(FORMAT_2, "").values())
    fields = [(rule.action, rule.pad, rule.backend) for rule in rules]
    assert fields == [("tolerate", 4096, "guard"), ("tolerate", 0, "guard"), ("stop", 0, "guard")]
    assert list(parse(HEADER_2 + "\n".join(map(str, rules)).encode(), "").values()) == rules


def test_rules_are_written_as_they_are_read():
    rules = [*parse(FORMAT_1, "").values(), Rule("global", file="é\n\udcff#=\\ \xa0", line=1)]
    assert list(parse(HEADER + "\n".join(map(str, rules)).encode(), "").values()) == rules


RESPELLED = [
    FORMAT_1.replace(b"\n", b"\r\n"),
    FORMAT_1.replace(b"\n", b"\r"),
    b"\xef\xbb\xbf" + FORMAT_1.rstrip(),
    FORMAT_1.replace(b"\n", b" \t# note\n\n  "),
    FORMAT_1.replace(b" size", b"\tSIZE").replace(b"heap ", b"Heap\xc2\xa0").replace(b"=", b" = "),
    FORMAT_1.replace(b"domain", b"DOMAIN").replace(b"abcdef", b"ABCDEF").replace(b"0x1", b"0X1"),
]


@pytest.mark.parametrize("text", RESPELLED, ids=range(len(RESPELLED)))
def test_spelling_does_not_matter(text):
    assert list(parse(text, "").values()) == list(parse(FORMAT_1, "").values())


REFUSED = {
    "empty": (b"", ":1: a policy starts with"),
    "newer": (b"# x\nstickymalloc-policy 3\n", ":2: .*newer .*: 3"),
    "utf-16": (HEADER.decode().encode("utf-16"), ":1: .*UTF-16"),
    "kind": (HEADER + b"\r\nhaep symbol=f", ":3: a rule starts with .*: haep"),
    "blank": (HEADER + b"heap module=my app offset=0x1", ":2: .*quotes.*: app"),
    "decimal": (HEADER + b"heap module=a offset=1234", ":2: offset .*0x: 1234"),
    "sizes": (HEADER + b"heap symbol=f size=9..3", ":2: size must be"),
    "calls": (HEADER + b"heap symbol=f" + b" from symbol=g" * 12, ":2: .*at most 12 calls"),
    "old": (HEADER + b"heap symbol=f action=stop", ":2: .*'stickymalloc-policy 2': action"),
    "action": (HEADER_2 + b"heap symbol=f action=allow", ":2: action must be .*: allow"),
    "lone pad": (HEADER_2 + b"heap symbol=f pad=16", ":2: pad= needs action=tolerate"),
    "pad": (HEADER_2 + b"heap symbol=f action=tolerate pad=1048577", ":2: pad must be"),
    "variable": (HEADER_2 + b"stack file=a.c line=1 action=tolerate", ":2: .*no such key"),
    "tags": (HEADER + b"heap symbol=f tag=own\n" * 7, ":8: .*limit of 6"),
    "rules": (HEADER + b"heap symbol=f\n" * 4097, ":4098: .*limit of 4096"),
    "bytes": (HEADER + b"#" * 2**20, ":1: .*limit of 1 MiB"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_policy_keeps_the_program_from_starting(native, tmp_path, case):
    text, message = REFUSED[case]
    (tmp_path / "bad.policy").write_bytes(text)
    result = native.run("/bin/echo", "started", options=f"policy={tmp_path}/bad.policy")
    assert (result.status, result.stdout) == (1, "")
    with pytest.raises(CommandError, match=message) as error:
        parse(text, f"{tmp_path}/bad.policy")
    assert result.stderr == f"stickymalloc: {error.value}\n"


def test_what_is_no_file_is_refused_at_once(native, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    causes = {"absent": "no such file", "fifo": "not a regular file", ".": "a directory"}
    for name, cause in causes.items():
        result = native.run("/bin/echo", "started", options=f"policy={tmp_path}/{name}")
        assert (result.status, result.stdout) == (1, "")
        assert cause in result.stderr


def test_what_is_read_can_be_written_and_read_again():
    pieces = [
        *(FORMAT_1 + FORMAT_2).split(),
        *(bytes([b]) for b in b' \t\r\n#="\\x0.9\0\xff\x0c\x85'),
    ]
    pieces += [b"\xc2\xa0", b"\xef\xbb\xbf", b"\\x00", b"18446744073709551616", b" from "]
    draw, rules = random.Random(1), []
    for _ in range(300):
        text = bytearray(draw.choice((FORMAT_1 + FORMAT_2).splitlines()))
        place = draw.randrange(len(text) + 9)
        text[place : place + draw.choice((0, 0, 1, 6))] = draw.choice(pieces)
        with contextlib.suppress(CommandError):
            rules += parse(HEADER_2 + text, "").values()
    lines = [str(rule) for rule in rules if rule.tag != "own"]
    assert 20 < len(lines) < 280
    again = parse(HEADER_2 + os.fsencode("\n".join(lines)), "")
    assert [str(rule) for rule in again.values()] == lines


@pytest.mark.parametrize(
    ("target", "sources", "seed"),
    [
        ("fuzz_policy.cpp", ["config/policy.cpp"], FORMAT_1 + FORMAT_2),
        (
            "fuzz_options.cpp",
            ["config/options.cpp", "config/config_file.cpp", "config/file.cpp", "os/text.cpp"],
            b'stickymalloc-config 1\nreport_to = syslog, stderr # x\n[/a*b]\npolicy = "p q"\n'
            rb":mode=alias:Sample = 7:track=yes:policy=/a\:b:neighbors=2:report_dir=x:stat=1",
        ),
    ],
    ids=["policy", "options and configuration"],
)
def test_fuzzing_finds_nothing(native, tmp_path, target, sources, seed):
    flags = ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all", f"-I{SOURCE}"]
    fuzzer = native.compile(HERE / target, *flags, *(SOURCE / s for s in sources), cc="clang")
    (tmp_path / "seed").write_bytes(seed)
    result = run(
        fuzzer, "-seed=1", "-max_total_time=4", "-max_len=2048", tmp_path, cwd=tmp_path
    ).check()
    assert "DONE" in result.stderr
