"""From the audit's entries to the bill: each is charged to its group and to the total."""

from collections import Counter
from datetime import UTC, datetime

from cacheproof.bill.charges import charge_of, usd_by_class
from cacheproof.bill.forecast import Misses
from cacheproof.bill.record import Bill, Group
from cacheproof.bill.tally import GroupTally
from cacheproof.bill.timeline import SpendTimeline
from cacheproof.conformance.judge.audit import AuditedCall
from cacheproof.conformance.judge.pricing import Pricing
from cacheproof.fakes.cache.call import Call
from cacheproof.wire.cost import is_date

FIELDS = ("model", "account", "day", "conversation")
"""What a bill can be grouped by, besides a label."""
NO_GROUP = "(none)"


class BillLedger:
    def __init__(self, by: str, pricing: Pricing) -> None:
        self._by, self._pricing = by, pricing
        self._total, self._timeline, self._misses = GroupTally("total"), SpendTimeline(), Misses()
        self._groups: dict[str, GroupTally] = {}
        self._labels: set[str] = set()
        self._unpriced: Counter[str] = Counter()
        self._estimated = self._bodiless = 0

    def enter(self, entry: AuditedCall, place: str) -> None:
        call = entry.sent.call
        name = _value_of(self._by, call) or NO_GROUP
        charge = charge_of(entry, place, name, self._pricing)
        if name not in self._groups:
            self._groups[name] = GroupTally(name)
        self._groups[name].add(charge)
        self._total.add(charge)
        self._misses.add(entry)
        self._labels.update(call.labels)
        if call.ts and is_date(call.ts):
            self._timeline.add(call.ts, entry.tokens, usd_by_class(charge, self._pricing))
        if charge.usd is None:
            self._unpriced[call.prompt.model] += 1
        if not entry.sent.has_body:
            self._bodiless += 1
        if entry.tokens.total and not call.counted:
            self._estimated += 1

    def bill(self) -> Bill:
        rates = self._misses.rates()
        groups = [tally.group(rates) for tally in self._groups.values()]
        return Bill(
            total=self._total.group(rates),
            by=self._by,
            groups=sorted(groups, key=(lambda g: g.name) if self._by == "day" else _rank),
            labels=sorted(self._labels),
            start=self._timeline.start,
            end=self._timeline.end,
            period_s=self._timeline.period_s,
            periods=self._timeline.periods(),
            chance_miss_rates=rates,
            unpriced_models=dict(self._unpriced.most_common()),
            estimated_requests=self._estimated,
            bodiless_requests=self._bodiless,
        )


def _value_of(field: str, call: Call) -> str | None:
    match field:
        case "model":
            return call.prompt.model
        case "account":
            return call.account
        case "conversation":
            return call.hints.conversation
        case "day" if call.ts and is_date(call.ts):
            return datetime.fromtimestamp(call.ts, UTC).date().isoformat()
    return call.labels.get(field)


def _rank(group: Group) -> tuple[float, int]:
    return -(group.priced.input_usd or 0), -group.tokens.total
