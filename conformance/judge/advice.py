"""Which repair to advise for each cause, and what it saves.

The causes are taken in the order of their losses. Each one's repairs are played on top of those
already advised, and the cheapest is kept if it pays. So the savings add up.
"""

from collections import defaultdict
from heapq import merge

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.conformance.judge import production
from cacheproof.conformance.judge.cause import SMALLEST_LOSS, Cause
from cacheproof.conformance.judge.claims import Causes, Claim, claims_in
from cacheproof.conformance.judge.outline import outlines
from cacheproof.conformance.judge.plays import NOISE, Play, Player
from cacheproof.conformance.judge.pricing import Cost
from cacheproof.conformance.judge.replay import MissRates
from cacheproof.conformance.judge.step import Job, Step
from cacheproof.conformance.result import Outlines
from cacheproof.fakes.cache.call import Call
from cacheproof.wire.cost import Prices

_IDLE = NOISE / 10
"""A repair that changes a job's cost by no more than this share has found nothing to mend."""
_ROUNDING = 1e-9
"""The dollars by which two equal sums may differ."""


class Advice(Struct, frozen=True, eq=False):
    """The repair that was chosen for a cause, and how it fared."""

    cause: Cause
    """The cause, with `pays` set."""
    fix: str
    outlines: Outlines | None = None
    at_length: Cost | None = None
    """What it saves each time in production, if it pays only there."""
    history: int = 0
    """The tokens of history in that production. One-off requests have none."""
    with_codes: tuple[str, ...] = ()
    """The other causes whose repairs it needs, or which have already brought it about."""
    shares_saving: bool = False
    """Whether the saving stands with one of those, and not here."""


Savings = dict[Step, list[tuple[Advice, Cost]]]


