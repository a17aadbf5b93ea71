"""The options of the commands that keep fake hosts up."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import wraps
from pathlib import Path
from typing import Any

import click

from cacheproof.cli.options import simulation_options
from cacheproof.conformance.harness.harness import Harness
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.fakes.faults import Faults, faults_from
from cacheproof.fakes.script import Script, load_script, read_call

MakeHarness = Callable[..., Harness]

_FAULTS = ", ".join(Faults.__struct_fields__)


def hosting(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, and pass the command `save` and `make_harness` in their place."""

    @click.option(
        "--call",
        "calls",
        metavar="TOOL[=JSON]",
        multiple=True,
        help="Call this tool in every turn. The program really runs it. Repeatable, in order.",
    )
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
        help=f"Make the fake hosts misbehave, not the program: {_FAULTS}. Repeatable.",
    )
    @simulation_options
    @wraps(command)
    def with_harness(
        *,
        calls: Sequence[str],
        script: Path | None,
        faults: Sequence[str],
        rulebook: Rulebook,
        provider: str | None,
        **others: Any,
    ) -> Any:
        replies = load_script(script) if script else Script()
        for call in calls:
            replies.always_call(*read_call(call))
        misbehaviour = faults_from(dict(fault.partition("=")[::2] for fault in faults))

        def make_harness(source: str, **options: Any) -> Harness:
            return Harness(
                source,
                rulebook=rulebook,
                provider=provider,
                script=deepcopy(replies),
                faults=misbehaviour,
                **options,
            )

        return command(make_harness=make_harness, **others)

    return with_harness
