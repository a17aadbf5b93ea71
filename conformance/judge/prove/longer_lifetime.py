"""What the traffic would use if every breakpoint, as sent, asked for a lifetime of one hour."""

import copy

from msgspec.structs import replace

from cacheproof.fakes.cache.call import Call
from cacheproof.fakes.cache.store import Cache
from cacheproof.fakes.cache.tokens import Sizes
from cacheproof.wire.usage import Usage

_HOUR_S = 3600


class HourReplay:
    def __init__(self) -> None:
        self._cache = Cache()
        self._unplayed: list[Call] = []

    def copy(self) -> "HourReplay":
        twin = copy.copy(self)
        twin._cache = self._cache.copy()
        return twin

    def usages(self, batch: list[Call], may_read_more: bool) -> list[Usage]:
        """Unless something has expired, an hour changes only the price of the writes.

        Such a batch is played only if the next one needs its entries.
        """
        if not may_read_more:
            self._unplayed = batch
            return list(map(_with_long_writes, batch))
        for call in self._unplayed:
            self._play(call)
        self._unplayed = []
        return list(map(self._play, batch))

    def _play(self, call: Call) -> Usage:
        if not _can_ask(call):
            return call.predicted
        rules = replace(call.rules, ttls=dict.fromkeys(["", *call.rules.ttls], _HOUR_S))
        sizes = Sizes(call.prompt, rules, call.reported)
        return self._cache.use(replace(call, rules=rules), sizes)[0]


def _with_long_writes(call: Call) -> Usage:
    usage = call.predicted
    return replace(usage, write_long=usage.write) if _can_ask(call) else usage


def _can_ask(call: Call) -> bool:
    return "body" not in call.unrecorded and "1h" in call.rules.ttls and call.predicted.total > 0
