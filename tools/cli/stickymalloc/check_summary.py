"""The last words of `check`: what was found, and what could not be seen."""

from collections import Counter
from collections.abc import Iterator, Mapping

from stickymalloc.check_findings import Findings
from stickymalloc.commands.report import identity, some_of
from stickymalloc.triage_census import Census
from stickymalloc.triage_run import ending_of

OFF = ("0", "false", "no", "off")


def count(number: int, thing: str) -> str:
    return f"{number or 'no'} {thing}{'s' * (number != 1)}"


def bugs_in(findings: Findings) -> str:
    kinds = Counter(report.kind for report in findings.bugs.values())
    listed = ", ".join(f"{number} {kind}" for kind, number in kinds.most_common())
    return count(len(findings.bugs), "bug") + f" ({listed})" * bool(kinds)


def leaks_in(findings: Findings) -> str:
    leaks = [report.leak for report in findings.leaks if report.leak]
    size = count(sum(leak.size for leak in leaks), "byte")
    objects = count(sum(leak.objects for leak in leaks), "object")
    sites = len(set(map(identity, findings.leaks)))
    return count(sites, "leak") + f" ({size} in {objects})" * bool(leaks)


def summary(
    findings: Findings, census: Census, status: int, options: Mapping[str, str]
) -> Iterator[str]:
    if census.processes == 0:
        yield (
            "warning: nothing was checked: the library did not start in the program, or has "
            f"mode=off there. The program {ending_of(status)}"
        )
        return
    processes = count(census.processes, "program run")
    leaks = "" if options["leaks"].strip().lower() in OFF else f" and {leaks_in(findings)}"
    yield f"check found {bugs_in(findings)}{leaks} in {processes}. The program {ending_of(status)}"
    if findings.lost:
        yield (
            f"warning: {count(findings.lost, 'further report')} could not be saved, as in a "
            "sandbox; look in the stderr of the process"
        )
    if census.unguarded:
        yield (
            f"warning: memory or mappings ran short, so {census.unguarded} objects went "
            "unguarded, and bad reads of them unseen"
        )
    if programs := findings.leaking_programs_of_system():
        yield f"not counted: leaks in the system's own {some_of(programs)}; check each by itself"
    near_end = (
        "reads past an object's end (those need sample_side=rear)"
        if options.get("sample_side", "").strip().lower() == "front"
        else "reads in an object's padding (up to 15 bytes past its end), reads before its start "
        "(-o sample_side=front finds those)"
    )
    yield (
        f"not seen: {near_end}, stack and global objects (build with sticky-cc), a program's own "
        "pools, and leaks of a process that does not end by exit"
    )
