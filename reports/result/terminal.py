"""The report for a console: requests, findings, remarks, and last of all the verdict."""

from collections import Counter
from collections.abc import Iterator, Sequence

from cacheproof.conformance.result import Finding, Result, TraceResult
from cacheproof.reports.layout.console import PLAIN, Screen, clip, clip_start, columns
from cacheproof.reports.layout.escape import defused
from cacheproof.reports.result import summary, tables
from cacheproof.reports.result.folding import folded
from cacheproof.wire.prompt.diff import shared_length

MAX_TRACES = 8
MAX_FINDINGS = 8
MAX_REMARKS = 5


def render(result: Result, screen: Screen = PLAIN, *, verbose: bool = False) -> str:
    """Long traces, and runs of many, are condensed unless `verbose`."""
    traces = result.traces
    detailed = traces if verbose else summary.featured(traces, MAX_TRACES)
    paragraphs = [*tables.overview(traces, screen, verbose)] if len(traces) > 1 else []
    for trace in detailed:
        paragraphs += _trace(trace, screen, verbose)
    paragraphs.append(_of_the_rest(summary.others(traces, detailed), screen))
    paragraphs.append(verdict_lines(result, screen))
    return defused("\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n")


def verdict_lines(result: Result, screen: Screen = PLAIN) -> list[str]:
    verdict = screen.paint(screen.paint(summary.VERDICTS[result.verdict], result.verdict), "strong")
    return screen.wrap(summary.headline(result), f"{verdict}  ")


def finding_lines(finding: Finding, screen: Screen = PLAIN, number: int | None = None) -> list[str]:
    """One finding in full. `number` is what the table of requests calls it."""
    standing = summary.standing(finding)
    lead = f"[{number}] " if number else ""
    lead += f"{screen.paint(standing, standing)} {screen.paint(finding.code, 'strong')}"
    requests = summary.which_requests(finding)
    lines = screen.wrap(requests, f"{lead} in " if requests else lead)
    if finding.path:
        lines += screen.wrap(finding.path + summary.offset(finding), _label("at", screen))
    lines += _excerpts(finding, screen)
    for label, text in summary.facts(finding).items():
        lines += screen.wrap(text, _label(label, screen))
    return [defused(line) for line in lines]


def _trace(trace: TraceResult, screen: Screen, verbose: bool) -> Iterator[list[str]]:
    findings = folded(trace.findings, verbose=verbose)
    shown = findings if verbose else findings[:MAX_FINDINGS]
    # Not wrapped, so that a long file name can be copied.
    yield [screen.paint(screen.safe(summary.title(trace)), "strong"), *_models(trace, screen)]
    yield tables.requests(trace.requests, shown, screen, verbose)
    for number, finding in enumerate(shown, 1):
        yield finding_lines(finding, screen, number)
    if rest := Counter(finding.code for finding in findings[len(shown) :]):
        codes = ", ".join(f"{code} ({number:,})" for code, number in rest.items())
        yield screen.wrap(f"More findings, which --verbose shows: {codes}.")
    yield _remarks(trace.remarks, screen)
    if why := summary.why_undecided(trace):
        outcome = summary.outcome(trace)
        lead = screen.paint(f"{summary.OUTCOMES[outcome]}: ", outcome)
        first, *more = why.splitlines()
        yield screen.wrap(first, lead) + [row for line in more for row in screen.wrap(line, "  | ")]


def _models(trace: TraceResult, screen: Screen) -> list[str]:
    models = dict.fromkeys(f"{request.model} ({request.provider})" for request in trace.requests)
    requests = summary.count(len(trace.requests), "request")
    facts = [f"{requests} to {', '.join(models)}"] if models else []
    if trace.passed_over:
        facts.append(f"{summary.count(trace.passed_over, 'other exchange')} passed over")
    return screen.wrap("; ".join(facts)) if facts else []


def _of_the_rest(traces: list[TraceResult], screen: Screen) -> list[str]:
    """What must be said of the traces that are not shown in full."""
    remarks = summary.remarks(traces)
    lines = _remarks(remarks[:MAX_REMARKS], screen)
    if len(remarks) > MAX_REMARKS:
        lines += screen.wrap(f"--verbose shows {len(remarks) - MAX_REMARKS:,} more remarks.")
    if hidden := sum(map(summary.needs_attention, traces)):
        lines += screen.wrap(f"{hidden:,} more did not pass. --verbose shows them all.")
    return lines


def _remarks(remarks: Sequence[str], screen: Screen) -> list[str]:
    lead = screen.paint("remark: ", "note")
    return [line for remark in remarks for line in screen.wrap(remark, lead)]


def _label(label: str, screen: Screen) -> str:
    return screen.paint(f"    {label:<8}", "faint")


def _excerpts(finding: Finding, screen: Screen) -> list[str]:
    """Before above after, cut so that the first difference shows, with a caret under it."""
    if finding.before is None and finding.after is None:
        return []
    before, after = finding.before or "", finding.after or ""
    same = shared_length(before, after)
    start, old, new = map(screen.safe, (before[:same], before[same:], after[same:]))
    room = screen.width - columns(_label("", screen))
    start = clip_start(start, max(room // 2, room - max(columns(old), columns(new))))

    def line(label: str, rest: str, tone: str) -> str:
        excerpt = start + screen.paint(clip(rest, room - columns(start)), tone)
        return _label(label, screen) + (excerpt if start or rest else "(nothing)")

    lines = [line("before", old, "fail"), line("after", new, "pass")]
    if start and (old or new):
        lines.append(" " * columns(_label("", screen) + start) + "^")
    return lines
