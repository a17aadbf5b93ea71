"""`cacheproof policy`: explain a model's cache policy."""

import json
import sys
from pathlib import Path

import click
import msgspec

from cacheproof.cli.output import screen_of
from cacheproof.engine import load_config
from cacheproof.engine.policy.explanation import explain
from cacheproof.engine.policy.registry import FAMILIES, NEUTRAL
from cacheproof.reports.engine import policy


@click.command()
@click.argument("names", nargs=-1, metavar="[[PROVIDER] MODEL]")
@click.option("--provider", help="Who serves the model, such as openai or openrouter.")
@click.option("--package", help="The client's AI SDK package, such as @ai-sdk/openai.")
@click.option("--config", type=Path, metavar="FILE", help="The engine's configuration.")
@click.option("--format", "form", type=click.Choice(["terminal", "json"]), default="terminal")
def command(
    names: tuple[str, ...],
    provider: str | None,
    package: str | None,
    config: Path | None,
    form: str,
) -> None:
    """Explain what the engine does to a model's requests, and why.

    With no model, list the families.
    """
    if len(names) + bool(provider) > 2 or ((provider or package) and not names):
        raise click.UsageError("give one model, and at most one provider")
    settings = load_config(config)
    if not names:
        families = json.dumps(msgspec.to_builtins({"families": [*FAMILIES, NEUTRAL]}), indent=2)
        click.echo(families if form == "json" else policy.render_families().rstrip())
        return
    provider = names[0] if len(names) == 2 else provider
    explanation = explain(provider, names[-1], package, settings)
    if form == "json":
        click.echo(json.dumps(explanation, indent=2))
    else:
        click.echo(policy.render(explanation, screen_of(sys.stdout)), nl=False)
