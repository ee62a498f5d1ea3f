"""Add rules to a policy, check which still match, or carry them to a new build.

`add` takes our reports (JSON, a report_dir or saved stderr, made with track=1), AddressSanitizer
logs, and source lines such as file.c:123. `check` exits with 1 if a rule matches none of the files,
and `rebase` if it cannot place a rule.
"""

import argparse
import os
import re
from dataclasses import replace
from pathlib import Path

from stickymalloc import policy_asan, policy_blame, policy_check, policy_file, report_files
from stickymalloc.errors import CommandError, say, show, warn
from stickymalloc.policy_lines import Binary
from stickymalloc.policy_parser import parse
from stickymalloc.policy_rebase import Rebase, UnplacedError
from stickymalloc.policy_rule import Proposal, Rule, check_backend


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="task", required=True)
    add = actions.add_parser("add", help="make rules from reports, ASan logs or source lines")
    add.add_argument(
        "-o",
        "--output",
        "--policy",
        required=True,
        type=Path,
        metavar="FILE",
        help="the policy to extend",
    )
    add.add_argument(
        "--binary", type=Path, metavar="FILE", help="the program or library, with debug info"
    )
    add.add_argument(
        "--kind",
        choices=("heap", "stack", "global"),
        default="heap",
        help="what a source line allocates or declares (default heap)",
    )
    add.add_argument("--backend", choices=("guard", "domain"), help="default guard")
    add.add_argument(
        "--placement", choices=("overflow", "underflow"), help="by default, as the bug needs"
    )
    add.add_argument("--action", choices=("stop", "tolerate"), help="default stop")
    add.add_argument("sources", nargs="+", metavar="SOURCE", help="a report, a log or file.c:123")
    check = actions.add_parser("check", help="say which rules match these programs and libraries")
    check.add_argument("policy", type=Path, metavar="POLICY")
    check.add_argument(
        "binaries", nargs="*", type=Path, metavar="BINARY", help="with none, only read the policy"
    )
    rebase = actions.add_parser("rebase", help="carry rules to another build, by symbol and line")
    rebase.add_argument("policy", type=Path, metavar="POLICY")
    for flag, name, meaning in (
        (["--from"], "old", "the program or library that the rules were made for"),
        (["--to"], "new", "its next build"),
        (["-o", "--output"], "output", "the policy to write, which may be POLICY"),
    ):
        rebase.add_argument(
            *flag, dest=name, required=True, type=Path, metavar="FILE", help=meaning
        )


def from_line(file: str, line: int, kind: str, binary: Binary | None) -> list[Proposal]:
    if kind != "heap":
        return [Proposal(Rule(kind, file=file, line=line), (f"declared at {file}:{line}",))]
    if binary is None:
        raise CommandError(f"{file}:{line} needs --binary, the file that it was compiled into", 2)
    rules = binary.rules_for(file, line)
    if not rules:
        raise CommandError(
            f"{binary.elf.path} has no call at {file}:{line} that allocates. For a tail call, name "
            "the caller's line; for a variable, add --kind stack or --kind global"
        )
    return [Proposal(rule, (f"allocated at {file}:{line}",)) for rule in rules]


def from_source(source: str, kind: str, binary: Binary | None) -> list[Proposal]:
    path = Path(source)
    if (match := re.fullmatch(r"(.+?):([1-9]\d{0,8})(:\d+)?", source)) and not os.path.exists(path):
        return from_line(match[1], int(match[2]), kind, binary)
    if path.is_dir():
        reports = report_files.load(path, warn)
    else:
        data = report_files.read(path)
        if policy_asan.START in (text := report_files.decode(data)):
            return policy_asan.propose(text, binary)
        reports = report_files.parse(data, source, warn)
    if not reports:
        raise CommandError(f"{source} holds neither a stickymalloc report nor an ASan log")
    return policy_blame.propose_for_all(reports)


def add_rules(args: argparse.Namespace) -> int:
    check_backend(args.action, args.backend)
    binary = Binary(args.binary) if args.binary else None
    proposals = []
    for source in args.sources:
        for proposal in from_source(source, args.kind, binary):
            rule = replace(proposal.rule, placement=args.placement or proposal.rule.placement)
            if args.backend and rule.kind != "global":
                rule = replace(rule, backend=args.backend)
            if args.action == "tolerate":
                rule = rule.tolerating()
            proposals.append(Proposal(rule, proposal.reasons))
    policy_file.extend(args.output, proposals)
    return 0


def check_rules(args: argparse.Namespace) -> int:
    rules = policy_file.load(args.policy)
    modules = [policy_check.Module(path) for path in args.binaries]
    status = 0
    for line, rule in rules.items():
        matches, words = policy_check.check(rule, modules) if modules else (None, str(rule))
        show(f"{args.policy}:{line}: {words}")
        status |= matches is False
    if not rules:
        show(f"{args.policy} has no rules")
    return status


def rebase_rules(args: argparse.Namespace) -> int:
    data = policy_file.read(args.policy)
    rebase = Rebase(args.old, args.new)
    replaced, unplaced = {}, 0
    for line, rule in parse(data, str(args.policy)).items():
        try:
            rules = rebase.carry(rule)
        except UnplacedError as error:
            unplaced += 1
            say(f"error: {args.policy}:{line}: cannot place this rule: {error}\n  {rule}")
            continue
        if rules != [rule]:
            replaced[line] = "".join(f"{each}\n" for each in rules)
        fate = "carried over" if line in replaced else "needs no change"
        show(f"{args.policy}:{line}: " + "; ".join([fate, *rebase.notes]))
    data = policy_file.edited(data, replaced)
    parse(data, f"{args.policy}, with the new rules")
    with policy_file.locked(args.output) as target:
        policy_file.replace_atomically(target, data)
    left = f"; {unplaced} of its rules are as they were, and protect nothing" * bool(unplaced)
    show(f"wrote {args.output}{left}")
    return int(unplaced > 0)


def execute(args: argparse.Namespace) -> int:
    return {"add": add_rules, "check": check_rules, "rebase": rebase_rules}[args.task](args)
