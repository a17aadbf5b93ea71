"""Judges a batch of calls by their places among the others: link, explain and repair.

This changes nothing that it is given, and its results refer to no call. So a worker process can do
it while the next batch is read.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.conformance import workers
from cacheproof.conformance.judge.advice import Advice, Adviser, Savings
from cacheproof.conformance.judge.cause import Cause
from cacheproof.conformance.judge.explain import explain
from cacheproof.conformance.judge.lifetimes import Replayed, offers_an_hour, replayed_lifetimes
from cacheproof.conformance.judge.links import steps_of
from cacheproof.conformance.judge.links.relations import Linked
from cacheproof.conformance.judge.pricing import Cost
from cacheproof.conformance.judge.replay import MissRates
from cacheproof.conformance.judge.step import Step, release
from cacheproof.conformance.result import LinkBasis
from cacheproof.wire.cost import Prices

_WORTH_A_WORKER = 1000
"""Fewer calls are judged in less time than a fork costs both processes."""
_NONE = Replayed()


class Verdict(Struct, frozen=True, gc=False):
    """What the other calls show of one. `Judged` describes the fields that both have."""

    causes: Sequence[Cause]
    savings: Sequence[tuple[Advice, Cost]]
    parent: int | None
    wait_s: float | None
    basis: LinkBasis | None
    in_thread: bool
    previous: int | None
    """The number of the call before it in its thread."""
    is_continued: bool
    lifetimes: Replayed


class Task(Struct, frozen=True):
    """What to work out, and with what."""

    prices: Prices
    other_lifetimes: bool = False
    """Whether to price the calls at other lifetimes too."""
    parallel: bool = False
    """Whether worker processes may help."""

    def needs_worker(self, calls: int) -> bool:
        return self.parallel and calls >= _WORTH_A_WORKER


def verdicts_on(
    batch: range, known: Iterable[Linked], rates: MissRates, task: Task
) -> list[Verdict]:
    """A verdict for each call whose number is in `batch`.

    The known calls before it are replayed too, so that the cache is as warm. The later ones may
    show it to be a fork or a summary call.
    """
    steps = steps_of(known)
    replayed = [step for step in steps if step.sent.number < batch.stop]
    own = [step for step in replayed if step.sent.number in batch]
    timed = replayed if task.other_lifetimes and any(map(offers_an_hour, own)) else []
    lifetimes = workers.begun(
        partial(replayed_lifetimes, timed, batch, task.prices, rates),
        in_worker=task.needs_worker(len(timed)),
    )
    causes = {step: explain(step) for step in replayed}
    savings = Adviser(causes, task.prices, rates).savings()
    savings[own[0]] = [*_not_yet_counted(causes, savings, own[0]), *savings.get(own[0], ())]
    changes = lifetimes()
    verdicts = [
        _verdict(step, causes[step], savings.get(step, ()), changes.get(step.sent.number, _NONE))
        for step in own
    ]
    release(steps)
    return verdicts


def first_verdict(thread: list[Linked]) -> Verdict:
    """The verdict on a thread's last call, as far as can be told without a replay."""
    steps = steps_of(thread)
    # Whether a loss that does not grow is worth mending, only the replay can tell.
    causes = [
        cause if cause.grows or not cause.repairs else replace(cause, certain=False)
        for cause in explain(steps[-1])
    ]
    verdict = _verdict(steps[-1], causes, (), _NONE)
    release(steps)
    return verdict


def _verdict(
    step: Step, causes: list[Cause], savings: Sequence[tuple[Advice, Cost]], lifetimes: Replayed
) -> Verdict:
    call, parent, previous = step.sent.call, step.parent, step.previous
    return Verdict(
        causes,
        savings,
        parent=parent.sent.call.index if parent else None,
        wait_s=call.seconds_since(parent.sent.call) if parent else None,
        basis=step.basis,
        in_thread=bool(previous) or (step.relation == "summarises" and not step.is_side_call),
        previous=previous.sent.number if previous else None,
        is_continued=step.successor is not None,
        lifetimes=lifetimes,
    )


def _not_yet_counted(
    causes: dict[Step, list[Cause]], savings: Savings, first: Step
) -> list[tuple[Advice, Cost]]:
    """What the advice on a new cause costs in the batch before, which was settled without it."""
    earlier = list(takewhile(lambda step: step is not first, causes))
    known = {cause.id for step in earlier for cause in causes[step]}
    own = (each for step in earlier for each in savings.get(step, ()))
    return [(advice, saving) for advice, saving in own if advice.cause.id not in known]
