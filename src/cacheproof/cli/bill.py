"""`cacheproof bill`: what the prompts of a log cost, why, and what each fix would save."""

import math
import os
import sys
from importlib import import_module
from pathlib import Path

import click
from msgspec.structs import replace

from cacheproof.bill import bill as bill_for
from cacheproof.bill.grouping import FIELDS
from cacheproof.bill.ledger import Span
from cacheproof.bill.record import Bill
from cacheproof.cli.check import progress_bar, show_passed_over
from cacheproof.cli.moments import moment
from cacheproof.cli.options import simulation_options
from cacheproof.cli.output import Outputs, config_option, output_options, show
from cacheproof.conformance.gate import Gate
from cacheproof.conformance.traces import Recordings
from cacheproof.conformance.traces.home import agent_logs
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.reports.bill import FORMATS, SIGNATURE, json, terminal
from cacheproof.reports.bill.redaction import redact
from cacheproof.reports.layout.console import Screen
from cacheproof.reports.layout.escape import visible
from cacheproof.reports.layout.figures import first_names
from cacheproof.wire.errors import InputError
from cacheproof.wire.rates import prices_with

_TOLERATED_SHARE = 0.01
"""A bill that lacks one line, or this share of them, still has the exit status 0."""


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, allow_dash=True, path_type=Path))
@click.option(
    "--by",
    metavar="FIELD",
    default="model",
    show_default=True,
    help=f"Group by {', '.join(FIELDS)} or the name of a label.",
)
@click.option(
    "--since",
    metavar="TIME",
    callback=moment,
    help="Count from this date or time on, in UTC unless it has a zone, or from as long ago as 7d.",
)
@click.option(
    "--until",
    metavar="TIME",
    callback=moment,
    help="Count up to this time, or to the end of this day.",
)
@simulation_options
@output_options(FORMATS, SIGNATURE)
@config_option
def command(
    paths: tuple[Path, ...],
    by: str,
    since: float | None,
    until: float | None,
    rulebook: Rulebook,
    provider: str | None,
    outputs: Outputs,
    gate: Gate,
) -> None:
    """Show what prompts cost, why, and what each fix would save.

    Each of PATHS is a log, a trace, a folder of them, or - for standard input. All share one cache.
    With no path, the logs of Claude Code, Codex, pi, Gemini CLI and OpenCode in your home are read.

    Exit status: 0 with a bill, 2 without one or if a file or many lines could not be read.
    """
    span = _span(since, until)
    recordings = Recordings(paths or _logs_at_home(), usage_only=True)
    prices = prices_with(gate.prices)
    with progress_bar(recordings.size, "Reading") as advance:
        bill = recordings.in_time_order(
            lambda calls: bill_for(calls, by, rulebook, provider, prices, span, parallel=True),
            advance,
        )
    bill = replace(bill, sources=[str(path) for path in recordings.paths])
    for recording in recordings:
        outputs.spare(recording.path)
        bill = bill.with_notes(recording.notes, recording.source)
    if not bill.total.requests:
        lack = f"no model call in {', '.join(bill.sources)}{' in that time' if span else ''}"
        raise InputError("\n".join([lack, *bill.problems]))
    if paths or outputs.verbose:  # Agents keep many other files beside their logs.
        show_passed_over(recordings.passed_over, outputs.verbose)
    shown = redact(bill) if outputs.redact else bill
    outputs.publish(
        lambda format, screen: _render(shown, format, screen, outputs.verbose),
        lambda screen: terminal.brief(shown, screen),
    )
    is_torn = bill.problem_count > max(_TOLERATED_SHARE * bill.total.requests, 1)
    if is_torn or any(recording.notes.broken_off for recording in recordings):
        sys.exit(2)


def _logs_at_home() -> list[Path]:
    """The places in which coding agents have logs. They are named on stderr."""
    home = Path.home()
    found = agent_logs(home, os.environ)
    if not found:
        raise InputError(f"no coding agent has logs in {home}. Name a log or a folder of logs")
    for agent, paths in found.items():
        places = visible(first_names(map(str, paths)))
        show(f"Reading the logs of {agent} in {places}\n", sys.stderr)
    return [path for paths in found.values() for path in paths]


def _span(since: float | None, until: float | None) -> Span | None:
    if since is None and until is None:
        return None
    span = Span(-math.inf if since is None else since, math.inf if until is None else until)
    if span.since >= span.until:
        raise click.UsageError("--since must be earlier than --until.")
    return span


def _render(bill: Bill, format: str, screen: Screen, verbose: bool) -> str:
    if format == "terminal":
        return terminal.render(bill, screen, verbose=verbose)
    if format == "json":
        return json.render(bill)
    # Imported only when asked for, since a template engine is slow to load.
    renderer = import_module(f"cacheproof.reports.bill.{format}")
    return str(renderer.render(bill, verbose=verbose))
