"""What a played scenario is held to, beyond the judge's findings.

The judge infers which request continues which. Here it is known, so each request must have read
all of the one before it, by the usage that the engine itself parsed from the reply. Only a declared
break lowers that, at the steps that it names, and to what it says must still hit.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cacheproof.conformance.codes import CODES
from cacheproof.conformance.gate import Accepted, Gate, conclude
from cacheproof.conformance.reference.runner import Move
from cacheproof.conformance.result import Finding, TraceResult
from cacheproof.conformance.scenarios import Break, Scenario
from cacheproof.fakes.cache.call import Call
from cacheproof.fakes.cache.tokens import REPLY_PRIMER, Sizes
from cacheproof.wire.prompt.diff import first_difference
from cacheproof.wire.prompt.model import Section

STRICT = Gate(fail_on="warning")
"""The reference engine's gate. A note that its scenario does not declare is made an error."""

_UNMARKED = Accepted("breakpoint-missing", "Mode off sends no breakpoint, so nothing is cached.")


def check_expectations(
    scenario: Scenario, trace: TraceResult, moves: Sequence[Move], unmarked: bool
) -> TraceResult:
    """`trace` with its verdict. `unmarked`: the host needs breakpoints, and none are to be sent."""
    awaited = scenario.breaks_of(trace.subject or "")
    accept = dict.fromkeys(Accepted(each.code, each.reason) for each in awaited.values())
    trace = conclude([trace], Gate(accept=(*accept, *[_UNMARKED] * unmarked))).traces[0]

    # The gate accepts a code wherever it occurs, but a declaration is for one request of a step.
    findings, breaks_at = [], defaultdict[int, list[Break]](list)
    for finding in trace.findings:
        declared = []
        for index in finding.requests:
            if found := awaited.pop((finding.code, moves[index].step), None):
                declared.append(found)
                breaks_at[index].append(found)
        standing = not finding.requests or (unmarked and finding.code == _UNMARKED.code)
        findings.append(finding if standing else _narrowed(finding, declared))
    seen = {finding.code for finding in findings}
    for code, step in awaited:
        if code in seen and not trace.problem:  # Of the others, the gate has spoken.
            cause = f"{code} is declared for step {step}, but does not occur there."
            findings.append(_finding("accepted-break-missing", [], cause))

    blamed = {i for f in findings if not f.accepted and f.severity != "note" for i in f.requests}
    shortfalls = {
        move.call.index: shortfall
        for earlier, move in continuations(moves)
        if move.call.index not in blamed
        and (shortfall := _shortfall(earlier, move, breaks_at[move.call.index], unmarked))
    }
    if shortfalls:
        findings.append(_finding("read-missing", list(shortfalls), next(iter(shortfalls.values()))))
    return conclude([replace(trace, findings=findings)], STRICT).traces[0]


def _narrowed(finding: Finding, declared: list[Break]) -> Finding:
    if len(declared) == len(finding.requests):
        # A note, such as the rebuild after a compaction, is expected but needs no excuse.
        reasons = " ".join(dict.fromkeys(each.reason for each in declared))
        return replace(finding, accepted=None if finding.severity == "note" else reasons)
    if finding.severity != "note":
        return replace(finding, accepted=None)
    cause = f"{finding.cause} The scenario does not declare it."
    fix = "Find out what brought it about, and declare it if it is meant."
    return replace(finding, accepted=None, severity="error", cause=cause, fix=fix)


def continuations(moves: Sequence[Move]) -> Iterator[tuple[Move, Move]]:
    """Each answered request, after the one whose prefix it is meant to read."""
    latest: dict[str, Move] = {}
    for move in moves:
        if move.receipt and (caller := move.receipt.caller):
            answered_before = any(block.role == "assistant" for block in move.call.prompt.history)
            if caller.name in latest and (answered_before or not caller.sub_agent):
                yield latest[caller.name], move
            if caller.purpose != "separate-summary":
                latest[caller.name] = move


def reported_read(move: Move) -> int:
    usage = move.receipt.reply.usage if move.receipt else None
    return usage.read if usage else 0


def readable(tokens: int, call: Call) -> int:
    """The least that a host reports of a cached prefix of this size."""
    tokens -= REPLY_PRIMER + call.rules.unread_tail
    return tokens - tokens % call.rules.step


def _shortfall(earlier: Move, move: Move, breaks: list[Break], unmarked: bool) -> str | None:
    read, call = reported_read(move), move.call
    if read != call.predicted.read:
        return f"The host reported a read of {call.predicted.read:,}, and the agent saw {read:,}."
    if unmarked:
        return None
    least, what = min(
        ((_still_hits(each, earlier.call, call), each.still_hits) for each in breaks),
        default=(readable(earlier.call.predicted.total, call), "the previous request"),
    )
    if read < least:
        return f"{read:,} tokens were read, where at least {least:,} must hit ({what})."
    return None


def _still_hits(declared: Break, earlier: Call, call: Call) -> int:
    if declared.still_hits == "nothing":
        return 0
    sizes, prompt = Sizes(call.prompt, call.rules), call.prompt
    if declared.still_hits != "unchanged":
        after = Section.SYSTEM if declared.still_hits == "tools" else Section.HISTORY
        tokens = sizes.up_to(prompt.start_of(after))
    elif difference := first_difference(earlier.prompt, prompt):
        position, inside = difference.position, (difference.offset or 0) / call.rules.text_chars
        if call.rules.entries != "prefix":
            # Entries stand only where a request has ended, and none ends with a reply.
            ends = [n for n, b in enumerate(prompt.blocks[:position], 1) if b.role != "assistant"]
            position, inside = max(ends, default=0), 0
        tokens = sizes.up_to(position) + int(inside)
    else:
        tokens = earlier.predicted.total
    return max(readable(tokens, call), 1)


def _finding(code: str, requests: list[int], cause: str) -> Finding:
    return Finding(code=code, severity="error", requests=requests, cause=cause, fix=CODES[code].fix)
