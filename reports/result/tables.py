"""The console's tables: a trace's requests, and a list of traces."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from cacheproof.conformance.result import Finding, RequestResult, TraceResult
from cacheproof.reports.layout.console import Screen, align, clip_start, columns
from cacheproof.reports.result import grid, summary
from cacheproof.wire.prompt.diff import shared_length
from cacheproof.wire.usage import Usage

MAX_ROWS = 24
MAX_LISTED = 30
LONG_WAIT_S = 60

_TOKENS = ["read", "written", "uncached"]


def requests(
    all_requests: Sequence[RequestResult],
    findings: Sequence[Finding],
    screen: Screen,
    verbose: bool,
) -> list[str]:
    """A row for each request, or for each uneventful stretch of a long trace, and the totals."""
    if not all_requests:
        return []
    threads = len({request.thread for request in all_requests}) > 1
    waits = any((request.wait_s or 0) >= LONG_WAIT_S for request in all_requests)
    beside = any(request.reported for request in all_requests)

    def row(
        name: str, group: Sequence[RequestResult], thread: str = "", wait: str = ""
    ) -> list[str]:
        usage = summary.predicted(group)
        tokens = _tokens(None if all(request.refused for request in group) else usage)
        last = _tokens(summary.reported(group)) if beside else [summary.cached_share(usage)]
        return [name, *[thread] * threads, *[wait] * waits, *tokens, *last]

    rows = [["#", *["thread"] * threads, *["wait"] * waits, *_TOKENS]]
    rows[0] += _TOKENS if beside else ["cached"]
    notes: list[list[tuple[int, Finding]]] = [[]]
    indexes = [set(finding.requests) for finding in findings]
    for group in _stretches(all_requests, findings, verbose):
        first = group[0]
        if len(group) > 1:
            rows.append(row(f"{first.index}-{group[-1].index}", group))
        else:
            wait = "" if first.wait_s is None else summary.duration(first.wait_s)
            rows.append(row(str(first.index), group, screen.safe(first.thread), wait))
        inside = {request.index for request in group}
        notes.append([(n + 1, f) for n, f in enumerate(findings) if indexes[n] & inside])
    rows.append(row("all", all_requests))
    notes.append([])

    roomy = columns(align(rows)[0]) + len("  " + "  [1]") <= screen.width
    lines = ["  " * roomy + line for line in align(rows, gap=1 + roomy)]
    room = screen.width - columns(lines[0]) - 2
    noted = [f"{line}  {_note(n, room, screen)}" for line, n in zip(lines, notes, strict=True)]
    heading = [_group_labels(lines[0]), lines[0]]
    return [screen.paint(line, "faint") for line in heading] + [n.rstrip() for n in noted[1:]]


def _tokens(usage: Usage | None) -> list[str]:
    if usage is None:
        return ["-"] * len(_TOKENS)
    # In millions where need be, so that the widest table still fits 80 columns.
    figures = (usage.read, usage.write, usage.uncached)
    return [f"{n:,}" if n < 1e6 else f"{n / 1e6:,.{int(n < 1e9)}f}M" for n in figures]


def _stretches(
    all_requests: Sequence[RequestResult], findings: Sequence[Finding], verbose: bool
) -> Iterator[list[RequestResult]]:
    """The rows. A long trace keeps its ends, and each finding's start with the request before."""
    kept = {request.index for request in (*all_requests[:3], *all_requests[-2:])}
    kept |= {index for finding in findings for index in finding.requests[:2]}
    kept |= {r.parent for r in all_requests if r.index in kept and r.parent is not None}
    whole = verbose or len(all_requests) <= MAX_ROWS
    for alone, group in groupby(all_requests, lambda request: whole or request.index in kept):
        stretch = list(group)
        yield from [[request] for request in stretch] if alone else [stretch]


def _group_labels(heading: str) -> str:
    """The line that says whose figures stand under it."""
    line = ""
    for label in ("predicted", "reported"):
        start = heading.find(" read", len(line)) + 1
        if start:
            end = heading.index("uncached", start) + len("uncached")
            line = line.ljust(start) + f" {label} ".center(end - start, "-")
    return line


def _note(findings: list[tuple[int, Finding]], room: int, screen: Screen) -> str:
    """A row's findings by number, and by code too where that fits."""
    named = [f"[{number}] {finding.code}" for number, finding in findings]
    if len(" ".join(named)) > room:
        named = [f"[{number}]" for number, _ in findings][: max((room + 1) // 4, 1)]
    tones = (summary.standing(finding) for _, finding in findings)
    return " ".join(map(screen.paint, named, tones))


def overview(traces: Sequence[TraceResult], screen: Screen, verbose: bool) -> Iterator[list[str]]:
    """Paragraphs that give every trace's outcome."""
    matrix = summary.matrix_of(traces)
    if matrix and len(matrix.subjects) > 1:
        yield from grid.render(matrix, screen)
        traces = [trace for trace in traces if not (trace.scenario and trace.subject)]
    elif matrix:
        yield [screen.paint(line, "strong") for line in screen.wrap(matrix.subjects[0])]
    if traces:
        yield _listing(traces, screen, verbose)


def _listing(traces: Sequence[TraceResult], screen: Screen, verbose: bool) -> list[str]:
    listed = traces if verbose else summary.most_eventful(traces, MAX_LISTED)
    names = [trace.scenario or trace.source for trace in listed]
    folder = _common_folder(names)
    where = clip_start(screen.safe(folder), screen.width - 43)
    heading = [
        f"in {where}" if where else "scenario" if traces[0].scenario else "trace",
        "outcome",
        "requests",
        "cached",
    ]
    rows = [["", "", "", "predicted"], heading]
    for trace, name in zip(listed, names, strict=True):
        outcome = summary.outcome(trace)
        name = clip_start(screen.safe(name.removeprefix(folder)), screen.width - 40)
        word = screen.paint(summary.OUTCOMES[outcome], outcome)
        share = summary.cached_share(summary.predicted(trace.requests))
        rows.append([name, word, f"{len(trace.requests):,}", share])
    aligned = align(rows, left=2)
    lines = [screen.paint(f"  {line}", "faint") for line in aligned[:2]] if listed else []
    for line, trace in zip(aligned[2:], listed, strict=True):
        gist = screen.safe(summary.gist(trace))
        if columns(f"  {line}  {gist}") <= screen.width:
            lines.append(f"  {line}  {gist}".rstrip())
        else:
            lines += [f"  {line}", *screen.wrap(gist, "      ")]
    if hidden := len(traces) - len(listed):
        lines += screen.wrap(f"--verbose lists {summary.count(hidden, 'more trace')}.")
    return lines


def _common_folder(paths: Sequence[str]) -> str:
    first, last = min(paths, default=""), max(paths, default="")
    return first[: first.rfind("/", 0, shared_length(first, last)) + 1]
