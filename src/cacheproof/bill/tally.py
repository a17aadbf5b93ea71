"""The running sums of one group of requests. Their size does not depend on the requests' number."""

from collections import Counter
from math import fsum

from cacheproof.bill.charges import Charge
from cacheproof.bill.forecast import Forecast, MissRates
from cacheproof.bill.record import Cause, Dollars, Group, HourVerdict
from cacheproof.conformance.judge.findings import Place, finding_of
from cacheproof.conformance.judge.loss import Loss
from cacheproof.conformance.judge.pricing import Saving, plus
from cacheproof.conformance.result import TokenClasses

_BY_HOUR = "Ask for a lifetime of an hour, but only where the replay shows that it pays."
_UNKNOWN = Dollars(input_usd=None, avoidable_usd=None, ttl_1h_usd=None)


class CauseTally:
    def __init__(self, loss: Loss, place: str) -> None:
        self._example, self._place = loss, place
        self._requests, self._most_tokens = 0, -1
        self._usd: float | None = 0
        self._tokens: Counter[str] = Counter()
        """The tokens lost, by group."""
        self.forecast = Forecast()

    def hit(self, loss: Loss, usd: float | None, charge: Charge) -> None:
        tokens = loss.tokens or 0
        self._requests += 1
        self._tokens[charge.group] += tokens
        self._usd = plus(self._usd, usd)
        if tokens > self._most_tokens:
            self._example, self._place, self._most_tokens = loss, charge.place, tokens

    def cause(self, rates: MissRates) -> Cause | None:
        """The bill's entry, or None if nothing was lost or the replay refutes the advice."""
        loss, saving = self._example, self.forecast.expected(rates)
        place = Place(loss, [], self._tokens.total(), self._usd)
        finding = finding_of(place, saving if saving.pays else None)
        costs = finding.tokens_lost and not loss.if_it_saves
        if loss.level == "note" or not (saving.pays or costs):
            return None
        return Cause(
            code=finding.code,
            path=finding.path,
            saves_usd=finding.saves_usd,
            tokens_saved=finding.tokens_saved,
            usd_lost=finding.usd_lost,
            tokens_lost=finding.tokens_lost,
            severity=finding.severity,
            requests=self._requests,
            groups=[name for name, _ in self._tokens.most_common()],
            cause=finding.cause,
            fix=_BY_HOUR if loss.repair == "hour" else finding.fix,
            example=self._place,
            before=finding.before,
            after=finding.after,
        )


class GroupTally:
    def __init__(self, name: str) -> None:
        self._name = name
        self._counts: Counter[str] = Counter()
        self._tokens, self._usd = TokenClasses(), 0.0
        # The bool in these keys says whether the requests have a price.
        self._causes: dict[tuple[str, bool], CauseTally] = {}
        self._hour = {True: Forecast(), False: Forecast()}

    def add(self, charge: Charge) -> None:
        entry, priced = charge.entry, charge.usd is not None
        self._tokens += entry.tokens
        self._usd += charge.usd or 0
        self._counts["requests"] += 1
        if entry.tokens.total:  # A failed request has no tokens, and so no cost to count.
            self._counts["priced" if priced else "unpriced"] += 1
            self._counts["replayed" if entry.sent.has_body else "bodiless"] += 1
            if "1h" in entry.sent.call.rules.ttls:
                self._counts["hour replayed" if entry.sent.has_body else "hour unknown"] += 1
        for loss, usd in charge.lost:
            self._cause(loss, charge).hit(loss, usd, charge)
        for loss, gain in charge.repaired:
            self._cause(loss, charge).forecast.add(gain)
        if charge.at_one_hour:
            self._hour[priced].add(charge.at_one_hour)

    def _cause(self, loss: Loss, charge: Charge) -> CauseTally:
        key = loss.cause_id, charge.usd is not None
        if key not in self._causes:
            self._causes[key] = CauseTally(loss, charge.place)
        return self._causes[key]

    def group(self, rates: MissRates) -> Group:
        counts, tokens = self._counts, self._tokens
        causes = sorted(filter(None, (c.cause(rates) for c in self._causes.values())), key=_rank)
        hour, unpriced_hour = (self._hour[priced].expected(rates) for priced in (True, False))
        verdict = self._hour_verdict(hour + unpriced_hour)
        replayed = counts["replayed"] or not counts["bodiless"]
        saved = fsum(cause.saves_usd or 0 for cause in causes)
        priced = Dollars(
            input_usd=round(self._usd, 6),
            avoidable_usd=round(saved, 6) if replayed else None,
            ttl_1h_usd=None if verdict == "unknown" else round(0.0 - (hour.usd or 0), 6),
        )
        whole = _UNKNOWN if counts["unpriced"] else priced
        could_read = tokens.read + sum(cause.tokens_saved or 0 for cause in causes)
        return Group(
            name=self._name,
            requests=counts["requests"],
            input_usd=whole.input_usd,
            avoidable_usd=whole.avoidable_usd,
            ttl_1h_usd=whole.ttl_1h_usd,
            ttl_1h=verdict,
            cached_share=_share(tokens.read, tokens.total),
            repaired_share=_share(could_read, tokens.total) if replayed else None,
            tokens=tokens,
            unpriced_requests=counts["unpriced"],
            priced=priced if counts["priced"] else whole,
            causes=causes,
        )

    def _hour_verdict(self, saving: Saving) -> HourVerdict:
        if not self._counts["hour replayed"]:
            return "unknown" if self._counts["hour unknown"] else "not-offered"
        if saving.pays:
            return "pays"
        return "costs" if saving.times(-1).pays else "same"


def _share(part: int, whole: int) -> float | None:
    return min(part / whole, 1) if whole else None


def _rank(cause: Cause) -> tuple[float, ...]:
    """A sort key: by what the fix saves, and then by what was lost."""
    amounts = cause.saves_usd, cause.tokens_saved, cause.usd_lost, cause.tokens_lost
    return tuple(-(amount or 0) for amount in amounts)
