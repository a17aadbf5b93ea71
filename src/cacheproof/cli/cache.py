"""`cacheproof cache`: show and edit the overrides of the reference engine's cache mode."""

import json
import sys
from pathlib import Path
from typing import get_args

import click
import msgspec
import platformdirs
from msgspec.structs import replace

from cacheproof.cli.output import screen_of
from cacheproof.engine.session.overrides import (
    OnOff,
    Scope,
    Selector,
    decide,
    overlaid,
    project_key,
)
from cacheproof.engine.session.overrides_store import PolicyStore
from cacheproof.reports.engine import overrides

_SWITCHES: dict[str, OnOff] = {"enable": "smart", "on": "smart", "disable": "off", "off": "off"}


def _not_blank(ctx: click.Context, option: click.Parameter, value: str | None) -> str | None:
    # An unset shell variable must not widen an edit from one session to all of them.
    if value is not None and not value.strip():
        raise click.BadParameter("it is empty")
    return value


@click.command()
@click.argument("action", type=click.Choice(["status", *_SWITCHES]))
@click.option(
    "--dir",
    "folder",
    callback=_not_blank,
    metavar="DIR",
    help="Where the overrides are stored.  [default: cacheproof's data folder]",
)
@click.option("--global", "everywhere", is_flag=True, help="All projects, not the current one.")
@click.option("--project-path", callback=_not_blank, metavar="DIR", help="Needs --global.")
@click.option("--session", callback=_not_blank, metavar="ID")
@click.option("--provider", callback=_not_blank, metavar="ID")
@click.option("--model", callback=_not_blank, metavar="ID", help="An exact id. Needs --provider.")
@click.option("--scope", type=click.Choice(get_args(Scope)), help="Who shares one managed key.")
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
def command(
    action: str,
    folder: str | None,
    everywhere: bool,
    project_path: str | None,
    session: str | None,
    provider: str | None,
    model: str | None,
    scope: Scope | None,
    form: str,
    as_json: bool,
) -> None:
    """Show or switch the engine's caching, by project, session, provider or model.

    The current project is the working directory. An edit ends by showing what is now in force.
    """
    refusals = {
        "--model needs --provider": model and not provider,
        "--project-path needs --global": project_path and not everywhere,
        "--project-path cannot be combined with --session, --provider or --model": project_path
        and (session or provider),
        "--session cannot be combined with --provider or --model": session and provider,
        "a single session has no project scope": session and scope == "project",
        "--scope is for an edit, and status changes nothing": scope and action == "status",
    }
    for message, holds in refusals.items():
        if holds:
            raise click.UsageError(message)

    store = PolicyStore(Path(folder or platformdirs.user_data_path("cacheproof")).expanduser())
    here = project_key(Path.cwd())
    layer = None if everywhere else here
    project = project_path and project_key(project_path)
    target = Selector(project=project, session=session, provider=provider, model=model)
    if action in _SWITCHES:
        store.switch(layer, target, _SWITCHES[action], scope)

    target = replace(target, project=project or layer)
    base, own = store.layers(target.project)
    in_force = overlaid(base, own)
    status = overrides.Status(
        decision=decide(in_force, target),
        target=target,
        policy=in_force,
        base=base,
        layer=own,
        store=str(store.path),
    )
    if as_json or form == "json":
        click.echo(json.dumps(msgspec.to_builtins(status), indent=2))
    else:
        click.echo(overrides.render(status, screen_of(sys.stdout)), nl=False)
