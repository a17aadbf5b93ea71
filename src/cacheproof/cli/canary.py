"""`cacheproof canary`: measure the rules of a real cache."""

import math
import re
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from cacheproof.canaries import journal, run
from cacheproof.canaries.api_keys import Access, read_variables
from cacheproof.canaries.budget import Budget, budget_for
from cacheproof.canaries.drift import rules_file
from cacheproof.canaries.live import measure
from cacheproof.canaries.records import Record, outcome_of, write_records
from cacheproof.canaries.target import OWN_KEY, CanaryOptions, CanaryTarget, resolve_target
from cacheproof.cli.options import simulation_options
from cacheproof.cli.output import SUFFIXES, screen_of
from cacheproof.fakes.cache.rulebook import GENERIC, Rulebook
from cacheproof.fakes.clock import Clock
from cacheproof.fakes.host import Host
from cacheproof.reports.canaries import html, markdown, terminal
from cacheproof.reports.canaries.progress import Ticker
from cacheproof.wire.errors import InputError

_RUNS = Path(".cacheproof/canaries")
_RENDERERS: dict[str, Callable[[Sequence[Record]], str]] = {
    "terminal": terminal.render,
    "json": write_records,
    "markdown": markdown.render,
    "html": html.render,
}
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_LONGEST_WAIT_S, _MOST_WAITS = 7 * 24 * 3600, 50
_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


def _waits(context: click.Context, option: click.Parameter, text: str | None) -> tuple[float, ...]:
    waits = set()
    for each in [] if text is None else text.split(","):
        found = re.fullmatch(r"\s*(\d*\.?\d+)\s*(ms|s|m|h)\s*", each.lower())
        seconds = float(found[1]) * _UNITS[found[2]] if found else 0
        if not 0 < seconds <= _LONGEST_WAIT_S:
            raise click.BadParameter(f"{each!r} is no time like 90s, 2m or 1.5h, of up to a week")
        waits.add(seconds)
    if len(waits) > _MOST_WAITS:
        raise click.BadParameter(f"at most {_MOST_WAITS} waits can be measured in one run")
    return tuple(sorted(waits))


@click.command("canary")
@click.argument("name", type=click.Choice([*run.CANARIES, run.ALL]))
@simulation_options
@click.option("--model", help="[default: a cheap one of the provider's]")
@click.option("--base-url", metavar="URL", help=f"Another host. Its key is {OWN_KEY} alone.")
@click.option("--live", is_flag=True, help="Call the host, and pay for it.")
@click.option("--simulate", is_flag=True, help="Call the fake hosts, on a virtual clock.")
@click.option("--max-usd", type=click.FloatRange(min=0), default=1, help="[default: 1]")
@click.option(
    "--max-tokens",
    type=click.IntRange(min=0),
    help="[default: a million for each dollar, where the price is not certain]",
)
@click.option("--waits", metavar="2m,4m,90s", callback=_waits, help="The idle times to try.")
@click.option("--ttl", help="lifetime: ask for this retention, such as 1h or 12h.")
@click.option("--sequential", is_flag=True, help="Let one entry wait at a time, on an idle host.")
@click.option("--quick", is_flag=True, help="ttl-1h: stop after the first wait.")
@click.option(
    "--chains",
    type=click.IntRange(2, 500),
    default=20,
    help="miss-rate: prefixes to try, with a key and without.  [default: 20]",
)
@click.option(
    "--resume", is_flag=True, help="Go on with the unfinished run that has these options."
)
@click.option("--note", default="", help="A line for the record, such as the server's version.")
@click.option("--format", type=click.Choice(list(_RENDERERS)), default="terminal")
@click.option(
    "-o",
    "--output",
    "outputs",
    type=_FILE,
    multiple=True,
    help="Also write a .json, .html, .md or .txt report. Repeatable.",
)
@click.option("--write-rules", type=_FILE, help="Write the findings as a file for --rules.")
def command(
    name: str,
    rulebook: Rulebook,
    provider: str | None,
    live: bool,
    simulate: bool,
    max_usd: float,
    max_tokens: int | None,
    resume: bool,
    note: str,
    format: str,
    outputs: Sequence[Path],
    write_rules: Path | None,
    **options: Any,
) -> None:
    """Measure a real provider's cache. Without --live, print the plan and send nothing.

    Exit status: 0 measured, 1 the rules have drifted, 2 inconclusive or not run.
    """
    if live and (simulate or not (provider or options["base_url"])):
        raise click.UsageError("--live needs --provider or --base-url, and excludes --simulate")
    if resume and not live:
        raise click.UsageError("--resume needs --live")
    if not math.isfinite(max_usd):
        raise click.BadParameter("must be a finite amount", param_hint="--max-usd")
    files = {path: _renderer_for(path) for path in outputs}
    provider = provider or (GENERIC if options["base_url"] else "anthropic")
    target = resolve_target(CanaryOptions(provider=provider, **options), rulebook)
    budget = budget_for(target, max_usd, max_tokens)
    records = run.plan_records(name, target, simulate, note.encode(errors="replace").decode())
    for path in filter(None, (*outputs, write_rules)):  # Fail now, not after a long run.
        path.parent.mkdir(parents=True, exist_ok=True)

    refusal = run.overrun(records, budget)
    if simulate and not refusal:
        host = Host(rulebook, Clock(stopped_at=round(time.time())), provider=provider)
        run.simulate(records, target, budget, host)
    elif not refusal:
        refusal = (
            _go_live(name, records, target, budget, resume) if live else "--live was not given"
        )
    for record in records if refusal else ():
        record.reason = refusal or ""

    if write_rules and any(check.facts for record in records for check in record.checks):
        files[write_rules] = rules_file
    elif write_rules:
        click.echo(f"No rule was found, so {write_rules} is not written.", err=True)
    _report(records, format, files)
    drifted = any(record.drifted for record in records)
    sys.exit(1 if drifted else 0 if outcome_of(records) == "measured" else 2)


def _go_live(
    name: str, records: list[Record], target: CanaryTarget, budget: Budget, resume: bool
) -> str | None:
    """Measure, or say why the run could not start."""
    try:
        access = Access(target, read_variables(Path(".env")))
        log = (journal.resume if resume else journal.start)(_RUNS, name, target.options)
    except InputError as error:
        return str(error)
    ticker = Ticker(records, sys.stderr, screen_of(sys.stderr).width)
    kept = measure(records, target, access, budget, log, ticker)
    ticker.clear()
    if kept:
        click.echo(f"The record is in {kept}", err=True)
    elif any(record.samples for record in records):
        click.echo(f"The run is saved in {log.path}. To go on, add --resume.", err=True)
    return None


def _renderer_for(path: Path) -> Callable[[Sequence[Record]], str]:
    if renderer := _RENDERERS.get(SUFFIXES.get(path.suffix.lower(), "")):
        return renderer
    raise InputError(f"--output {path}: end the name in .json, .html, .md or .txt")


def _report(
    records: list[Record], format: str, files: dict[Path, Callable[[Sequence[Record]], str]]
) -> None:
    # A full disk must not cost the printed report.
    try:
        for path, render in files.items():
            path.write_text(render(records), "utf-8")
    finally:
        stream = sys.stdout if format == "terminal" else sys.stderr
        screen = screen_of(stream)
        click.echo(terminal.render(records, screen), stream, nl=False, color=screen.colour)
        if format != "terminal":
            click.echo(_RENDERERS[format](records).encode(), nl=False)
