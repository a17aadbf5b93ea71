"""The gate: what a project tolerates, and the verdicts that follow from it.

Concluding twice changes nothing, so a trace may pass its own gate first and the project's after.
"""

import json
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from cacheproof.conformance.codes import CODES
from cacheproof.conformance.result import Finding, Result, Severity, TraceResult, Verdict
from cacheproof.wire.errors import InputError
from cacheproof.wire.toml import check_names, reading_toml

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
        return finding.code == self.code and (
            self.path is None or _fits(finding.path or "", "", self.path, r"([.\[].*)?")
        )


class Gate(msgspec.Struct, frozen=True):
    accept: tuple[Accepted, ...] = ()
    min_cached_share: float | None = None
    """Tokens read over all prompt tokens, from 0 to 1, which each trace must reach."""
    fail_on: Severity = "error"

    def __post_init__(self) -> None:
        if self.min_cached_share is not None and not 0 <= self.min_cached_share <= 1:
            raise InputError(
                f"min_cached_share is {self.min_cached_share:g}, but a share lies between 0 and 1:"
                " write 80% as 0.8"
            )


DEFAULT_GATE = Gate()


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


def conclude(traces: Sequence[TraceResult], gate: Gate = DEFAULT_GATE) -> Result:
    """The result, with every verdict set. The traces passed in are left as they are."""
    gated = [mark_accepted(_with_share_checked(trace, gate), gate.accept) for trace in traces]
    for accepted in gate.accept:
        _check_occurs(accepted, gated)
    for trace in gated:
        trace.verdict = _trace_verdict(trace, gate.fail_on)
    return Result(verdict=_run_verdict(gated), traces=gated)


def mark_accepted(trace: TraceResult, accept: Iterable[Accepted]) -> TraceResult:
    """A copy with the accepted findings marked. It does not ask that each break occurs."""
    applicable = [accepted for accepted in accept if accepted.applies_to(trace)]

    def excused(finding: Finding) -> Finding:
        reasons = (accepted.reason for accepted in applicable if accepted.covers(finding))
        return replace(finding, accepted=next(reasons, finding.accepted))

    return replace(trace, findings=[excused(finding) for finding in trace.findings])


def _with_share_checked(trace: TraceResult, gate: Gate) -> TraceResult:
    if gate.min_cached_share is None or not trace.compared:
        return trace
    served = [request for request in trace.requests if not request.refused]
    # The provider's word counts for more than ours, but the two are never added up.
    label, usages = "reported", [request.reported for request in served if request.reported]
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


def _trace_verdict(trace: TraceResult, fail_on: Severity) -> Verdict:
    if trace.problem:
        return "inconclusive"
    failing = SEVERITIES[: SEVERITIES.index(fail_on) + 1]
    if any(finding.severity in failing and not finding.accepted for finding in trace.findings):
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


def load_gate(folder: Path) -> Gate:
    """The gate configured in `folder` or the nearest one above it, within its repository."""
    for place in (folder.resolve(), *folder.resolve().parents):
        files = [place / "cacheproof.toml", place / "pyproject.toml"]
        gates = [gate for file in files if file.is_file() and (gate := read_gate(file))]
        if len(gates) > 1:
            raise InputError(f"both {files[0]} and {files[1]} configure cacheproof: keep one")
        if gates:
            return gates[0]
        if (place / ".git").exists():
            break
    return DEFAULT_GATE


def read_gate(file: Path) -> Gate | None:
    """The gate in a TOML file, or None for a pyproject.toml that has none."""
    with reading_toml(file) as settings:
        if file.name == "pyproject.toml" or list(settings) == ["tool"]:
            tools = msgspec.convert(settings.get("tool", {}), dict[str, Any])
            check_names(get_close_matches("cacheproof", tools, cutoff=0.85), ["cacheproof"], "tool")
            return gate_from(tools["cacheproof"]) if "cacheproof" in tools else None
        return gate_from(settings)


def gate_from(settings: object) -> Gate:
    """The gate that plain data describes: a TOML table, or the arguments of a pytest marker."""
    try:
        table = msgspec.convert(settings, dict[str, Any])
        check_names(table, Gate.__struct_fields__, "key")
        check_names([str(table.get("fail_on", "error"))], SEVERITIES, "severity")
        entries = table.get("accept")
        for entry in entries if isinstance(entries, list | tuple) else ():
            if isinstance(entry, dict):
                check_names(entry, Accepted.__struct_fields__, "key")
        return msgspec.convert(table, Gate)
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None
