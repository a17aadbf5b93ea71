"""One cell of the matrix: a scenario, played by a subject, and its verdict."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.conformance.reference.expectations import check_expectations
from cacheproof.conformance.reference.matrix import Subject
from cacheproof.conformance.reference.runner import FAITHFUL, Move, ScenarioRunner, Variant
from cacheproof.conformance.result import TraceResult
from cacheproof.conformance.scenarios import Scenario
from cacheproof.conformance.traces import TraceWriter
from cacheproof.engine.session import CallFailed
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.wire.cost import Prices, price_of
from cacheproof.wire.exchange import Exchange


class Played(Struct):
    trace: TraceResult
    moves: list[Move]

    @property
    def exchanges(self) -> list[Exchange]:
        return [move.exchange for move in self.moves]


def play(
    scenario: Scenario,
    subject: Subject,
    rulebook: Rulebook,
    variant: Variant = FAITHFUL,
    prices: Prices = price_of,
) -> Played:
    runner, problem = ScenarioRunner(subject, scenario.setup, rulebook, variant, prices), None
    try:
        for step in scenario.steps:
            runner.play(step)
    except CallFailed as failure:
        # A refusal is a finding, and so has a verdict. Any other failure leaves none.
        if not (runner.moves and runner.moves[-1].call.refusal):
            problem = f"A call failed, so the scenario was not finished.\n{failure}"
    trace = replace(
        runner.judge.trace(),
        source=f"{subject.name}: {scenario.name}",
        scenario=scenario.name,
        subject=subject.name,
        problem=problem,
    )
    unmarked = subject.mode == "off" and subject.endpoint.takes_markers
    return Played(check_expectations(scenario, trace, runner.moves, unmarked), runner.moves)


def play_all(
    pairs: Sequence[tuple[Scenario, Subject]],
    rulebook: Rulebook,
    variant: Variant = FAITHFUL,
    save: Path | None = None,
    prices: Prices = price_of,
) -> Iterator[TraceResult]:
    """With `save`, each case's requests are also written to a trace in that folder."""
    for scenario, subject in pairs:
        played = play(scenario, subject, rulebook, variant, prices)
        if save:
            save.mkdir(parents=True, exist_ok=True)
            name = f"{scenario.name}.{subject.route}.{subject.mode}.jsonl"
            with TraceWriter(save / name) as writer:
                for exchange in played.exchanges:
                    writer.write(exchange)
        yield played.trace
