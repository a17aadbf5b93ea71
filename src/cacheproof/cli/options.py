"""The options of every command that simulates a cache."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from cacheproof.fakes.rulebook import Rulebook


def simulation_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --rules and --provider, and pass `rulebook` and `provider` to the command."""

    @click.option(
        "--rules",
        "rule_files",
        multiple=True,
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A TOML file that adds a provider or overrides one. Repeatable.",
    )
    @click.option("--provider", metavar="NAME", help="Use this provider's rules, whatever the URL.")
    @wraps(command)
    def with_rulebook(rule_files: tuple[Path, ...], provider: str | None, **others: Any) -> Any:
        rulebook = Rulebook(rule_files)
        if provider and provider not in rulebook.names:
            known = ", ".join(rulebook.names)
            raise click.BadParameter(f"{provider!r} is none of {known}", param_hint="--provider")
        return command(rulebook=rulebook, provider=provider, **others)

    return with_rulebook
