"""`cacheproof check`: judge recorded traffic."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from cacheproof.cli.options import simulation_options
from cacheproof.cli.output import Reporter, reporting, show
from cacheproof.conformance.judge import judge
from cacheproof.conformance.traces import Recordings
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.reports.layout.escape import visible
from cacheproof.wire.errors import InputError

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
    """Judge traces, HAR files and cassettes.

    Each of PATHS is a file, a folder, or - for standard input. Files share no cache.
    """
    recordings, traces = Recordings(paths), []
    with _progress(recordings.size) as advance:
        for recording in recordings.read(advance):
            trace = judge(recording.source, recording.exchanges, rulebook, provider)
            trace.remarks += recording.remarks
            if recording.named and not trace.requests:
                trace.problem = "It holds no model call."
            traces.append(trace)
    if not traces:
        raise InputError(f"no recording in {', '.join(map(str, paths))}")
    if recordings.passed_over:
        count = len(recordings.passed_over)
        names = [f"  {visible(str(path))}" for path in recordings.passed_over if report.verbose]
        lines = [f"Files passed over because they are no recordings: {count:,}.", *names, ""]
        show("\n".join(lines), sys.stderr)
    report.finish(traces)


@contextmanager
def _progress(size: int | None) -> Iterator[Callable[[int], None]]:
    if size is None or size < _LONG_INPUT or not sys.stderr.isatty():
        yield lambda _: None
        return
    with click.progressbar(length=size, label="Checking", file=sys.stderr) as bar:
        yield bar.update
