"""The conformance matrix on a console: a row for each scenario, and a column for each subject.

Subjects that differ only in their last word, as `claude smart` and `claude off` do, stand together.
The groups are named on a staircase above them, so that no name is cut or has to be looked up.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from msgspec import Struct

from cacheproof.conformance.result import TraceResult
from cacheproof.reports.layout.console import Screen, align, clip, columns
from cacheproof.reports.result import summary
from cacheproof.reports.result.summary import Matrix, Outcome

MARKS: dict[Outcome, str] = {
    "pass": ".",
    "accepted": "~",
    "fail": "X",
    "inconclusive": "?",
    "not-run": "-",
}
_GAP = 2


class _Group(Struct):
    name: str
    subjects: list[str]


def render(matrix: Matrix, screen: Screen) -> Iterator[list[str]]:
    """Paragraphs: the grid, in bands where it is too wide, and its legend."""
    longest = screen.width // 2 - 2 * _GAP
    names = [clip(screen.safe(scenario), longest) for scenario in matrix.scenarios]
    margin = max(map(columns, names)) + 2 * _GAP
    groups = [
        _Group(clip(screen.safe(name), longest), list(subjects))
        for name, subjects in groupby(matrix.subjects, lambda subject: _split(subject)[0])
    ]
    for band in _bands(groups, screen.width - margin):
        rows = [["", *("".join(map(_initial, group.subjects)) for group in band)]]
        for name, scenario in zip(names, matrix.scenarios, strict=True):
            cells = ([matrix.cells.get((scenario, s)) for s in group.subjects] for group in band)
            rows.append([name, *("".join(_mark(t, screen) for t in traces) for traces in cells)])
        lines = (" " * _GAP + line for line in align(rows, left=len(band) + 1, gap=_GAP))
        initials, *marks = map(str.rstrip, lines)
        yield [*_staircase(band, margin), screen.paint(initials, "faint"), *marks]
    yield _legend(matrix, screen)
    skipped = Counter(trace.not_run for trace in matrix.cells.values() if trace.not_run)
    yield [
        line
        for why, number in skipped.most_common()
        for line in screen.wrap(why, f"  not run ({number:,}): ")
    ]


def _split(subject: str) -> tuple[str, str]:
    """Its group and its mode. A name of one word has no mode."""
    group, _, mode = subject.rpartition(" ")
    return (group, mode) if group and mode.isascii() and mode.isalpha() else (subject, "")


def _initial(subject: str) -> str:
    return _split(subject)[1][:1] or "|"


def _mark(trace: TraceResult | None, screen: Screen) -> str:
    return screen.paint(MARKS[o], o) if trace and (o := summary.outcome(trace)) else " "


def _bands(groups: Sequence[_Group], room: int) -> list[list[_Group]]:
    bands: list[list[_Group]] = []
    used = room
    for group in groups:
        if used + max(columns(group.name), len(group.subjects)) > room:
            bands.append([])
            used = 0
        bands[-1].append(group)
        used += len(group.subjects) + _GAP
    return bands


def _staircase(band: Sequence[_Group], margin: int) -> Iterator[str]:
    bars = " " * margin
    for group in band:
        yield bars + group.name
        bars += "|".ljust(len(group.subjects) + _GAP)


def _legend(matrix: Matrix, screen: Screen) -> list[str]:
    """Only what the grid shows."""
    seen = set(map(summary.outcome, matrix.cells.values()))
    marks = [f"{screen.paint(MARKS[o], o)} {summary.OUTCOMES[o]}" for o in MARKS if o in seen]
    lines = ["  " + "   ".join(marks)]
    if len(matrix.cells) < len(matrix.scenarios) * len(matrix.subjects):
        lines.append("  A blank: the scenario does not apply.")
    if modes := [*filter(None, dict.fromkeys(_split(each)[1] for each in matrix.subjects))]:
        lines += screen.wrap(", ".join(f"{mode[0]} {mode}" for mode in modes) + ".", "  Modes: ")
    return lines
