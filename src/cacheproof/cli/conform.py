"""`cacheproof conform`: play the scenarios to the reference engine or to an agent."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

import click
from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, MofNCompleteColumn, Progress

from cacheproof.cli.options import simulation_options
from cacheproof.cli.output import Reporter, reporting, screen_of
from cacheproof.conformance.reference import cases, matrix
from cacheproof.conformance.reference.broken_agents import FAULTS
from cacheproof.conformance.reference.expectations import STRICT
from cacheproof.conformance.reference.runner import FAITHFUL
from cacheproof.conformance.result import TraceResult
from cacheproof.conformance.scenarios import load_scenarios
from cacheproof.engine.session.settings import Mode
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.reports import scenario_list

_HEADING = [
    "The reference engine, against fake hosts. Each request must read the one before it from the"
    " cache, unless the scenario declares a break, with a reason.",
    "To see one case, add: -s pruning --family kimi",
    "To see a failure, add: --fault clock-in-system",
]


@click.command()
@click.argument("agent", required=False)
@click.option(
    "-s",
    "--scenario",
    "wanted",
    metavar="NAME",
    multiple=True,
    help="Play only this scenario: a name, a glob, or a TOML file of your own. Repeatable.",
)
@click.option(
    "--family", "families", metavar="NAME", multiple=True, help="Only this family or route."
)
@click.option(
    "--mode", "modes", type=click.Choice(get_args(Mode)), multiple=True, help="Only this mode."
)
@click.option("--fault", metavar="NAME", help="Play a broken variant of the reference engine.")
@click.option("--list", "listing", is_flag=True, help="List the scenarios and faults, and stop.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86_400, min_open=True),
    default=120,
    metavar="SECONDS",
    help="How long one turn of AGENT may take.  [default: 120]",
)
@click.option(
    "--save",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Keep each case's requests there, as a trace for `check`.",
)
@simulation_options
@reporting
def command(
    agent: str | None,
    wanted: tuple[str, ...],
    families: tuple[str, ...],
    modes: tuple[str, ...],
    fault: str | None,
    listing: bool,
    timeout: float,
    save: Path | None,
    rulebook: Rulebook,
    provider: str | None,
    report: Reporter,
) -> None:
    """Put an agent through multi-turn scenarios, against fake hosts.

    AGENT is opencode, codex, gemini, or a TOML file that describes another. With none, the
    reference engine plays, for every model family.
    """
    if provider:
        raise click.UsageError("conform takes each provider from its URL: leave --provider out")
    if listing:
        click.echo(scenario_list.render(load_scenarios(wanted), screen_of(sys.stdout)), nl=False)
    elif agent is None:
        report.gate = STRICT  # A project's accepted breaks are about its own agent.
        report.finish(_play_reference(wanted, families, modes, fault, rulebook, save))
    elif families or modes or fault:
        raise click.UsageError("--family, --mode and --fault are for the reference engine only")
    else:
        report.finish(_play_agent(agent, wanted, rulebook, timeout, save))


def _play_reference(
    wanted: tuple[str, ...],
    families: tuple[str, ...],
    modes: tuple[str, ...],
    fault_name: str | None,
    rulebook: Rulebook,
    save: Path | None,
) -> list[TraceResult]:
    chosen, variant, heading = matrix.select(families, modes), FAITHFUL, _HEADING
    if fault_name:
        if fault_name not in FAULTS:
            raise click.UsageError(f"no fault is called {fault_name!r}: --list shows them")
        fault = FAULTS[fault_name]
        variant, wanted = fault.variant, wanted or (fault.scenario,)
        chosen = chosen if families or modes else [matrix.BY_NAME[fault.subject]]
        heading = [f"The reference engine, with one fault. {fault.about}"]
    pairs = matrix.cases(load_scenarios(wanted), chosen)
    if not pairs:
        raise click.UsageError("none of these scenarios applies to these families and modes")
    lines = (line for paragraph in heading for line in screen_of(sys.stderr).wrap(paragraph))
    click.echo("\n".join(lines) + "\n", err=True)

    traces = []
    with _progress(len(pairs)) as on_done:
        for trace in cases.play_all(pairs, rulebook, variant, save):
            traces.append(trace)
            on_done(trace)
    return traces


def _play_agent(
    agent: str, wanted: tuple[str, ...], rulebook: Rulebook, timeout_s: float, save: Path | None
) -> list[TraceResult]:
    from cacheproof.conformance import agents  # It brings a web server, which nothing else needs.

    scenarios = [scenario for scenario in load_scenarios(wanted) if scenario.any_agent]
    for pattern in wanted:
        if not any(scenario.any_agent for scenario in load_scenarios([pattern])):
            raise click.UsageError(f"{pattern} is for the reference engine: it lacks `any_agent`")
    with _progress(len(scenarios)) as on_done:
        return agents.play(agent, scenarios, rulebook, timeout_s, on_done, save=save)


@contextmanager
def _progress(total: int) -> Iterator[Callable[[TraceResult], None]]:
    """A bar on a console, which leaves nothing behind. A log gets none."""
    with Progress(
        BarColumn(),
        MofNCompleteColumn(),
        "{task.description}",
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    ) as bar:
        task, screen = bar.add_task("", total=total), screen_of(sys.stderr)

        def on_done(trace: TraceResult) -> None:
            bar.update(task, advance=1, description=escape(screen.safe(trace.scenario or "")))

        yield on_done
