"""Find the object behind a memory bug, and write the rule that isolates it.

The program runs up to four times for each input, and its output is dropped. With --trigger it is a
server: each time it is started, the command is run against it, and all its processes are stopped.
Each heap object gets pages of its own with 64 KiB of guard on either side, so a longer jump can be
missed or blamed on another object. With no bug found, the exit status is 1 and nothing is written.
"""

import argparse
import contextlib
import re
import signal
import sys
import tempfile
from pathlib import Path

from stickymalloc import launch, policy_blame, policy_file, policy_parser
from stickymalloc.errors import CommandError, printable, say, show, warn
from stickymalloc.policy_rule import MAX_PAD, Proposal, Rule, check_backend
from stickymalloc.reports import Report
from stickymalloc.triage_run import Case, Outcome, Runner, ending_of

# What each placement finds.
SOUGHT = {"overflow": "overflows", "underflow": "underflows", "exact": "reads of padding"}
PLACEMENTS = tuple(SOUGHT)
LIMITS = "jumps of more than 64 KiB can be missed"
# These look at guard bytes some time after the write.
LATE_FINDERS = re.compile(r"free|alloc|delete|new|return")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s --output FILE [OPTION]... -- PROGRAM ..."
    parser.add_argument(
        "-o", "--output", required=True, type=Path, metavar="FILE", help="the policy to extend"
    )
    cases = parser.add_mutually_exclusive_group()
    cases.add_argument(
        "--trigger",
        action="append",
        default=[],
        metavar="COMMAND",
        help="a shell command that makes the server meet its bug; may be repeated, "
        "but not with --input",
    )
    cases.add_argument(
        "--input",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="the program's standard input, and what @@ in its arguments names; may be repeated, "
        "but not with --trigger",
    )
    parser.add_argument(
        "--action",
        choices=("stop", "tolerate"),
        default="stop",
        help="end the program at the bug (default), or make the bug harmless",
    )
    parser.add_argument(
        "--backend", choices=("guard", "domain"), help="by default, domain for a hot site"
    )
    parser.add_argument(
        "--timeout", type=float, default=600, metavar="SECONDS", help="for each run (default 600)"
    )
    launch.add_program_argument(parser)


def progress(case: Case, step: str) -> None:
    name = case.trigger or case.file
    with contextlib.suppress(OSError):
        print(printable(f"triage: {step}" + f" ({name})" * bool(name)), file=sys.stderr, flush=True)


def is_credible(report: Report, placement: str) -> bool:
    """`exact` breaks malloc's alignment, so it counts only for what padding had hidden."""
    return placement != "exact" or (
        report.kind == "heap-overflow"
        and report.subject is not None
        and report.subject.size % 16 != 0
        and report.subject.distance < 16
    )


def failed_passes(outcomes: list[Outcome]) -> list[str]:
    """The placements that broke a program which did better with the first."""
    return [
        f"the pass with triage={placement} could not run the program, which {outcome.ending}, "
        f"so {SOUGHT[placement]} were not looked for to the end\n{outcome.last_words}".rstrip()
        for placement, outcome in zip(PLACEMENTS, outcomes, strict=True)
        if outcome.ending not in (outcomes[0].ending, ending_of(0))
    ]


def find_bug(runner: Runner, case: Case, backend: str | None) -> Proposal:
    outcomes: list[Outcome] = []
    unblamed: CommandError | None = None
    for number, placement in enumerate(PLACEMENTS, 1):
        progress(case, f"pass {number} of at most {len(PLACEMENTS)}, with triage={placement}")
        outcome = runner.run(case, f"triage={placement}", "track=1", "policy=")
        outcomes.append(outcome)
        if outcome.census.processes == 0 and runner.is_switched_off():
            raise CommandError(
                f"the program has mode=off, from the configuration file or {launch.OPTIONS}; "
                f"run triage with {launch.OPTIONS}=mode=auto"
            )
        if outcome.census.processes == 0:
            raise CommandError(
                f"the library did not start in the program, which {outcome.ending}\n"
                f"{outcome.last_words}".rstrip()
            )
        for report in outcome.reports:
            try:
                if is_credible(report, placement):
                    return policy_blame.propose(report, outcome.census, backend)
            except CommandError as error:
                unblamed = unblamed or error
    if unblamed:
        raise CommandError(f"{unblamed}\nnothing was written for it")
    first = outcomes[0]
    if first.obstacle:
        raise CommandError(
            f"{first.obstacle}\n{first.last_words}".rstrip() + "\nnothing was written"
        )
    if first.census.unguarded:
        warn(f"{first.census.unguarded} objects got no guard pages, so reads of them went unseen")
    hint = "; stack and global objects are seen only in a build by sticky-cc" * first.crashed
    if failed := failed_passes(outcomes):
        raise CommandError(
            "\n".join(["the search is incomplete, and nothing was written:", *failed])
            + f"\nthe other passes found nothing, and in the first the program {first.ending}"
        )
    raise CommandError(
        f"no bug found, and nothing written: the program {first.ending} ({LIMITS}{hint})"
        f"\n{first.last_words}".rstrip()
    )


