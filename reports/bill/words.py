"""What a bill says, in the words that every format uses."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from cacheproof.bill.ledger import FIELDS
from cacheproof.bill.record import Bill, Cause, Group
from cacheproof.reports.layout.figures import count, dollars, first_names

CAUSES = "Causes, dearest first"
NO_CAUSES = "No cause of loss was found."
HOUR = "Would a lifetime of one hour pay?"

_NO_BODIES = "the log has no request bodies to replay"
_NO_SAVING = "no fix saves anything in a replay"
_NO_FIGURE = {"same": "no change", "not-offered": "not offered", "unknown": "unknown"}
_NO_HOUR = {
    "same": "asking for it would cost the same",
    "not-offered": "these models have no such lifetime to ask for",
    "unknown": _NO_BODIES,
}


class KeyFigure(NamedTuple):
    label: str
    figure: str
    aside: str


def scope(bill: Bill) -> str:
    """Such as `3,028 requests, 2026-12-31 00:00 to 12:10 UTC`."""
    requests = count(bill.total.requests, "request")
    if bill.start is None or bill.end is None:
        return requests
    start, end = (
        f"{datetime.fromtimestamp(ts, UTC):%Y-%m-%d %H:%M}" for ts in (bill.start, bill.end)
    )
    until = "" if start == end else f" to {end.removeprefix(start[:11])}"
    return f"{requests}, {start}{until} UTC"


def answers(bill: Bill) -> list[KeyFigure]:
    """The few figures that a reader came for."""
    total = bill.total
    cost, avoidable = _dollars_of(total, "at least {}")
    return [
        KeyFigure("Prompts cost", cost, _basis_of_cost(bill)),
        KeyFigure("Avoidable", avoidable, _basis_of_savings(total)),
        KeyFigure("Cached", share(total.cached_share), f"of the prompt tokens{_could_be(total)}"),
        _hour_answer(bill),
    ]


def _basis_of_cost(bill: Bill) -> str:
    requests, estimated = bill.total.requests, bill.estimated_requests
    if unpriced := bill.total.unpriced_requests:
        return f"no price is known for {unpriced:,} of {count(requests, 'request')}"
    if estimated == requests:
        return "predicted, since the log has no cache usage"
    if estimated:
        return f"by the usage in the log, and predicted for {count(estimated, 'request')}"
    return "by the usage in the log"


def _basis_of_savings(total: Group) -> str:
    spent, saved = total.priced.input_usd, total.priced.avoidable_usd
    if total.repaired_share is None and total.tokens.total:
        return _NO_BODIES
    if not any(cause.tokens_saved is not None for cause in total.causes):
        lost = sum(cause.usd_lost or 0 for cause in total.causes)
        return f"no fix is proven, but {dollars(lost)} was lost" if lost else _NO_SAVING
    part = f"{share(saved / spent)} of that, " if spent and saved else ""
    return f"{part}predicted by replaying the fixes"


def _could_be(total: Group) -> str:
    if total.repaired_share is None:
        return ""
    if total.repaired_share == total.cached_share:
        return "; no proven fix adds more"
    return f", and {share(total.repaired_share)} could be"


def _hour_answer(bill: Bill) -> KeyFigure:
    label, total = "1-hour lifetime", bill.total
    paying = [group for group in bill.groups if group.ttl_1h == "pays"]
    if not paying and total.ttl_1h != "costs":
        return KeyFigure(label, hour(total), _NO_HOUR.get(total.ttl_1h, ""))
    if not paying:
        usd = total.priced.ttl_1h_usd
        return KeyFigure(label, "does not pay", f"it would cost {dollars(usd)} more" if usd else "")
    usd = -sum(group.priced.ttl_1h_usd or 0 for group in paying)
    whose = "predicted by a replay"
    if len(paying) < len(bill.groups):
        names = first_names(group.name for group in paying)
        whose = f"for {names}; if all ask for it: {hour(total)}"
    return KeyFigure(label, f"saves {dollars(usd)}" if usd else "pays", whose)


def _dollars_of(group: Group, partial: str) -> list[str]:
    """What it costs and what is avoidable. `partial` words a sum that lacks some prices."""

    def worded(usd: float | None) -> str:
        if usd is None or (group.unpriced_requests and not usd):
            return "unknown"
        return partial.format(dollars(usd)) if group.unpriced_requests else dollars(usd)

    return [worded(group.priced.input_usd), worded(group.priced.avoidable_usd)]


def hour(group: Group) -> str:
    """What a lifetime of one hour would do to the group's cost, such as `$0.41 more`."""
    usd = group.priced.ttl_1h_usd
    if group.ttl_1h == "pays":
        return f"saves {dollars(-usd)}" if usd and usd < 0 else "pays"
    if group.ttl_1h == "costs":
        return f"{dollars(usd)} more" if usd and usd > 0 else "costs more"
    return _NO_FIGURE[group.ttl_1h]


