"""The figures and phrases that all renderers share, so that they never disagree."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Literal

from msgspec import Struct

from cacheproof.conformance.gate import SEVERITIES
from cacheproof.conformance.result import Finding, RequestResult, Result, TraceResult, Verdict
from cacheproof.reports.layout.figures import cached_share as cached_share
from cacheproof.reports.layout.figures import count as count
from cacheproof.reports.layout.figures import dollars as dollars
from cacheproof.reports.layout.figures import duration as duration
from cacheproof.wire.usage import Usage

Outcome = Literal["pass", "accepted", "fail", "inconclusive", "not-run"]

OUTCOMES: dict[Outcome, str] = {
    "pass": "pass",
    "accepted": "accepted break",
    "fail": "fail",
    "inconclusive": "no verdict",
    "not-run": "not run",
}
VERDICTS: dict[Verdict, str] = {"pass": "PASS", "fail": "FAIL", "inconclusive": "NO VERDICT"}


class Matrix(Struct):
    """The traces that have a scenario and a subject. A pair that does not apply has no cell."""

    scenarios: list[str]
    subjects: list[str]
    cells: dict[tuple[str, str], TraceResult]
    """By scenario and subject."""


def matrix_of(traces: Sequence[TraceResult]) -> Matrix | None:
    # Should a pair have been played twice, its failure is the one that shows.
    placed = [((t.scenario, t.subject), t) for t in traces if t.scenario and t.subject]
    cells = dict(placed) | {pair: trace for pair, trace in placed if needs_attention(trace)}
    if not cells:
        return None
    scenarios, subjects = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    return Matrix(scenarios, subjects, cells)


def outcome(trace: TraceResult) -> Outcome:
    if trace.not_run and trace.verdict != "fail":
        return "not-run"
    if trace.verdict == "pass" and any(finding.accepted for finding in trace.findings):
        return "accepted"
    return trace.verdict


def needs_attention(trace: TraceResult) -> bool:
    """Whether this trace is a reason why the run did not pass."""
    undecided = outcome(trace) == "inconclusive" and bool(trace.problem or trace.scenario)
    return undecided or trace.verdict == "fail"


def featured(traces: Sequence[TraceResult], limit: int) -> list[TraceResult]:
    """The traces worth showing in full. Where too many failed, one of each kind of failure."""
    if len(traces) == 1:
        return list(traces)
    failed = [trace for trace in traces if needs_attention(trace)]
    if len(failed) <= limit:
        return failed
    kinds: dict[object, TraceResult] = {}
    for trace in failed:
        kinds.setdefault((trace.verdict, *open_codes(trace)), trace)
    return list(kinds.values())[:limit]


def most_eventful(traces: Sequence[TraceResult], limit: int) -> Sequence[TraceResult]:
    """The traces worth a line: all that fit, or else the failed ones and then those that warn."""
    if len(traces) <= limit or all(trace.scenario for trace in traces):
        return traces
    eventful = [trace for trace in traces if needs_attention(trace) or open_codes(trace)]
    return sorted(eventful, key=needs_attention, reverse=True)[:limit]


def title(trace: TraceResult) -> str:
    return (
        f"{trace.subject}: {trace.scenario}" if trace.subject and trace.scenario else trace.source
    )


def why_undecided(trace: TraceResult) -> str | None:
    if trace.verdict != "inconclusive":
        return None
    if trace.requests:
        return trace.not_run or trace.problem or "No request continued an earlier one."
    return trace.not_run or trace.problem or "No model call was seen."


def gist(trace: TraceResult) -> str:
    """What to say of a trace that gets a single line."""
    accepted = (f"{finding.code} (accepted)" for finding in trace.findings if finding.accepted)
    codes = ", ".join([*open_codes(trace), *dict.fromkeys(accepted)])
    return (why_undecided(trace) or codes).partition("\n")[0]


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """The worst first, and accepted ones last."""
    return sorted(findings, key=lambda f: (bool(f.accepted), SEVERITIES.index(f.severity)))


def open_codes(trace: TraceResult) -> list[str]:
    """The codes of the unaccepted findings. Notes count only where they are what failed."""
    findings = [finding for finding in ranked(trace.findings) if not finding.accepted]
    loud = [finding for finding in findings if finding.severity != "note"]
    shown = loud or (findings if trace.verdict == "fail" else [])
    return list(dict.fromkeys(finding.code for finding in shown))


def standing(finding: Finding) -> str:
    return "accepted" if finding.accepted else finding.severity


def offset(finding: Finding) -> str:
    """What follows the path."""
    return "" if finding.offset is None else f", offset {finding.offset:,}"


def which_requests(finding: Finding) -> str:
    """Such as `requests 2-5, 9`."""
    indexes = sorted(finding.requests)
    runs = [[i for _, i in run] for _, run in groupby(enumerate(indexes), lambda p: p[1] - p[0])]
    spans = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:5]]
    rest = f" and {sum(map(len, runs[5:])):,} more" if runs[5:] else ""
    return f"request{'s' * (len(indexes) > 1)} {', '.join(spans)}{rest}" if indexes else ""


def loss(findings: Iterable[Finding]) -> str:
    """Such as `8,800 tokens, $0.03 (predicted)`, or nothing where nothing was lost."""
    costly = [finding for finding in findings if finding.tokens_lost]
    if not costly:
        return ""
    tokens = count(sum(finding.tokens_lost for finding in costly), "token")
    prices = [finding.usd_lost for finding in costly if finding.usd_lost is not None]
    if not prices:
        return f"{tokens} (predicted), price unknown"
    at_least = "at least " if len(prices) < len(costly) else ""
    return f"{tokens}, {at_least}{dollars(sum(prices))} (predicted)"


def facts(finding: Finding) -> dict[str, str]:
    """What a finding says after its excerpts, by label."""
    said = {"lost": loss([finding]), "cause": finding.cause}
    said |= {"reason": finding.accepted} if finding.accepted else {"fix": finding.fix}
    return {label: text for label, text in said.items() if text}


def headline(result: Result) -> str:
    """The sentences that follow the verdict."""
    traces = result.traces
    if not traces:
        return "There was nothing to judge."
    findings = ranked(finding for trace in traces for finding in trace.findings)
    if len(traces) > 1:
        outcomes = Counter(map(outcome, traces))
        parts = [f"{outcomes[key]:,} {word}" for key, word in OUTCOMES.items() if outcomes[key]]
        noun = "case" if traces[0].scenario else "trace"
        sentences = [f"{count(len(traces), noun)}: {', '.join(parts)}."]
    else:
        tally = Counter("accepted break" if f.accepted else f.severity for f in findings)
        found = ", ".join(count(number, noun) for noun, number in tally.items()) or "No findings"
        requests = traces[0].requests
        sentences = [f"{found} in {count(len(requests), 'request')}."] if requests else []
    if lost := loss(f for f in findings if not f.accepted and f.severity != "note"):
        sentences.append(f"Lost: {lost}.")
    if result.verdict == "inconclusive":
        unfinished = any(trace.problem or trace.compared for trace in traces)
        sentences.append("The run is incomplete." if unfinished else "Nothing was compared.")
    return " ".join(sentences)


def predicted(requests: Iterable[RequestResult]) -> Usage:
    return _added([request.predicted for request in requests if not request.refused])


def reported(requests: Iterable[RequestResult]) -> Usage | None:
    usages = [request.reported for request in requests if request.reported]
    return _added(usages) if usages else None


def _added(usages: list[Usage]) -> Usage:
    return Usage(
        total=sum(usage.total for usage in usages),
        read=sum(usage.read for usage in usages),
        write=sum(usage.write for usage in usages),
    )


def excuses(traces: Iterable[TraceResult]) -> Counter[tuple[str, str, str]]:
    """How many traces were let off, by scenario or source, by what, and for which reason."""
    tally: Counter[tuple[str, str, str]] = Counter()
    for trace in traces:
        given = [(f.code, f.accepted) for f in trace.findings if f.accepted]
        if trace.not_run and trace.verdict != "fail":
            given.append((OUTCOMES["not-run"], trace.not_run))
        tally.update((trace.scenario or trace.source, *pair) for pair in dict.fromkeys(given))
    return tally


def remarks(traces: Sequence[TraceResult]) -> list[str]:
    """Each remark once, the commonest first, with the traces that it is about."""
    tally = Counter(remark for trace in traces for remark in trace.remarks)
    where = {remark: title(trace) for trace in traces for remark in trace.remarks}
    return [
        f"{remark} ({where[remark] if number == 1 else count(number, 'trace')})"
        for remark, number in tally.most_common()
    ]


def others(traces: Sequence[TraceResult], shown: Sequence[TraceResult]) -> list[TraceResult]:
    left_out = set(map(id, shown))
    return [trace for trace in traces if id(trace) not in left_out]
