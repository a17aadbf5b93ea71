"""What calls cost, and the limit that no run passes."""

import math
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.canaries.records import Plan, Sample, Spend
from cacheproof.canaries.target import CanaryTarget

_MARGIN = 1.2
"""On a prompt's size, which is an estimate until the host has counted it."""
_SETUP_CALLS, _SETUP_SPARES = 10, 21
"""Every canary starts with `Prober.prepare`."""
_TOKENS_PER_USD = 1_000_000
"""The default token cap, for each dollar of a budget that cannot be held in dollars."""


class Budget(Struct, frozen=True):
    max_usd: float
    max_tokens: int | None
    tokens_as_usd: bool = False
    """Tokens count against the dollars at a flat rate, where that is more than their price."""

    def shortfall(self, total: Spend) -> str | None:
        """The options that `total` would need, if it does not fit."""
        needs = []
        usd = max(total.usd, total.tokens / _TOKENS_PER_USD if self.tokens_as_usd else 0)
        if usd > self.max_usd:
            other = f" or --max-tokens {total.tokens}" if total.usd <= self.max_usd else ""
            needs.append(f"--max-usd {math.ceil(usd * 100) / 100:.2f}{other}")
        if self.max_tokens is not None and total.tokens > self.max_tokens:
            needs.append(f"--max-tokens {total.tokens}")
        return " and ".join(needs) or None


def budget_for(target: CanaryTarget, max_usd: float, max_tokens: int | None) -> Budget:
    """Another host need not charge the list price, so its tokens are capped too."""
    unsure = target.price is None or target.options.base_url is not None
    return Budget(max_usd, max_tokens, tokens_as_usd=unsure and max_tokens is None)


def plan_for(
    target: CanaryTarget, calls: int, spares: int, waiting_s: float = 0, ttl: str | None = None
) -> Plan:
    """Spares are for a host that is slow to show its cache, or that misses often."""

    def cost(calls: int, size: float) -> Spend:
        output = calls * target.endpoint.max_output
        return replace(_cost(target, ttl, int(calls * size), 0, output), calls=calls)

    calls, spares = calls + _SETUP_CALLS, spares + _SETUP_SPARES
    # An unknown host may have a higher minimum, so its prompts get room to grow.
    room = _MARGIN * (2 if target.options.base_url else 1)
    worst = cost(calls + spares, target.prefix_tokens * room)
    return Plan(
        calls=worst.calls,
        tokens=worst.tokens,
        usd=worst.usd if target.price else None,
        needs=cost(calls, target.prefix_tokens),
        seconds=waiting_s + calls,
    )


def worst_cost(
    target: CanaryTarget, tokens: int, ttl: str | None, earlier: Sequence[Sample]
) -> Spend:
    """Some hosts ignore the output cap, or reason beyond it."""
    output = max([target.endpoint.max_output, *(sample.output for sample in earlier)])
    return _cost(target, ttl, tokens, 0, output)


def cost_of(target: CanaryTarget, sample: Sample) -> Spend:
    read = min(sample.read, sample.total)
    return _cost(target, sample.ttl, sample.total - read, read, sample.output)


def _cost(target: CanaryTarget, ttl: str | None, unread: int, read: int, output: int) -> Spend:
    """All that is not read is priced as written, since not every host counts its writes."""
    usd = 0.0
    if price := target.price:
        rules = target.rules
        multiple = max(1, rules.write_price, rules.long_write_price if ttl else 1)
        usd = unread * max(price.write, price.input * multiple)
        usd += read * price.read + output * price.output
    return Spend(1, unread + read + output, usd)
