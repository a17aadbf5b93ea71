"""Whether `ttl: "1h"` is accepted, counted and honoured, and what it does to a warm prefix."""

from typing import Literal

from cacheproof.canaries.budget import plan_for
from cacheproof.canaries.drift import check, check_lifetime
from cacheproof.canaries.experiments.expiry_search import (
    FIRST_CONTROLS,
    EntryPool,
    boundary_of,
    bracket,
    expiry_of,
)
from cacheproof.canaries.prober import CONTROL, Prober
from cacheproof.canaries.records import HourTtl, Plan, Sample
from cacheproof.canaries.statistics import MissHistory, trials
from cacheproof.canaries.target import CanaryTarget

RECORD = HourTtl
HOUR = "1h"
_WAITS_S = (6 * 60, 55 * 60, 70 * 60)
_COUNTING_FORMATS = ("anthropic-messages", "bedrock-converse")
_ASK, _RESEND = "ask", "resend"


def waits_for(target: CanaryTarget) -> tuple[float, ...]:
    """The idle times to test. The first is longer than the default lifetime."""
    return (target.options.waits or _WAITS_S)[: 1 if target.options.quick else None]


def why_unsupported(target: CanaryTarget) -> str | None:
    if HOUR not in target.rules.ttls:
        return f"the rules for {target.model} at {target.rules.provider} have no ttl of 1h"
    return None


def plan(target: CanaryTarget) -> Plan:
    waits = waits_for(target)
    sequential_s = sum(waits) + 6 * (waits[0] + waits[-1])
    waiting_s = sequential_s if target.options.sequential else waits[-1]
    return plan_for(target, 65 + 5 * len(waits), 45 + len(waits), waiting_s, HOUR)


def probe(prober: Prober) -> None:
    prober.prepare()
    asked = prober.write(_ASK, ttl=HOUR, may_be_refused=True)
    while asked.disturbed and not asked.refusal:
        asked = prober.write(_ASK, ttl=HOUR)
    if asked.refusal:
        return
    prober.controls(FIRST_CONTROLS)
    for _ in range(12):
        if _warm_resend(prober.samples) is None:
            written = prober.write(_RESEND)
            prober.read(_RESEND, written, written.received + prober.pause_s, ttl=HOUR)

    first, *later = waits = waits_for(prober.target)
    hour, plain = EntryPool(prober, HOUR, waits), EntryPool(prober, None, [first])
    if not hour.sequential:
        hour.top_up(first)
        plain.top_up(first)
    alive = hour.survives(first)
    plain.survives(first)
    for wait in later:
        alive = alive and hour.survives(wait)


def conclude(record: HourTtl, target: CanaryTarget) -> bool:
    samples, rules, waits = record.samples, target.rules, waits_for(target)
    asked = next((each for each in reversed(samples) if each.label == _ASK), None)
    if asked is None:
        return False
    record.ttl, record.accepted = HOUR, not asked.refusal
    without = {"ttls": {name: seconds for name, seconds in rules.ttls.items() if name != HOUR}}

    def expect(what: str, found: bool, **facts: object) -> None:
        basis = rules.basis("ttls")
        record.checks.append(check(what, basis, True, found, found, {} if found else facts))

    expect("1h is accepted", record.accepted, **without, refuses_other_ttls=True)
    if asked.refusal:
        record.reason = f"the host refused the ttl ({asked.refusal})"
        return True
    if target.endpoint.format in _COUNTING_FORMATS and not asked.disturbed:
        record.counted = asked.write_long > 0
        expect("1h is counted", record.counted)
    record.warm_resend = _warm_resend(samples)
    bracket(record, HOUR)

    if expiry_of(samples, None) is not None:
        record.control_expired = True
    elif (boundary_of(samples, None).last_hit or 0) >= waits[0] - 0.01:
        record.control_expired = False
    alive_s = record.alive_s or 0
    if record.control_expired and alive_s >= waits[0] - 0.01:
        record.dropped = False
    elif record.control_expired and record.expired_s and record.expired_s < rules.ttls[HOUR]:
        record.dropped = True
    if record.dropped is not None:
        expect("1h outlives the default", not record.dropped, **without, refuses_other_ttls=False)
    if not record.dropped:
        record.checks += check_lifetime(record, rules, HOUR)
    finished = record.expired_s is not None or alive_s >= waits[-1] - 0.01
    return finished and record.control_expired is not None


def _warm_resend(samples: list[Sample]) -> Literal["read", "rewritten"] | None:
    resent = trials(samples, _RESEND)
    if any(trial.hit for trial in resent):
        return "read"
    history = MissHistory.of([trial.hit for trial in trials(samples, CONTROL)])
    return "rewritten" if len(resent) >= history.needed else None
