"""`cacheproof check`: judge recorded traffic."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from cacheproof.cli.options import simulation_options
from cacheproof.cli.output import Reporter, reporting, show
from cacheproof.conformance.check import judge_recordings
from cacheproof.conformance.traces import Recordings
from cacheproof.conformance.traces.files import Progress, no_progress
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.reports.layout.escape import visible

_LONG_INPUT = 50_000_000
_NAMED_FILES = 3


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

    Each of PATHS is a file, a folder, or - for standard input. Files share no cache, except
    those of one production log in a folder.
    """
    recordings = Recordings(paths)
    with progress_bar(recordings.size, "Checking") as advance:
        traces = judge_recordings(recordings, rulebook, provider, report.prices, advance)
    for recording in recordings:
        report.spare(recording.path)
    show_passed_over(recordings.passed_over, report.verbose)
    report.finish(traces)


def show_passed_over(paths: list[Path], verbose: bool) -> None:
    if paths:
        names = [f"  {visible(str(path))}" for path in paths]
        if not verbose and names[_NAMED_FILES:]:
            names[_NAMED_FILES:] = ["  --verbose names the others."]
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
