"""GitHub-flavoured Markdown, for a job summary or a pull request's comment."""

from collections.abc import Iterator, Sequence

from cacheproof.conformance.result import Finding, Result, TraceResult
from cacheproof.reports.layout.escape import visible
from cacheproof.reports.layout.markdown import code as code
from cacheproof.reports.layout.markdown import prose as prose
from cacheproof.reports.layout.markdown import table as table
from cacheproof.reports.result import summary
from cacheproof.reports.result.folding import folded
from cacheproof.reports.result.summary import Matrix, Outcome

# GitHub drops a job summary of more than 1 MiB.
MAX_TRACES = 20
MAX_FINDINGS = 10
MAX_ROWS = 100

MARKS: dict[Outcome, str] = {
    "pass": "\N{WHITE HEAVY CHECK MARK}",
    "accepted": "\N{LARGE BLUE DIAMOND}",
    "fail": "\N{CROSS MARK}",
    "inconclusive": "\N{WHITE QUESTION MARK ORNAMENT}",
    "not-run": "\N{HEAVY MINUS SIGN}",
}


def render(result: Result, *, verbose: bool = False) -> str:
    traces = result.traces
    detailed = traces if verbose else summary.featured(traces, MAX_TRACES)
    rest = summary.others(traces, detailed)
    parts = [f"## {MARKS[result.verdict]} cacheproof: {summary.VERDICTS[result.verdict]}"]
    parts.append(prose(summary.headline(result)))
    matrix = summary.matrix_of(traces)
    if matrix and len(matrix.subjects) > 1:
        parts += _grid(matrix)
        parts += _listing([t for t in traces if not (t.scenario and t.subject)], verbose)
    else:
        parts += [f"Scenarios played by {code(matrix.subjects[0])}:"] if matrix else []
        parts += _listing(traces, verbose)
    if excuses := list(summary.excuses(rest).items())[:MAX_ROWS]:
        rows = [[code(a), prose(b), prose(c), f"{n:,}"] for (a, b, c), n in excuses]
        parts.append(table(["Accepted or not run", "What", "Reason", "Cases"], rows, numbers=1))
    for trace in detailed:
        parts += _trace(trace, verbose)
    parts += [f"Remark: {prose(remark)}" for remark in summary.remarks(rest)[:MAX_ROWS]]
    if hidden := sum(map(summary.needs_attention, rest)):
        parts.append(f"{hidden:,} more did not pass. `--verbose` shows them all.")
    return "\n\n".join(parts) + "\n"


def _listing(traces: Sequence[TraceResult], verbose: bool) -> Iterator[str]:
    listed = traces if verbose else summary.most_eventful(traces, MAX_ROWS)
    beside = any(summary.reported(trace.requests) for trace in listed)

    def row(trace: TraceResult) -> list[str]:
        outcome = summary.outcome(trace)
        reported = summary.reported(trace.requests)
        return [
            code(trace.scenario or trace.source),
            f"{MARKS[outcome]} {summary.OUTCOMES[outcome]}",
            prose(summary.gist(trace)),
            f"{len(trace.requests):,}",
            summary.cached_share(summary.predicted(trace.requests)),
            *[summary.cached_share(reported) if reported else "-"] * beside,
        ]

    if listed:
        heading = ["Scenario" if traces[0].scenario else "Trace", "Outcome", "Why", "Requests"]
        heading += ["Cached (predicted)", *["Cached (reported)"] * beside]
        yield table(heading, map(row, listed), numbers=2 + beside)
    if hidden := len(traces) - len(listed):
        yield f"`--verbose` lists {summary.count(hidden, 'more trace')}."


def _grid(matrix: Matrix) -> Iterator[str]:
    def row(scenario: str) -> list[str]:
        cells = (matrix.cells.get((scenario, subject)) for subject in matrix.subjects)
        return [code(scenario), *(MARKS[summary.outcome(cell)] if cell else "" for cell in cells)]

    yield table(["Scenario", *map(code, matrix.subjects)], map(row, matrix.scenarios))
    legend = ", ".join(f"{MARKS[key]} {word}" for key, word in summary.OUTCOMES.items())
    yield f"{legend}. A blank: the scenario does not apply."


def _trace(trace: TraceResult, verbose: bool) -> Iterator[str]:
    findings = folded(trace.findings, verbose=verbose)
    shown = findings if verbose else findings[:MAX_FINDINGS]
    why = summary.why_undecided(trace)
    if findings or why or trace.remarks:
        yield f"### {code(summary.title(trace))}"
    for finding in shown:
        yield from _finding(finding)
    if hidden := len(findings) - len(shown):
        yield f"`--verbose` shows {summary.count(hidden, 'more finding')}."
    yield from (f"Remark: {prose(remark)}" for remark in trace.remarks)
    if why:
        first, *more = why.splitlines()
        yield f"**{summary.OUTCOMES[summary.outcome(trace)].capitalize()}:** {prose(first)}"
        if more:
            yield "\n".join(["```", *(f"| {visible(line)}" for line in more), "```"])


def _finding(finding: Finding) -> Iterator[str]:
    requests = summary.which_requests(finding)
    where = f" in {requests}" if requests else ""
    where += f" at {code(finding.path)}{summary.offset(finding)}" if finding.path else ""
    yield f"**{summary.standing(finding)}** {code(finding.code)}{where}"
    # Each excerpt is one line behind a sign, so it cannot close the fence.
    excerpts = (("-", finding.before), ("+", finding.after))
    if lines := [f"{sign} {visible(excerpt)}" for sign, excerpt in excerpts if excerpt]:
        yield "\n".join(["```diff", *lines, "```"])
    if facts := summary.facts(finding):
        yield "\n".join(f"- {label.capitalize()}: {prose(text)}" for label, text in facts.items())
