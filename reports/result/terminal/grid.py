"""The whole conformance matrix on a console: a row for each scenario, a column for each subject."""

from collections.abc import Iterator

from cacheproof.conformance.result import TraceResult
from cacheproof.reports.layout.console import Screen, align, columns
from cacheproof.reports.result import summary
from cacheproof.reports.result.summary import Matrix, Outcome

MARKS: dict[Outcome, str] = {
    "pass": ".",
    "control": "o",
    "limit": "L",
    "accepted": "~",
    "fail": "X",
    "inconclusive": "?",
    "not-run": "-",
}


def render(matrix: Matrix, screen: Screen) -> Iterator[list[str]]:
    """Paragraphs: bands of as many numbered subjects as fit, and then the legend."""
    names = [f"  {screen.safe(scenario)} " for scenario in matrix.scenarios]
    numbered = list(enumerate(matrix.subjects, 1))
    column = len(f" {len(numbered)}")
    per_band = max((screen.width - max(map(columns, names))) // column, 1)
    for start in range(0, len(numbered), per_band):
        band = numbered[start : start + per_band]
        yield [f"  {number:{column}}  {screen.safe(subject)}" for number, subject in band]
        rows = [["", *(screen.paint(str(number), "faint") for number, _ in band)]]
        for name, scenario in zip(names, matrix.scenarios, strict=True):
            cells = (matrix.cells.get((scenario, subject)) for _, subject in band)
            rows.append([name, *(_mark(trace, screen) for trace in cells)])
        yield [line.rstrip() for line in align(rows, left=1, gap=1)]
    seen = set(map(summary.outcome, matrix.cells.values()))
    legend = [f"  {screen.paint(MARKS[o], o)} {summary.OUTCOMES[o]}" for o in MARKS if o in seen]
    yield [*legend, "  A blank: the scenario does not apply."]


def _mark(trace: TraceResult | None, screen: Screen) -> str:
    if trace is None:
        return ""
    outcome = summary.outcome(trace)
    return screen.paint(MARKS[outcome], outcome)