def share(part: float | None) -> str:
    # 99.6% shows as 99%, so that 100% means all.
    return "-" if part is None else f"{part if part >= 1 else min(part, 0.99):.0%}"


def heading(bill: Bill) -> list[str]:
    """The column names of the table of groups."""
    return [bill.by, "requests", "cost", "avoidable", "cached", "could be", "with 1 hour"]


def row(group: Group) -> list[str]:
    shares = share(group.cached_share), share(group.repaired_share)
    return [group.name, f"{group.requests:,}", *_dollars_of(group, "{}+"), *shares, hour(group)]


def first_groups(bill: Bill, limit: int | None) -> list[Group]:
    """The rows of the table, with the total if it says anything new."""
    return bill.groups[:limit] + ([bill.total] if len(bill.groups) > 1 else [])


def first_causes(bill: Bill, limit: int | None) -> list[Cause]:
    """The dearest causes, by saving or else by loss. Those with a proven fix stand first."""
    dearest = sorted(bill.total.causes, key=lambda cause: -(usd_of(cause) or 0))[:limit]
    return sorted(dearest, key=lambda cause: cause.tokens_saved is None)


def usd_of(cause: Cause) -> float | None:
    """What its fix saves or, where no fix is proven, what it cost."""
    return cause.usd_lost if cause.tokens_saved is None else cause.saves_usd


def amount(cause: Cause) -> str:
    """Such as `saves $14.63`. Without a price it is in tokens."""
    usd, proven = usd_of(cause), cause.tokens_saved is not None
    verb, tokens = ("saves", cause.tokens_saved) if proven else ("lost", cause.tokens_lost)
    if usd is not None:
        return f"{verb} {dollars(usd)}"
    return f"{verb} {count(tokens, 'token')}" if tokens else f"{verb} an unknown sum"


def reach(cause: Cause, bill: Bill) -> str:
    """Such as `in 699 requests (search, sales)`."""
    whose = f" ({first_names(cause.groups)})" if len(bill.groups) > 1 and cause.groups else ""
    return f"in {count(cause.requests, 'request')}{whose}"


def excerpts(cause: Cause) -> dict[str, str]:
    """The `before` and `after` excerpts, or nothing if the cause has neither."""
    if cause.before is None and cause.after is None:
        return {}
    return {"before": cause.before or "", "after": cause.after or ""}


def warnings(bill: Bill) -> Iterator[str]:
    """Where the bill is not the one that was asked for, or not whole."""
    if bill.by not in (*FIELDS, *bill.labels):
        choices = ", ".join([*FIELDS, *bill.labels])
        yield f"No request has the label {bill.by!r}. --by can take: {choices}."
    if models := list(bill.unpriced_models):
        yield (
            f"No price is known for {first_names(models)}, so the dollars leave those requests out."
            f' Add [prices."{models[0]}"] to cacheproof.toml, with the model that it stands for,'
            " or with input, cache_read and cache_write in dollars for a million tokens."
        )
    if bill.problem_count:
        yield f"{count(bill.problem_count, 'place')} could not be read. The rest is counted."


def remarks(bill: Bill) -> Iterator[str]:
    """Sentences on the assumptions and gaps behind the figures."""
    rates = bill.chance_miss_rates.items()
    if missing := [f"{name} {rate:.1%}" for name, rate in rates if round(rate, 3)]:
        yield (
            "Savings are reduced by the share of due reads that the log shows to have been missed"
            f" by chance: {', '.join(missing)}."
        )
    if bodiless := bill.bodiless_requests:
        yield (
            f"The log has usage alone for {count(bodiless, 'request')}. No fix and no other"
            " lifetime can be replayed without the body, which `cacheproof proxy` records."
        )
    yield from bill.remarks
