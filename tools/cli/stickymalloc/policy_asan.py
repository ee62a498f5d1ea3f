"""From an AddressSanitizer log to rules."""

import os
import re
from dataclasses import replace

from stickymalloc import symbols
from stickymalloc.errors import CommandError
from stickymalloc.policy_blame import is_wrapper_name
from stickymalloc.policy_lines import BLIND_DEPTH, Binary
from stickymalloc.policy_rule import MAX_FRAMES, Call, Proposal, Rule
from stickymalloc.symbols import Location

START = "ERROR: AddressSanitizer:"
CAUTION = "ASan blames the object nearest the address; `stickymalloc triage` follows the pointer"
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
FRAME = re.compile(r"#\d+ 0x[0-9a-f]+ +(.*?)(?: \(BuildId: \w+\))?$")
IN_MODULE = re.compile(r"(?:in (.+) )?\((.+)\+(0x[0-9a-f]{1,16})\)")
IN_SOURCE = re.compile(r"in (.+\)(?: const)?|\S+) (.+?):(\d{1,9})(?::\d+)?")
VARIABLE = re.compile(
    r"'([^']+)'(?: \(line (\d{1,9})\))? <== Memory access at offset \d+ ([a-z ]+)"
)
GLOBAL = re.compile(r"global variable '([^']+)' defined in '(.+?)(?::(\d{1,9}))?(?::\d+)?'")
BEFORE = re.compile(r"is located \d+ bytes (to the left of|before)")
RUNTIME = re.compile(r"interceptor|__asan|^__libc_start|^_start$")
# The patterns above are slow on a long line, and all that they need stands early in an error.
LONGEST_LINE = 1024
MOST_LINES = 1024


def locations_in(frame: str) -> list[Location]:
    if match := IN_MODULE.fullmatch(frame):
        if match[1] or not os.path.isfile(match[2]):
            return [Location(match[1], None, None)]
        address = int(match[3], 16)
        return symbols.symbolize(match[2], [address])[address]
    match = IN_SOURCE.fullmatch(frame)
    return [Location(match[1], match[2], int(match[3]))] if match else []


def stack_after(heading: str, log: str) -> list[Location]:
    result: list[Location] = []
    for line in log.partition(heading)[2].splitlines()[1 : MAX_FRAMES * 2]:
        if not (match := FRAME.search(line.rstrip())):
            break
        result += locations_in(match[1])
    return result


def heap_rules(log: str, binary: Binary | None) -> tuple[list[Rule], Location]:
    frames = stack_after("allocated by thread", log)[1:]
    named = [(p.function, p) for p in frames if p.function and not RUNTIME.search(p.function)]
    if not named:
        raise CommandError("the ASan log does not name the function that allocated the object")
    # Without frame pointers, ASan's stack may end in the wrapper.
    function, place = next((pair for pair in named if not is_wrapper_name(pair[0])), named[0])
    if binary and place.file and place.line:
        if rules := binary.rules_for(place.file, place.line):
            return rules, place
        raise CommandError(f"{binary.elf.path} allocates nothing at {place.file}:{place.line}")
    # ASan's build is another binary, so only the name carries over.
    words = re.split(r"[(<\[]", function.replace("(anonymous namespace)::", ""))[0].split()
    if (
        not words
        or not re.fullmatch(r"[\w:.$]*[\w$]", name := words[-1])
        or "operator" in name.split("::")
    ):
        raise CommandError(
            f"the ASan log has the object allocated in '{function}', which a rule cannot name; "
            "give --binary, or use `stickymalloc triage`"
        )
    return [Rule("heap", (Call(symbol=name),), depth=BLIND_DEPTH)], place


def propose_for_one(log: str, binary: Binary | None) -> list[Proposal]:
    is_below = bool(BEFORE.search(log))
    if match := GLOBAL.search(log):
        name = match[1].rpartition("::")[2]
        rules = [Rule("global", file=match[2], line=int(match[3] or 0), variable=name)]
        where = f"{name} is defined in {match[2]}"
    elif match := VARIABLE.search(log):
        frames = [place for place in stack_after(" in frame", log) if place.file]
        if not frames:
            raise CommandError("the ASan log gives no source file for the variable; build with -g")
        name = match[1].removesuffix(".i")  # as clang names it after inlining
        rules = [Rule("stack", file=frames[0].file or "", line=int(match[2] or 0), variable=name)]
        where, is_below = f"{name} is declared in {frames[0].function}", "underflows" in match[3]
    else:
        rules, place = heap_rules(log, binary)
        where = f"allocated in {place.function}" + f" at {place.file}:{place.line}" * bool(
            place.file
        )
    kind = re.split(r" on | in |:|\n", log)[0].strip()
    placement = "underflow" if is_below else "overflow"
    reasons = (f"{kind}, from an ASan log", where, CAUTION)
    return [Proposal(replace(rule, placement=placement), reasons) for rule in rules]


def essence(error: str) -> str:
    """An error without what differs from run to run, so that repeats are worked on only once."""
    lines = error.partition("\nSUMMARY: ")[0].split("\n", MOST_LINES)[:MOST_LINES]
    text = "\n".join(line[:LONGEST_LINE] for line in lines)
    return re.sub(r"(?<!\+)0x[0-9a-f]+", "0x0", text)


def propose(log: str, binary: Binary | None) -> list[Proposal]:
    errors = dict.fromkeys(map(essence, COLOUR.sub("", log).split(START)[1:]))
    return [proposal for error in errors for proposal in propose_for_one(error, binary)]
