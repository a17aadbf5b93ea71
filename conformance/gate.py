"""The gate: what a project tolerates, and the verdicts that follow from it.

Concluding twice changes nothing, so a scenario may pass its own gate before the project's.
"""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import get_args

import msgspec
from msgspec.structs import replace

from cacheproof.conformance.codes import CODES
from cacheproof.conformance.result import Finding, Result, Severity, TraceResult, Verdict
from cacheproof.wire.errors import InputError
from cacheproof.wire.rates import Rate
from cacheproof.wire.toml import check_names

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""The worst comes first."""


class Accepted(msgspec.Struct, frozen=True):
    """A break that the project knows of and lives with. In both patterns `*` is any text."""

    code: str
    reason: str
    path: str | None = None
    """It also covers all that lies inside: `system` covers `system[0].text`."""
    scenario: str | None = None
    """A scenario's name or, for a trace that plays none, the end of its file's path."""
    cause_id: str | None = None
    """Without it, the entry excuses one cause at each place: the one that breaks least often."""

    def __post_init__(self) -> None:
        check_names([self.code], CODES, "finding code")
        if self.code == "accepted-break-missing":
            raise InputError(f"{self.code!r} cannot be accepted: remove the entry that it names")
        if not self.reason.strip():
            raise InputError(f"the accepted break {self.code!r} needs a reason")

    def applies_to(self, trace: TraceResult) -> bool:
        name = trace.scenario or trace.source.replace("\\", "/")
        return self.scenario is None or _fits(name, "(.*/)?", self.scenario, "")

    def covers(self, finding: Finding) -> bool:
        if finding.code != self.code or self.cause_id not in (None, finding.cause_id):
            return False
        return self.path is None or _fits(finding.path or "", "", self.path, r"([.\[].*)?")


class Gate(msgspec.Struct, frozen=True):
    accept: tuple[Accepted, ...] = ()
    min_cached_share: float | None = None
    """Tokens read over all prompt tokens, from 0 to 1, which each trace must reach."""
    fail_on: Severity = "error"
    max_lost_share: float | None = None
    max_lost_usd: float | None = None
    """If either limit is set, a trace's losses fail it only when their sum is above a limit."""
    prices: dict[str, Rate] = {}
    """By a model's name or a pattern. They take the place of list prices."""

    def __post_init__(self) -> None:
        for name in ("min_cached_share", "max_lost_share"):
            if (share := getattr(self, name)) is not None and not 0 <= share <= 1:
                raise InputError(
                    f"{name} is {share:g}, but a share lies between 0 and 1: write 80% as 0.8"
                )
        if self.max_lost_usd is not None and not self.max_lost_usd >= 0:
            raise InputError(f"max_lost_usd is {self.max_lost_usd:g}, but it cannot be below 0")

    def fails(self, finding: Finding) -> bool:
        severe = SEVERITIES.index(finding.severity) <= SEVERITIES.index(self.fail_on)
        return severe and not finding.accepted


DEFAULT_GATE = Gate()
_UNPRICED = ("request-refused", "read-missing", "usage-altered")
"""Findings that are wrong whatever they cost."""


def accept_entry(finding: Finding) -> str:
    """The TOML that would accept this finding's cause, and no other."""
    keys = {
        "code": finding.code,
        "path": finding.path
        and re.sub(r"^(messages|input|contents)\[\d+\]", r"\1[*]", finding.path),
        "cause_id": finding.cause_id,
        "reason": "...",
    }
    lines = [
        f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items() if value
    ]
    return "\n".join(["[[accept]]", *lines])


def conclude(
    traces: Sequence[TraceResult], gate: Gate = DEFAULT_GATE, optional: Sequence[Accepted] = ()
) -> Result:
    """The result, with every verdict set. The traces passed in are left as they are.

    The `optional` breaks are accepted as the gate's are, but need not occur.
    """
    accept = (*gate.accept, *optional)
    gated = [mark_accepted(_with_share_checked(trace, gate), accept) for trace in traces]
    gated = [_with_cost_checked(trace, gate) for trace in gated]
    for accepted in gate.accept:
        _check_occurs(accepted, gated)
    for trace in gated:
        trace.verdict = _trace_verdict(trace, gate)
    return Result(verdict=_run_verdict(gated), traces=gated)


def mark_accepted(trace: TraceResult, accept: Iterable[Accepted]) -> TraceResult:
    """A copy with the accepted findings marked. It does not ask that each break occurs."""
    reasons: dict[int, str] = {}
    applicable = [accepted for accepted in accept if accepted.applies_to(trace)]
    # An entry that names its cause goes first, so that one which does not is left for another.
    for accepted in sorted(applicable, key=lambda accepted: accepted.cause_id is None):
        covered = {
            number: finding
            for number, finding in enumerate(trace.findings)
            if accepted.covers(finding) and number not in reasons
        }
        reasons |= dict.fromkeys(_rarest_causes(covered), accepted.reason)
    findings = [
        replace(finding, accepted=reasons.get(number, finding.accepted))
        for number, finding in enumerate(trace.findings)
    ]
    return replace(trace, findings=findings)