def is_at_once(report: Report) -> bool:
    is_access = report.kind.endswith("flow") or report.kind == "use-after-free"
    is_late = is_access and report.access == "write" and LATE_FINDERS.search(report.found_by or "")
    return not is_late


def verdict(rule: Rule, outcome: Outcome) -> str:
    """Raises CommandError if the rule did no good."""
    report = next((report for report in outcome.reports if not report.tolerated), None)
    if rule.kind != "heap":
        now = "stopped" if report and is_at_once(report) else "only contained"
        return (
            f"the bug is {now} by this build's own checks. The rule is for builds without them: "
            "rebuild with sticky-cc -fsticky-policy=FILE"
        )
    if rule.action == "stop" and report is not None and is_at_once(report):
        return f"the bug is now stopped: the program ends with a {report.kind} report"
    if outcome.census.named == 0:
        raise CommandError(
            f"the rule matched no allocation in the rerun, and the program {outcome.ending}"
            f"\n{outcome.last_words}".rstrip()
        )
    if rule.action == "tolerate" and report is not None:
        if report.subject and report.subject.isolated:
            raise CommandError(
                f"the bug is not harmless yet, and is stopped: {report.summary}\n"
                "see the pad and action of that object's rule, or use --action stop"
            )
        raise CommandError(
            f"the program meets a second bug, which the rule does not cover: {report.summary}\n"
            "triage that one with a --trigger or --input that meets it first, or run the program "
            "with this policy and track=1, and give the report to `policy add --action tolerate`"
        )
    if report is None and outcome.crashed:
        raise CommandError(f"the object is isolated now, but the program {outcome.ending}")
    if rule.action == "tolerate":
        return f"the bug is now tolerated: the program {outcome.ending}"
    reach = "padding" if rule.backend == "guard" else "isolated memory"
    end = f"{report.found_by} notices it later" if report else "the program runs on"
    advice = ". backend=guard would catch more, at a few microseconds an object"
    return f"the bug is only contained: the access happens, but in {reach}, and {end}" + advice * (
        rule.backend == "domain"
    )


def rerun(runner: Runner, case: Case, policy: Path) -> Outcome:
    return runner.run(case, "triage=count", launch.path_option("policy", policy))


def passes_padding(outcome: Outcome) -> bool:
    return any(
        not report.tolerated and report.kind.endswith("flow") and report.subject.isolated
        for report in outcome.reports
        if report.subject
    )


def with_enough_padding(runner: Runner, case: Case, rule: Rule) -> Rule:
    """A report gives only the first bad byte, so the reach of an overflow is found by trying."""
    with tempfile.NamedTemporaryFile("w", prefix="triage-", suffix=".policy") as file:
        trial = Path(file.name)
        trial.chmod(0o644)
        while rule.pad < MAX_PAD:
            progress(case, f"trying pad={rule.pad}")
            trial.write_text(f"stickymalloc-policy {rule.version}\n{rule}\n")
            if not passes_padding(rerun(runner, case, trial)):
                break
            rule = rule.tolerating(rule.pad * 4)
    return rule


def propose(runner: Runner, case: Case, args: argparse.Namespace) -> Proposal:
    proposal = find_bug(runner, case, args.backend)
    show("found: " + "\n  ".join(proposal.reasons) + f"\n  ({LIMITS})")
    if args.action == "stop":
        return proposal
    rule = proposal.rule.tolerating()
    is_overflow = proposal.reasons[0].startswith(("heap-overflow", "heap-underflow"))
    rule = with_enough_padding(runner, case, rule) if is_overflow else rule
    return Proposal(rule, proposal.reasons)


def execute(args: argparse.Namespace) -> int:
    words = launch.program_of(args)
    check_backend(args.action, args.backend)
    # Bad files are refused before the long runs.
    policy_parser.parse(policy_file.contents_to_extend(args.output), str(args.output))
    for file in args.input:
        if not file.is_file():
            raise CommandError(f"--input {file}: it is not a file")
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the server is stopped on the way out
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    runner = Runner(words, args.library, args.timeout)
    cases = [*(Case(trigger) for trigger in args.trigger), *(Case(file=f) for f in args.input)]

    found: dict[Case, Proposal] = {}
    for case in cases or [Case()]:
        try:
            found[case] = propose(runner, case, args)
        except CommandError as error:
            if len(cases) <= 1:
                raise
            warn(f"{case.trigger or case.file}: {error}")
    if not found:
        raise CommandError("no bug found with any of the inputs, and nothing written")
    policy_file.extend(args.output, list(found.values()))
    status = 0
    for case, proposal in found.items():
        progress(case, "checking the policy")
        try:
            show(verdict(proposal.rule, rerun(runner, case, args.output)))
        except CommandError as error:
            say(f"error: {error}")
            status = 1
    return status
