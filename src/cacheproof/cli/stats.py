"""`cacheproof stats`: sum up telemetry and diagnostics logs."""

import io
import json
import sys
from pathlib import Path
from typing import cast

import click
import msgspec

from cacheproof.cli.output import screen_of
from cacheproof.conformance.traces.files import numbered_lines, read_lines
from cacheproof.engine import load_config
from cacheproof.engine.telemetry.stats.tally import Tally
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.reports.engine import stats
from cacheproof.wire.cost import Price, price_of
from cacheproof.wire.errors import InputError

MOST_WARNINGS = 10


@click.command()
@click.argument("files", nargs=-1, metavar="[FILE]...")
@click.option("--format", "form", type=click.Choice(["terminal", "json"]), default="terminal")
@click.option("--verbose", "-v", is_flag=True, help="List every session.")
def command(files: tuple[str, ...], form: str, verbose: bool) -> None:
    """Sum up telemetry and MC-CACHE-DIAG logs, by session and by model.

    With no FILE, read the engine's own. `-` is standard input.
    """
    files = files or _own_files()
    tally = Tally()
    for name in dict.fromkeys(files):
        _read(name, tally)
    summary = tally.stats(_price)
    errors = screen_of(sys.stderr)
    for warning in summary.warnings[:MOST_WARNINGS]:
        click.echo(f"warning: {errors.safe(warning)}", err=True)
    if more := len(summary.warnings[MOST_WARNINGS:]):
        click.echo(f"{more:,} more warnings, which --format json lists", err=True)
    if not tally.records:
        raise InputError(f"{', '.join(files)}: no telemetry or MC-CACHE-DIAG record")
    if form == "json":
        click.echo(json.dumps(msgspec.to_builtins(summary), indent=2))
    else:
        click.echo(stats.render(summary, screen_of(sys.stdout), verbose=verbose), nl=False)


def _price(provider: str, model: str, *_: object) -> Price | None:
    """The list price. Where it has no rate for a long write, the model's rules give one."""
    price, rulebook = price_of(provider, model), Rulebook()
    maker = rulebook.provider_for("", "openai-chat", model)
    return price and price.with_long_write(rulebook.rules(maker, model).long_write_price)


def _read(name: str, tally: Tally) -> None:
    remarks: list[str] = []
    try:
        with cast(io.RawIOBase, click.open_file(name, "rb")) as file:
            tally.read(name, numbered_lines(read_lines(io.BufferedReader(file), remarks)))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    tally.warnings += [f"{name}: {remark}" for remark in remarks]


def _own_files() -> tuple[str, ...]:
    config = load_config()
    names = filter(None, (config.metrics_file, config.diagnostics.log_file))
    paths = [Path(name).expanduser() for name in names]
    if not (found := tuple(str(path) for path in paths if path.is_file())):
        raise InputError(f"the engine has written nothing to {' or '.join(map(str, paths))}")
    return found
