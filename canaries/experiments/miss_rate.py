"""How often a host reads nothing of a prefix that it has, and whether an affinity key helps."""

from typing import Literal

from cacheproof.canaries.budget import plan_for
from cacheproof.canaries.client import Affinity
from cacheproof.canaries.prober import Prober
from cacheproof.canaries.records import MissRate, ObservedMisses, Plan
from cacheproof.canaries.statistics import trials, wilson
from cacheproof.canaries.target import CanaryTarget

RECORD = MissRate
_READS = 3
_ARMS: dict[str, Affinity] = {"unkeyed": "none", "keyed": "all"}
_FEWEST_CALLS = 5


def why_unsupported(target: CanaryTarget) -> str | None:
    return None


def plan(target: CanaryTarget) -> Plan:
    calls = len(_arms(target)) * target.options.chains * (1 + _READS)
    return plan_for(target, calls, spares=0)


def probe(prober: Prober) -> None:
    prober.prepare()
    arms = _arms(prober.target)
    # Calls with and without the key alternate, so that a bad minute at the host hits both.
    for _ in range(prober.target.options.chains):
        for arm in list(arms):
            written = prober.write(arm, affinity=_ARMS[arm], may_be_refused=arm == "keyed")
            if written.refusal:
                arms.remove(arm)
                continue
            # The first read comes at once, as an agent's would.
            for pause_s in (0, *[prober.pause_s] * (_READS - 1)):
                prober.read(arm, written, written.received + pause_s, affinity=_ARMS[arm])


def conclude(record: MissRate, target: CanaryTarget) -> bool:
    for arm in _ARMS:
        found = trials(record.samples, arm)
        warm = {trial.sample for trial in found if trial.read_any}
        missed: dict[Literal["cold", "warm"], list[bool]] = {"cold": [], "warm": []}
        for trial in found:
            if trial.timely:
                missed["warm" if trial.previous in warm else "cold"].append(not trial.read_any)
        record.rates += [
            ObservedMisses(
                keyed=arm == "keyed",
                after=after,
                misses=sum(each),
                calls=len(each),
                interval=wilson(sum(each), len(each)),
            )
            for after, each in missed.items()
            if each
        ]
    if refusal := next((each.refusal for each in record.samples if each.refusal), None):
        record.reason = f"the host refused the affinity key ({refusal})"
    return sum(rate.calls for rate in record.rates) >= _FEWEST_CALLS


def _arms(target: CanaryTarget) -> list[str]:
    return list(_ARMS) if target.rules.affinity else ["unkeyed"]
