"""One audited call in dollars: what it cost, what each cause lost, and what would be saved."""

from msgspec import Struct
from msgspec.structs import asdict

from cacheproof.bill.forecast import Gain, at_risk
from cacheproof.conformance.judge.audit import AuditedCall
from cacheproof.conformance.judge.loss import Loss
from cacheproof.conformance.judge.pricing import Pricing
from cacheproof.wire.usage import Usage


class Charge(Struct, frozen=True, kw_only=True):
    entry: AuditedCall
    place: str
    group: str
    usd: float | None
    """None where the price is unknown."""
    lost: list[tuple[Loss, float | None]]
    """Each loss of this call, with its dollars."""
    repaired: list[tuple[Loss, Gain]]
    """The causes whose repairs change this call, each with an equal share of the joint saving."""
    at_one_hour: Gain | None
    """What a one-hour lifetime would save on this call. None if it changes nothing."""


def charge_of(entry: AuditedCall, place: str, group: str, pricing: Pricing) -> Charge:
    call = entry.sent.call
    return Charge(
        entry=entry,
        place=place,
        group=group,
        usd=pricing.input(call),
        lost=[(loss, pricing.beyond_a_read(loss.tokens or 0, call)) for loss in entry.losses],
        repaired=_repaired(entry, pricing),
        at_one_hour=_at_one_hour(entry, pricing),
    )


def _repaired(entry: AuditedCall, pricing: Pricing) -> list[tuple[Loss, Gain]]:
    if (proof := entry.proof) is None:
        return []
    savings, provider = pricing.savings(entry), proof.request.rules.provider
    risk = at_risk(pricing, proof.request, proof.before, proof.after).times(1 / len(savings))
    losses = {loss.cause_id: loss for loss in proof.causes}
    return [(losses[key], Gain(provider, saving, risk)) for key, saving in savings.items()]


def _at_one_hour(entry: AuditedCall, pricing: Pricing) -> Gain | None:
    call = entry.sent.call
    before, after = call.predicted, entry.at_one_hour
    # Where the breakpoints did not reach the provider, neither would their lifetime.
    if after is None or after == before or not call.usage.read + call.usage.write:
        return None
    saving = pricing.saving(call, before, call, after)
    return Gain(call.rules.provider, saving, at_risk(pricing, call, before, after))


def usd_by_class(charge: Charge, pricing: Pricing) -> dict[str, float]:
    """Reads have their own price. The other classes share the rest of the cost by their tokens."""
    tokens = charge.entry.tokens
    if not charge.usd or not tokens.total:
        return {}
    # The price may depend on the size of the whole prompt.
    all_read = pricing.usd(charge.entry.sent.call, Usage(tokens.total, tokens.total)) or 0
    read_usd = all_read * tokens.read / tokens.total
    unread_price = (charge.usd - read_usd) / max(tokens.total - tokens.read, 1)
    usd = {name: size * unread_price for name, size in asdict(tokens).items() if size}
    return usd | {"read": read_usd}