def _rarest_causes(findings: dict[int, Finding]) -> list[int]:
    """The numbers of the findings whose cause hit the fewest requests among those at its path."""
    causes_at: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    for finding in findings.values():
        causes_at[finding.path][finding.cause_id] += len(finding.requests)
    rarest = {path: min(causes, key=causes.__getitem__) for path, causes in causes_at.items()}
    return [n for n, finding in findings.items() if finding.cause_id == rarest[finding.path]]


def _with_cost_checked(trace: TraceResult, gate: Gate) -> TraceResult:
    """Accept the losses if their sum is within every limit. An unknown price exceeds the limit."""

    def is_loss(finding: Finding) -> bool:
        return gate.fails(finding) and bool(finding.requests) and finding.code not in _UNPRICED

    losses = list(filter(is_loss, trace.findings))
    limits = []
    if gate.max_lost_share is not None:
        if (
            sum(_lost_tokens(loss, trace) for loss in losses)
            > gate.max_lost_share * trace.tokens.total
        ):
            return trace
        limits.append(f"{gate.max_lost_share * 100:g}% of the prompt tokens")
    if gate.max_lost_usd is not None:
        usd = [math.inf if loss.usd_lost is None else loss.usd_lost for loss in losses]
        if sum(usd) > gate.max_lost_usd:
            return trace
        limits.append(f"${gate.max_lost_usd:g}")
    if not limits:
        return trace
    reason = f"The losses are within the gate's limit of {' and '.join(limits)}."
    findings = [replace(f, accepted=reason) if is_loss(f) else f for f in trace.findings]
    return replace(trace, findings=findings)


def _lost_tokens(loss: Finding, trace: TraceResult) -> float:
    """A write that nothing reads loses only money, so it counts by its share of the cost."""
    if loss.tokens_lost or not (loss.usd_lost and trace.input_usd):
        return loss.tokens_lost
    return trace.tokens.total * loss.usd_lost / trace.input_usd


def _with_share_checked(trace: TraceResult, gate: Gate) -> TraceResult:
    if gate.min_cached_share is None or not trace.compared:
        return trace
    served = [request for request in trace.requests if not request.refused]
    # Use reported usage if every request has it, and else predicted usage. Never mix the two.
    label, usages = "reported", [one.reported for one in served if one.reported and one.counted]
    if len(usages) < len(served):
        label, usages = "predicted", [request.predicted for request in served]
    read, total = sum(usage.read for usage in usages), sum(usage.total for usage in usages)
    if total and read / total >= gate.min_cached_share:
        return trace
    cause = (
        f"{read:,} of {total:,} prompt tokens were read from the cache ({label}),"
        f" which is below the minimum of {gate.min_cached_share * 100:g}%."
    )
    return _with_finding(trace, "cached-share-low", cause)


def _check_occurs(accepted: Accepted, traces: list[TraceResult]) -> None:
    """Fail the first trace that could have shown the break, if none of them does."""
    scope = {at: trace for at, trace in enumerate(traces) if accepted.applies_to(trace)}
    if traces and not scope:
        remark = (
            f"The accepted {accepted.code} is for {accepted.scenario!r}, which is not in this run."
        )
        traces[0] = replace(traces[0], remarks=list(dict.fromkeys([*traces[0].remarks, remark])))
    # A trace that was cut short may have been about to show it.
    if any(trace.problem or any(map(accepted.covers, trace.findings)) for trace in scope.values()):
        return
    played = [at for at, trace in scope.items() if trace.compared and not trace.not_run]
    if played:
        cause = f"{accepted.code} is accepted ({accepted.reason}), but it no longer occurs."
        first = played[0]
        traces[first] = _with_finding(scope[first], "accepted-break-missing", cause, accepted.path)


def _with_finding(
    trace: TraceResult, code: str, cause: str, path: str | None = None
) -> TraceResult:
    if any((old.code, old.cause, old.path) == (code, cause, path) for old in trace.findings):
        return trace
    finding = Finding(
        code=code, severity="error", requests=[], path=path, cause=cause, fix=CODES[code].fix
    )
    return replace(trace, findings=[*trace.findings, finding])


def _trace_verdict(trace: TraceResult, gate: Gate) -> Verdict:
    if trace.problem:
        return "inconclusive"
    if any(map(gate.fails, trace.findings)):
        return "fail"  # Also where the scenario's own step had no effect.
    return "pass" if trace.compared and not trace.not_run else "inconclusive"


def _run_verdict(traces: list[TraceResult]) -> Verdict:
    played = [trace for trace in traces if not trace.not_run or trace.verdict == "fail"]
    if any(trace.problem for trace in played):
        return "inconclusive"
    verdicts = {trace.verdict for trace in played}
    if "fail" in verdicts:
        return "fail"
    # A recording may hold a single request, but a scenario exists to compare some.
    if any(trace.scenario and trace.verdict == "inconclusive" for trace in played):
        return "inconclusive"
    return "pass" if "pass" in verdicts else "inconclusive"


def _fits(text: str, before: str, pattern: str, after: str) -> bool:
    # Not fnmatch, to which the brackets of a JSON path would mean a set of characters.
    wildcards = ".*".join(map(re.escape, re.split(r"\*+", pattern)))
    return re.fullmatch(before + wildcards + after, text, re.DOTALL) is not None
