"""How a console report of several traces starts: a line for each scenario, or for each trace."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from cacheproof.conformance.result import TraceResult
from cacheproof.reports.layout.console import Screen, align, clip_start, columns
from cacheproof.reports.layout.figures import cached_share, count
from cacheproof.reports.result import costs, grid, scenarios, summary, tokens
from cacheproof.reports.result.scenarios import Excuse
from cacheproof.reports.result.summary import Matrix

MAX_LISTED = 30
FEW_SCENARIOS = 5
"""Up to so many, there is room to say why a miss is forced."""

_HEADINGS = {
    "limit": "Known limits, with their predicted cost",
    "accepted": "Accepted breaks",
    "not-run": "Not run",
    "forced": "Misses that a scenario forces",
}


def render(traces: Sequence[TraceResult], screen: Screen, verbose: bool) -> Iterator[list[str]]:
    """Paragraphs that give every trace's outcome."""
    matrix = summary.matrix_of(traces)
    if matrix is None:
        yield _listing(traces, screen, verbose)
        return
    excuses = scenarios.excuses(matrix.cells.values())
    if len(matrix.subjects) > 1:
        if verbose:
            yield from grid.render(matrix, screen)
        yield _scenario_lines(matrix, screen)
        yield _listing([trace for trace in traces if not summary.is_case(trace)], screen, verbose)
    else:
        yield [screen.paint(line, "strong") for line in screen.wrap(matrix.subjects[0])]
        yield _listing(traces, screen, verbose)
        excuses = [excuse for excuse in excuses if excuse.kind != "not-run"]  # Its line says why.
    for kind, alike in groupby(excuses, lambda excuse: excuse.kind):
        if kind != "forced" or verbose or len(matrix.scenarios) <= FEW_SCENARIOS:
            reasons = (line for excuse in alike for line in _excuse(excuse, screen))
            yield [screen.paint(_HEADINGS[kind], "strong"), *reasons]


def _scenario_lines(matrix: Matrix, screen: Screen) -> list[str]:
    lines = scenarios.lines(matrix)
    rows = [["", "scenario", "pass"]]
    for line in lines:
        word = "limit" if line.outcome == "limit" else summary.OUTCOMES[line.outcome]
        rows.append([screen.paint(word, line.outcome), screen.safe(line.scenario), line.passed])
    return _annotated(rows, [line.why for line in lines], screen)


def _excuse(excuse: Excuse, screen: Screen) -> list[str]:
    cost = f"; {excuse.loss.price}" if excuse.kind == "limit" and excuse.loss.usd else ""
    name = f"{screen.paint(screen.safe(excuse.name), excuse.kind)} " if excuse.name else ""
    return screen.wrap(f"({excuse.whose}{cost}) {excuse.reason}", f"  {name}", indent=4)


def _listing(traces: Sequence[TraceResult], screen: Screen, verbose: bool) -> list[str]:
    listed = summary.most_eventful(traces, len(traces) if verbose else MAX_LISTED)
    lines = _table(listed, screen) if listed else []
    if hidden := len(traces) - len(listed):
        lines += screen.wrap(f"--verbose lists {count(hidden, 'more trace')}.")
    return lines


def _table(traces: Sequence[TraceResult], screen: Screen) -> list[str]:
    outcomes = map(summary.outcome, traces)
    by_heading = {
        ("", "outcome"): [screen.paint(summary.OUTCOMES[each], each) for each in outcomes],
        ("", "requests"): [f"{len(trace.requests):,}" for trace in traces],
        ("cached,", "predicted"): [cached_share(tokens.predicted(t.requests)) for t in traces],
        ("cached,", "reported"): [tokens.reported_share(trace.requests) for trace in traces],
        ("", "lost"): [costs.total_loss([trace]).price for trace in traces],
    }
    table = [[*heading, *cells] for heading, cells in by_heading.items() if set(cells) != {"-"}]
    room = max(screen.width - 2 - sum(2 + max(map(columns, cells)) for cells in table), 20)
    folder = summary.common_folder(traces)
    names = [(trace.scenario or trace.source).removeprefix(folder) for trace in traces]
    noun = "scenario" if traces[0].scenario else "trace"
    first = [clip_start(screen.safe(name), room) for name in (folder, noun, *names)]
    rows = list(zip(first, *table, strict=True))
    return _annotated(rows, list(map(summary.gist, traces)), screen)


def _annotated(rows: Sequence[Sequence[str]], notes: Sequence[str], screen: Screen) -> list[str]:
    """A table with a note after each row, or below it. The rows that have none are the heading."""
    aligned = [f"  {line}" for line in align(rows, left=2)]
    heading, body = aligned[: -len(notes)], aligned[-len(notes) :]
    lines = [screen.paint(line.rstrip(), "faint") for line in heading if line.strip()]
    for line, note in zip(body, notes, strict=True):
        noted = f"{line}  {screen.safe(note)}".rstrip()
        lines += [noted] if columns(noted) <= screen.width else [line, *screen.wrap(note, "      ")]
    return lines
