"""Puts exchanges in time order. One without a time stays behind the one before it."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import itemgetter

from msgspec import Struct

from cacheproof.wire.exchange import Exchange


class OutOfOrder(Exception):
    pass


class Timing(Struct, frozen=True):
    """How far from sorted a file is."""

    start: float
    lateness: float
    """The most by which an exchange is older than one that stands before it."""
    is_newest_first: bool


def ascending(exchanges: Iterable[Exchange]) -> Iterator[Exchange]:
    """The exchanges as they come, and OutOfOrder at the first that goes back in time."""
    latest = 0.0
    for ts, exchange in _timed(exchanges):
        if ts < latest:
            raise OutOfOrder
        latest = ts
        yield exchange


def timing_of(exchanges: Iterable[Exchange]) -> Timing:
    times = (ts for ts, _ in _timed(exchanges))
    first = last = earliest = latest = next(times, 0.0)
    lateness = 0.0
    for last in times:
        earliest, latest = min(earliest, last), max(latest, last)
        lateness = max(lateness, latest - last)
    return Timing(earliest, lateness, is_newest_first=first == latest and last == earliest < latest)


def sort(exchanges: Iterable[Exchange], timing: Timing) -> Iterator[Exchange]:
    """The exchanges in time order. Each is held only while an older one may follow."""
    # Reverse first, so that exchanges with the same time also end up oldest first.
    if timing.is_newest_first:
        backwards = list(_timed(exchanges))[::-1]
        yield from _without_times(sorted(backwards, key=itemgetter(0)))
        return
    waiting: list[tuple[float, int, Exchange]] = []
    for position, (ts, exchange) in enumerate(_timed(exchanges)):
        heapq.heappush(waiting, (ts, position, exchange))
        while waiting and ts - waiting[0][0] >= timing.lateness:
            yield heapq.heappop(waiting)[2]
    yield from (exchange for _, _, exchange in sorted(waiting))


def merged(streams: Iterable[tuple[float, Iterable[Exchange]]]) -> Iterator[Exchange]:
    """One stream from sorted ones, each given with its start and left unread until then."""
    announced = [chain([(start, None)], _timed(stream)) for start, stream in streams]
    return _without_times(heapq.merge(*announced, key=itemgetter(0)))


def _timed(exchanges: Iterable[Exchange]) -> Iterator[tuple[float, Exchange]]:
    ts = 0.0
    for exchange in exchanges:
        ts = exchange.ts or ts
        yield ts, exchange


def _without_times(timed: Iterable[tuple[float, Exchange | None]]) -> Iterator[Exchange]:
    return (exchange for _, exchange in timed if exchange)
