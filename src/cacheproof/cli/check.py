"""`cacheproof check`: judge recorded traffic."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from cacheproof.cli.options import simulation_options
from cacheproof.cli.output import Reporter, reporting, show
from cacheproof.conformance.judge import judge
from cacheproof.conformance.result import TraceResult
from cacheproof.conformance.traces import Recording, Recordings
from cacheproof.conformance.traces.files import Progress, no_progress
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.reports.layout.escape import visible
from cacheproof.wire.cost import Prices
from cacheproof.wire.errors import InputError
from cacheproof.wire.rates import prices_with

_LONG_INPUT = 50_000_000


@click.command()
@click.argument(
    "paths", nargs=-1, required=True, type=click.Path(exists=True, allow_dash=True, path_type=Path)
)
@simulation_options
@reporting
def command(
    paths: tuple[Path, ...], rulebook: Rulebook, provider: str | None, report: Reporter
) -> None:
    """Judge traces, production logs, HAR files and cassettes.

    Each of PATHS is a file, a folder, or - for standard input. Files share no cache.
    """
    recordings, prices, traces = Recordings(paths), prices_with(report.gate.prices), []
    with progress_bar(recordings.size, "Checking") as advance:
        for recording in recordings:
            trace = _judged(recording, rulebook, provider, prices, advance)
            if not recording.is_other_file:
                report.spare(recording.path)
                traces.append(trace)
    if not traces:
        raise InputError(f"no recording in {', '.join(map(str, paths))}")
    if all(each.problem for each in recordings) and not any(each.requests for each in traces):
        raise InputError("\n".join(f"{each.source}: {each.problem}" for each in recordings))
    show_passed_over(recordings.passed_over, report.verbose)
    report.finish(traces)


def _judged(
    recording: Recording,
    rulebook: Rulebook,
    provider: str | None,
    prices: Prices,
    progress: Progress,
) -> TraceResult:
    trace = recording.in_time_order(
        lambda exchanges: judge(recording.source, exchanges, rulebook, provider, prices), progress
    )
    trace.remarks += recording.notes.remarks
    trace.problem = "\n".join(filter(None, [recording.problem, trace.problem])) or None
    if recording.named and not trace.requests and not trace.problem:
        trace.problem = "It holds no model call."
    return trace


def show_passed_over(paths: list[Path], verbose: bool) -> None:
    if paths:
        names = [f"  {visible(str(path))}" for path in paths if verbose]
        count = f"Files passed over because they are no recordings: {len(paths):,}."
        show("\n".join([count, *names, ""]), sys.stderr)


@contextmanager
def progress_bar(size: int | None, label: str) -> Iterator[Progress]:
    """A bar on the terminal, for input that is long enough to need one."""
    if size is None or size < _LONG_INPUT or not sys.stderr.isatty():
        yield no_progress
        return
    with click.progressbar(length=size, label=label, file=sys.stderr) as bar:
        yield bar.update
