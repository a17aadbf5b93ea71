"""Savings that allow for chance: a provider misses some reads that its rules promise."""

from collections import Counter
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.conformance.judge.audit import AuditedCall
from cacheproof.conformance.judge.pricing import Pricing, Saving
from cacheproof.fakes.cache.call import ModelRequest
from cacheproof.wire.usage import Usage

MissRates = Mapping[str, float]
"""By provider, the share of readable tokens that it misses by chance."""

_CONTENT = {"body", "system", "tools", "text"}
"""If a log lacks any of these parts, a miss may be an unlogged change rather than chance."""


class Misses:
    """Counts the tokens that each provider should have read, and those missed by chance."""

    def __init__(self) -> None:
        self._readable: Counter[str] = Counter()
        self._missed: Counter[str] = Counter()

    def add(self, entry: AuditedCall) -> None:
        call, tokens = entry.sent.call, entry.tokens
        explained = any(x.repair == "resend" or x.code == "affinity-changed" for x in entry.losses)
        if call.counted and not explained and not call.unrecorded & _CONTENT:
            self._readable[call.rules.provider] += tokens.read + tokens.unexplained
            self._missed[call.rules.provider] += tokens.unexplained

    def rates(self) -> dict[str, float]:
        return {name: self._missed[name] / tokens for name, tokens in (+self._readable).items()}


class Gain(Struct, frozen=True):
    """What a change saves on one call."""

    provider: str
    saving: Saving
    at_risk: Saving
    """The part that rests on additional reads, and is lost if the provider misses them."""


def at_risk(pricing: Pricing, request: ModelRequest, before: Usage, after: Usage) -> Saving:
    """What the reads that `after` has beyond `before` save over writing those tokens."""
    more = max(after.read - before.read, 0)
    long = after.write_long + more if after.write_long else 0
    missed = replace(after, read=after.read - more, write=after.write + more, write_long=long)
    return pricing.saving(request, missed, request, after)


class Forecast:
    """A sum of gains. The miss rates that reduce it are known only when the log has ended."""

    def __init__(self) -> None:
        self._saving = Saving()
        self._at_risk: dict[str, Saving] = {}

    def add(self, gain: Gain) -> None:
        self._saving += gain.saving
        self._at_risk[gain.provider] = self._at_risk.get(gain.provider, Saving()) + gain.at_risk

    def expected(self, rates: MissRates) -> Saving:
        missed = (saving.times(-rates.get(name, 0)) for name, saving in self._at_risk.items())
        return sum(missed, self._saving)
