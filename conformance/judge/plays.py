"""Plays a claim's repairs in the replay, and finds the cheapest."""

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.conformance.codes import CODES
from cacheproof.conformance.judge.cause import NEARLY_ALL
from cacheproof.conformance.judge.claims import Causes, Claim
from cacheproof.conformance.judge.pricing import Cost, cost_of
from cacheproof.conformance.judge.repairs import REPAIRS
from cacheproof.conformance.judge.repairs.draft import Draft
from cacheproof.conformance.judge.replay import MissRates, as_reported, replay
from cacheproof.conformance.judge.step import Step
from cacheproof.fakes.cache.call import Call
from cacheproof.wire.cost import Prices
from cacheproof.wire.usage import Usage

NOISE = 0.05
"""A saving below this share of the costs that it changes is within the error of our counts."""


class Play(Struct):
    """The outcome of one replay."""

    calls: dict[Step, Call]
    usages: dict[Step, Usage]
    costs: dict[Step, Cost]
    weight: float
    fix: str = ""
    """The advice that the last repair stands for."""

    def read(self, step: Step) -> int:
        return self.usages[step].read

    def reads_parent(self, step: Step) -> bool:
        parent = step.parent
        return bool(parent and self.read(step) >= NEARLY_ALL * self.usages[parent].total)


class Player(Struct, frozen=True):
    causes: Causes
    prices: Prices
    rates: MissRates

    def play(self, calls: dict[Step, Call]) -> Play:
        usages, costs = {}, {}
        for (step, call), usage in zip(calls.items(), replay(calls.values()), strict=True):
            usages[step] = usage = as_reported(call, usage, self.rates)
            costs[step] = cost_of(call, usage, self.prices)
        return Play(calls, usages, costs, sum([cost.weight for cost in costs.values()]))

    def best(self, claim: Claim, before: Play) -> Play:
        """The cheapest repair, and behind it the cheapest for the hits that it does not answer."""
        name, best = self._cheapest(claim, list(claim.hits), before)
        unanswered = [
            step
            for step, cause in claim.hits.items()
            if name not in cause.repairs and not best.reads_parent(step)
        ]
        if unanswered:
            _, more = self._cheapest(claim, unanswered, best)
            if more.weight < (1 - NOISE) * best.weight:
                best = replace(more, fix=f"{best.fix} {more.fix}")
        if best.weight >= before.weight and _may_start_cold(claim, best):
            staggered = self._repaired(claim, "one-first", best)
            if staggered.weight < before.weight:
                return replace(staggered, fix=f"{best.fix} {CODES['parallel-cold-start'].fix}")
        return best

    def _cheapest(self, claim: Claim, hits: list[Step], before: Play) -> tuple[str, Play]:
        """The name and the play of the best repair. A later one must be clearly cheaper to win."""
        # A repair for the openings holds for the whole job, so later repairs can build on it.
        hits = sorted(hits, key=lambda step: step.parent is not None)
        chosen, *others = dict.fromkeys(name for step in hits for name in claim.hits[step].repairs)
        best = self._repaired(claim, chosen, before)
        for name in others:
            if REPAIRS[name].last_resort and best.weight < before.weight:
                continue
            play = self._repaired(claim, name, before)
            margin = NOISE * abs(before.weight - best.weight)
            if play.weight != before.weight and best.weight - play.weight > margin:
                chosen, best = name, play
        return chosen, best

    def _repaired(self, claim: Claim, name: str, before: Play) -> Play:
        repair = REPAIRS[name]
        draft = Draft(before.calls, claim.hits, self.causes, self.prices)
        for step, call in before.calls.items():
            draft.repaired[step] = repair.rewrite(step, draft) if step.job in claim.jobs else call
        return replace(self.play(draft.repaired), fix=repair.fix or CODES[claim.code].fix)


def _may_start_cold(claim: Claim, play: Play) -> bool:
    """Whether openings that have come to share a prefix overlap in time, and so all write it."""
    if next(iter(claim.hits)).parent:
        return False
    return any(call.lookup.fault.write_delay_s for call in play.calls.values())
