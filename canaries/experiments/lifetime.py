"""How long an idle entry lasts, and whether a read starts that time again."""

import math

from cacheproof.canaries.budget import plan_for
from cacheproof.canaries.drift import check, check_lifetime
from cacheproof.canaries.experiments.expiry_search import (
    FIRST_CONTROLS,
    WAIT,
    EntryPool,
    boundary_of,
    bracket,
    expiry_of,
)
from cacheproof.canaries.prober import Prober
from cacheproof.canaries.records import Lifetime, Plan, Sample
from cacheproof.canaries.statistics import Trial, trials
from cacheproof.canaries.target import CanaryTarget

RECORD = Lifetime
_WAITS_MIN = (2, 4, 6, 9, 15, 25, 35, 55, 70)
_SHARES_OF_TTL = (0.1, 0.5, 0.9, 1.2)
_RENEWAL = "renewal"
_MAX_HOPS = 6
_FEW, _MANY = 4, 20
"""Entries in a round of the renewal test.

One survivor proves renewal, but it takes many losses to disprove it.
"""
_OVERTIME_S = 60
"""How long the renewal test may keep a run going past its longest wait."""


def waits_for(target: CanaryTarget) -> tuple[float, ...]:
    """The default waits, and more around a retention that they would not reach."""
    usual = [60.0 * minutes for minutes in _WAITS_MIN]
    retention = target.rules.ttls.get(target.options.ttl or "", 0)
    longer = [retention * share for share in _SHARES_OF_TTL if retention * share > 1.1 * usual[-1]]
    return target.options.waits or (*usual, *longer)


def why_unsupported(target: CanaryTarget) -> str | None:
    ttl, offered = target.options.ttl, target.rules.ttls
    if ttl and ttl not in offered and not target.options.base_url:
        return (
            f"the rules for {target.model} have no ttl {ttl}, only: {', '.join(offered) or 'none'}"
        )
    return None


def plan(target: CanaryTarget) -> Plan:
    waits = waits_for(target)
    waiting_s = sum(waits) + 7 * waits[-1] if target.options.sequential else waits[-1]
    return plan_for(target, 45 + 5 * len(waits), 85 + len(waits), waiting_s, target.options.ttl)


def probe(prober: Prober) -> None:
    ttl, waits = prober.target.options.ttl, waits_for(prober.target)
    prober.prepare()
    prober.controls(FIRST_CONTROLS)
    pool, start = EntryPool(prober, ttl, waits), prober.now
    for wait in waits:
        if not pool.survives(wait):
            break
        pool.read_another(wait)  # A second survivor, for the renewal test.
    alive_s, expired_s = boundary_of(prober.samples, ttl).last_hit, expiry_of(prober.samples, ttl)
    if not alive_s or not expired_s:
        return

    def undecided() -> bool:
        return _renews(prober.samples, ttl) is None

    survivors = [] if pool.sequential else [t for t in trials(prober.samples, WAIT) if t.hit]
    for trial in reversed(survivors[-2:]):
        if undecided():
            prober.read(_RENEWAL, trial.first, trial.first.received + expired_s)
    hops = _hops(alive_s, expired_s)
    deadline = start + waits[-1] + min(3 * waits[-1], _OVERTIME_S)
    rounds = (_FEW, _MANY) if prober.now + 2 * expired_s <= deadline else (_MANY,)
    for wanted in (1, 1, 1) if pool.sequential else rounds:
        # More entries than can be read between two hops would all be read late.
        entries = min(wanted, 1 + int(expired_s / hops / max(1.5 * prober.latency_s, 1e-3)))
        has_time = pool.sequential or prober.now + expired_s <= deadline
        if undecided() and has_time and hops <= _MAX_HOPS:
            _keep_reading(prober, entries, hops, expired_s)


def conclude(record: Lifetime, target: CanaryTarget) -> bool:
    ttl, rules = target.options.ttl, target.rules
    bracket(record, ttl)
    record.ttl, record.renews = ttl, _renews(record.samples, ttl)
    if record.expired_s is None and (record.alive_s or -1) < waits_for(target)[-1] - 0.01:
        return False
    record.checks = check_lifetime(record, rules, ttl)
    if (renews := record.renews) is not None:
        agrees, facts = renews == rules.renews, {"renews": renews}
        record.checks.append(
            check("renews", rules.basis("renews"), rules.renews, renews, agrees, facts)
        )
    return True


def _hops(alive_s: float, expired_s: float) -> int:
    """How many evenly spaced reads reach `expired_s` with every gap shorter than `alive_s`."""
    return math.ceil(expired_s / (0.85 * alive_s))


def _keep_reading(prober: Prober, entries: int, hops: int, expired_s: float) -> None:
    alive = [prober.write(_RENEWAL, ttl=prober.target.options.ttl) for _ in range(entries)]
    for hop in range(1, hops + 1):
        reads = [prober.read(_RENEWAL, w, w.received + expired_s * hop / hops) for w in alive]
        hits = [trial for trial in map(prober.trial_of, reads) if trial and trial.hit]
        alive = [trial.first for trial in hits]


def _renews(samples: list[Sample], ttl: str | None) -> bool | None:
    """Whether a read restarts the lifetime, or None if the samples do not tell.

    A miss writes the entry anew, so only an unbroken run of hits counts.
    """
    boundary, expired_s = boundary_of(samples, ttl), expiry_of(samples, ttl)
    if not boundary.last_hit or expired_s is None:
        return None
    runs: dict[str, list[Trial]] = {}
    for trial in trials(samples, WAIT, _RENEWAL):
        runs.setdefault(trial.first.prefix, []).append(trial)
    lost = 0
    for *before, last in runs.values():
        if before and all(trial.hit for trial in before):
            if last.hit and last.sample.sent - last.first.received >= expired_s - 1e-3:
                return True
            if not last.hit and last.idle_s <= boundary.last_hit:
                lost += 1
    # Every read after the first is one more occasion for a random miss.
    needed = boundary.history.needed * (_hops(boundary.last_hit, expired_s) - 1)
    return False if lost >= needed else None
