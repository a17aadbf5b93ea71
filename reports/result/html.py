"""The result as a page: the conformance matrix, and a timeline for each thread."""

import re
from collections import defaultdict
from difflib import SequenceMatcher

from msgspec import Struct

from cacheproof.conformance.result import Finding, RequestResult, Result, TraceResult
from cacheproof.reports.layout.html_shell import render_page
from cacheproof.reports.result import summary
from cacheproof.reports.result.folding import folded
from cacheproof.reports.result.tables import LONG_WAIT_S

MAX_TRACES = 60
MAX_ROWS = 500
EXPIRY = "cache-expired"


class Bar(Struct):
    request: RequestResult
    findings: list[int]
    """The request's findings, by their number in the trace."""
    standing: str
    """That of its worst finding, if it has any."""
    wait: str
    """The wait before it, if that was long or cost the cache."""
    expired: bool


class Timeline(Struct):
    trace: TraceResult
    findings: list[Finding]
    threads: dict[str, list[Bar]]
    tallest: int
    """The largest prompt, which sets one scale for all threads."""


def render(result: Result, *, verbose: bool = False) -> str:
    traces = result.traces
    few = verbose or len(traces) <= MAX_TRACES
    detailed = traces if few else summary.featured(traces, MAX_TRACES)
    detailed = sorted(detailed, key=summary.needs_attention, reverse=True)
    rest = summary.others(traces, detailed)
    matrix = summary.matrix_of(traces)
    gridded = list(matrix.cells.values()) if matrix and len(matrix.subjects) > 1 else []
    listable = summary.others(traces, gridded) if matrix or len(traces) > 1 else []
    listed = listable if verbose else summary.most_eventful(listable, MAX_ROWS)
    anchors = {id(trace): f"trace-{number}" for number, trace in enumerate(detailed, 1)}
    return render_page(
        "result.html",
        result=result,
        requests=[request for trace in traces for request in trace.requests],
        matrix=matrix,
        listed=listed,
        unlisted=len(listable) - len(listed),
        excuses=summary.excuses(summary.others(traces, listed) if gridded else rest),
        timelines=[_timeline(trace, verbose) for trace in detailed],
        remarks=summary.remarks(rest),
        hidden=sum(map(summary.needs_attention, rest)),
        anchor=lambda trace: anchors.get(id(trace)),
        word_diff=_word_diff,
    )


def _timeline(trace: TraceResult, verbose: bool) -> Timeline:
    findings = folded(trace.findings, verbose=verbose)
    numbers: dict[int, list[int]] = defaultdict(list)
    for number, finding in enumerate(findings, 1):
        for index in finding.requests:
            numbers[index].append(number)
    threads: dict[str, list[Bar]] = defaultdict(list)
    for request in trace.requests:
        own = [findings[number - 1] for number in numbers[request.index]]
        expired = any(finding.code == EXPIRY for finding in own)
        wait_s = request.wait_s or 0
        wait = summary.duration(wait_s) if expired or wait_s >= LONG_WAIT_S else ""
        standing = summary.standing(own[0]) if own else ""
        threads[request.thread].append(
            Bar(request, numbers[request.index], standing, wait, expired)
        )
    totals = [usage.total for r in trace.requests for usage in (r.predicted, r.reported) if usage]
    return Timeline(trace, findings, threads, max([1, *totals]))


def _word_diff(before: str, after: str) -> list[tuple[bool, str, str]]:
    """Both texts, cut into stretches that are the same and stretches that are not."""
    dots = "..." if before.endswith("...") and after.endswith("...") else ""
    old, new = (re.findall(r"\d+|[^\W\d]+|\W", t.removesuffix(dots)) for t in (before, after))
    opcodes = SequenceMatcher(None, old, new).get_opcodes()
    stretches = [
        (op == "equal", "".join(old[a:b]), "".join(new[c:d])) for op, a, b, c, d in opcodes
    ]
    # A change of length makes the excerpts stop at different places, which is no second change.
    if dots and sum(not same for same, _, _ in stretches) > 1:
        _, was, now = stretches[-1]
        stretches[-1] = (was.startswith(now) or now.startswith(was), was, now)
    return [*stretches, (True, dots, dots)]