class Adviser:
    """Advises on the steps in `causes`, which are in order and include the healthy ones."""

    def __init__(self, causes: Causes, prices: Prices, rates: MissRates) -> None:
        self._causes, self._prices = causes, prices
        self._player = Player(causes, prices, rates)
        self._windowed = production.jobs_with_a_window(causes)
        self._calls: dict[Step, Call] = {}
        """The requests with the repairs that have been advised so far."""
        self._advised: defaultdict[frozenset[Job], list[Claim]] = defaultdict(list)
        self._played: dict[frozenset[Job], Play] = {}
        self._tried: dict[Claim, tuple[Play, Play]] = {}
        """The latest play on which each claim's repairs were tried, and the best of them."""
        self._savings: Savings = defaultdict(list)

    def savings(self) -> Savings:
        """What the advice on each cause changes in the cost of each step."""
        waiting: defaultdict[frozenset[Job], list[Claim]] = defaultdict(list)
        for claim in claims_in(self._causes):
            if not self._try([claim]):
                waiting[claim.scope].append(claim)
        for scope, claims in waiting.items():
            self._try_again(claims, scope)
        return self._savings

    def _try_again(self, claims: list[Claim], scope: frozenset[Job]) -> None:
        """Settle the claims that did not pay in their turn. They may now, alone or together."""
        if self._advised[scope]:
            claims = [claim for claim in claims if not self._try([claim])]
        together = self._needed(claims) if len(claims) > 1 else []
        if len(together) > 1 and self._try(together):
            claims = [claim for claim in claims if claim not in together]
        for claim in claims:
            self._settle_unpaid(claim)

    def _try(self, claims: list[Claim]) -> bool:
        """Advise the repairs of these claims if they pay. Their saving stands with the first."""
        before, *plays = self._in_turn(claims)
        after = plays[-1]
        if not any(_pays(claim, before, after) for claim in claims):
            return False
        for claim, own in zip(claims, plays, strict=True):
            others = tuple(other.code for other in claims if other is not claim)
            advice = replace(_advice(claim, before, after), fix=own.fix, with_codes=others)
            if claim is claims[0]:
                self._record(advice, claim, before, after)
            else:
                self._record(replace(advice, shares_saving=True), claim, before, before)
        self._adopt(after, claims)
        return True

    def _needed(self, claims: list[Claim]) -> list[Claim]:
        """The claims without those whose repairs add nothing to the others'."""
        weight = self._in_turn(claims)[-1].weight
        for claim in claims.copy():
            others = [each for each in claims if each is not claim]
            if others and (without := self._in_turn(others)[-1].weight) < weight:
                claims, weight = others, without
        return claims

    def _in_turn(self, claims: list[Claim]) -> list[Play]:
        """The play as advised so far, and then one more with each claim's best repair on top."""
        plays = [self._as_advised(claims[0].scope)]
        for claim in claims:
            before, best = self._tried.get(claim, (None, None))
            if best is None or before is not plays[-1]:
                best = self._player.best(claim, plays[-1])
                self._tried[claim] = plays[-1], best
            plays.append(best)
        return plays

    def _settle_unpaid(self, claim: Claim) -> None:
        """Record a repair that an earlier one covers, that pays only at length, or never."""
        before, after = self._in_turn([claim])
        advice, earlier = _advice(claim, before, after), self._advised[claim.scope]
        is_mended = any(before.read(step) > step.sent.call.usage.read for step in claim.hits)
        is_idle = abs(before.weight - after.weight) <= _IDLE * before.weight
        if earlier and is_mended and is_idle:
            codes = tuple(each.code for each in earlier)
            advice, after = replace(advice, with_codes=codes, shares_saving=True), before
        elif at_length := self._saving_at_length(claim, before, after):
            history = production.HISTORY_TOKENS if any(step.parent for step in claim.hits) else 0
            advice = replace(advice, at_length=at_length, history=history)
            self._adopt(after, [claim])
        else:
            advice = replace(advice, cause=replace(advice.cause, pays=False))
        self._record(advice, claim, before, after)

    def _saving_at_length(self, claim: Claim, before: Play, after: Play) -> Cost | None:
        if claim.job in self._windowed:
            return None
        return production.saving_at_length(claim, before, after, self._prices)

    def _as_advised(self, scope: frozenset[Job]) -> Play:
        """The play of these jobs with the repairs that have been advised so far."""
        if scope not in self._played:
            steps = merge(*(job.steps for job in scope), key=lambda step: step.sent.number)
            calls = {s: self._calls.get(s, s.sent.call) for s in steps if s in self._causes}
            self._played[scope] = self._player.play(calls)
        return self._played[scope]

    def _adopt(self, play: Play, claims: list[Claim]) -> None:
        scope = claims[0].scope
        self._calls.update(play.calls)
        self._advised[scope] += claims
        self._played = {each: old for each, old in self._played.items() if not each & scope}
        self._played[scope] = play

    def _record(self, advice: Advice, claim: Claim, before: Play, after: Play) -> None:
        """Enter the saving under the claim's first cause. The same repair mends its others."""
        _, *others = claim.causes.values()
        shared = replace(advice, with_codes=(claim.code,), shares_saving=True, at_length=None)
        by_id = {advice.cause.id: advice}
        for cause in others:
            by_id[cause.id] = replace(shared, cause=replace(cause, pays=advice.cause.pays))
        for step, cost in before.costs.items():
            if cost != after.costs[step]:
                self._savings[step].append((advice, cost - after.costs[step]))
        for step in claim.hits:
            for cause in self._causes[step]:
                if cause.id in by_id:
                    self._savings[step].append((by_id[cause.id], Cost()))


def _pays(claim: Claim, before: Play, after: Play) -> bool:
    """Whether the saving is beyond the error of our counts. Any will do if the loss grows."""
    saving = before.weight - after.weight
    if claim.grows:
        return saving > _ROUNDING
    # A change in the history is measured by what the history costs, however large the head is.
    in_thread = all(step.parent for step in claim.hits)
    if in_thread and claim.lost < SMALLEST_LOSS:
        return False
    touched = (
        cost.weight * (_history_share(step) if in_thread else 1)
        for step, cost in before.costs.items()
        if cost != after.costs[step]
    )
    return saving > NOISE * sum(touched)


def _history_share(step: Step) -> float:
    prompt = step.sent.prompt
    return step.sent.history_size / max(prompt.outline.sizes[len(prompt.blocks)], 1)


def _advice(claim: Claim, before: Play, after: Play) -> Advice:
    """The advice of a play, with the outlines of the first request that it lets read more."""
    step = max(claim.hits, key=lambda hit: after.read(hit) > before.read(hit))
    sent, cause = step.sent.call, next(iter(claim.causes.values()))
    shown = outlines((sent, sent.usage), (after.calls[step], after.usages[step]))
    return Advice(replace(cause, pays=True), after.fix, shown)
