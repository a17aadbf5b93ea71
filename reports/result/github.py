"""GitHub Actions annotations: the workflow commands that put findings on a run's page."""

import os.path
from collections.abc import Iterator

from cacheproof.conformance.result import Finding, Result, TraceResult
from cacheproof.reports.layout.escape import visible
from cacheproof.reports.result import summary
from cacheproof.reports.result.folding import folded

MAX_PER_LEVEL = 10
"""GitHub shows no more than this for a step."""

_IN_MESSAGE = str.maketrans({"%": "%25", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def render(result: Result) -> str:
    levels: dict[str, list[str]] = {"error": [], "warning": []}
    if result.verdict != "pass":
        title = f"cacheproof: {summary.VERDICTS[result.verdict]}"
        levels["error"].append(_command([summary.headline(result)], title=title))
    # Where there are too many to show, each kind of failure comes before the repeats of any.
    first = summary.featured(result.traces, MAX_PER_LEVEL - 1)
    for trace in [*first, *summary.others(result.traces, first)]:
        for level, command in _annotations(trace):
            levels[level].append(command)
    return "".join(
        f"::{level} {command}\n"
        for level, commands in levels.items()
        for command in commands[:MAX_PER_LEVEL]
    )


def _annotations(trace: TraceResult) -> Iterator[tuple[str, str]]:
    file = {"file": trace.source} if os.path.isfile(trace.source) else {}  # noqa: PTH113
    if summary.needs_attention(trace) and (why := summary.why_undecided(trace)):
        lines = [summary.title(trace), *why.splitlines()]
        yield "error", _command(lines, title="cacheproof: no verdict", **file)
    codes = summary.open_codes(trace)
    for finding in folded(trace.findings):
        if finding.code in codes and not finding.accepted:
            command = _command(_told(finding, trace), title=f"cacheproof: {finding.code}", **file)
            yield "error" if finding.severity == "error" else "warning", command


def _told(finding: Finding, trace: TraceResult) -> list[str]:
    place = finding.path and finding.path + summary.offset(finding)
    where = [summary.title(trace), summary.which_requests(finding), place]
    said = {"before": finding.before, "after": finding.after} | summary.facts(finding)
    return [", ".join(filter(None, where)), *(f"{k}: {text}" for k, text in said.items() if text)]


def _command(lines: list[str], **properties: str) -> str:
    pairs = (f"{key}={visible(value).translate(_IN_PROPERTY)}" for key, value in properties.items())
    message = "\n".join(map(visible, lines)).translate(_IN_MESSAGE)
    return f"{','.join(pairs)}::{message}"
