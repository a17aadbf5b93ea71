"""The options of the commands that keep fake hosts up."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from cacheproof.cli.options import simulation_options
from cacheproof.conformance.harness.harness import Harness
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.fakes.faults import Faults, faults_from
from cacheproof.fakes.script import load_script

MakeHarness = Callable[..., Harness]


def hosting(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, and pass the command `save` and `make_harness` in their place."""

    @click.option(
        "--script",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A TOML file of replies to give, such as tool calls.",
    )
    @click.option(
        "--save",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Write the requests to a trace, which `check` reads.",
    )
    @click.option(
        "--fault",
        "faults",
        metavar="NAME=VALUE",
        multiple=True,
        help=f"Make the hosts misbehave: {', '.join(Faults.__struct_fields__)}. Repeatable.",
    )
    @simulation_options
    @wraps(command)
    def with_rig(
        *,
        script: Path | None,
        faults: Sequence[str],
        rulebook: Rulebook,
        provider: str | None,
        **others: Any,
    ) -> Any:
        make_harness = partial(
            Harness,
            rulebook=rulebook,
            provider=provider,
            script=load_script(script) if script else None,
            faults=faults_from(dict(fault.partition("=")[::2] for fault in faults)),
        )
        return command(make_harness=make_harness, **others)

    return with_rig
