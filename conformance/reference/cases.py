"""One cell of the matrix: a scenario, played by a subject, and what was found in it."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.conformance.reference.expectations import check_expectations
from cacheproof.conformance.reference.matrix import MatrixCase, Subject
from cacheproof.conformance.reference.runner import FAITHFUL, Move, ScenarioRunner, Variant
from cacheproof.conformance.result import TraceResult
from cacheproof.conformance.scenarios import Scenario
from cacheproof.conformance.traces import TraceWriter
from cacheproof.conformance.workers import start_worker
from cacheproof.engine.session import CallFailed
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.wire.cost import Prices, price_of
from cacheproof.wire.exchange import Exchange

_WORTH_PROCESSES = 200
"""Fewer cases than this are finished before worker processes would have started."""
_BATCH = 20
_GC_THRESHOLD = 100_000
"""The garbage collector's threshold. At the default, a worker spends a sixth of its time there."""


class Played(Struct):
    trace: TraceResult
    """The judged trace, which has no verdict until it is concluded under `REFERENCE_GATE`."""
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
    runner, problem = ScenarioRunner(subject, scenario.setup, rulebook, variant), None
    try:
        for step in scenario.steps:
            runner.play(step)
    except CallFailed as failure:
        # A refusal is a finding, and so has a verdict. Any other failure leaves none.
        if not (runner.moves and runner.moves[-1].call.refusal):
            problem = f"A call failed, so the scenario was not finished.\n{failure}"
    trace = replace(
        runner.judged(prices),
        source=f"{subject.name}: {scenario.name}",
        scenario=scenario.name,
        subject=subject.name,
        problem=problem,
        control=subject.is_control,
        reference=True,
    )
    return Played(check_expectations(scenario, subject, trace, runner.moves), runner.moves)


def play_all(
    cases: Sequence[MatrixCase],
    rulebook: Rulebook,
    variant: Variant = FAITHFUL,
    save: Path | None = None,
    prices: Prices = price_of,
) -> Iterator[TraceResult]:
    """The result of each case. With `save`, its requests are also written to that folder."""
    play_one = partial(_play_and_save, rulebook, variant, save, prices)
    if len(cases) < _WORTH_PROCESSES:
        yield from map(play_one, cases)
    else:
        with ProcessPoolExecutor(initializer=start_worker, initargs=(_GC_THRESHOLD,)) as pool:
            yield from pool.map(play_one, cases, chunksize=_BATCH)


def _play_and_save(
    rulebook: Rulebook, variant: Variant, save: Path | None, prices: Prices, case: MatrixCase
) -> TraceResult:
    scenario, subject = case
    played = play(scenario, subject, rulebook, variant, prices)
    if save:
        save.mkdir(parents=True, exist_ok=True)
        with TraceWriter(save / f"{scenario.name}.{subject.route}.{subject.mode}.jsonl") as writer:
            for exchange in played.exchanges:
                writer.write(exchange)
    return played.trace
