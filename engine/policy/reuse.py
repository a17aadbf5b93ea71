"""Which prefixes of a request are likely to be sent again, going by the client's earlier requests.

A cache write costs more than plain input, so a breakpoint pays only on such a prefix.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from cacheproof.engine.lru import Recent

_LIFETIME_S = 300
"""The lifetime of a breakpoint with no `ttl`. A prefix that comes back later has expired."""
_REMEMBERED_PREFIXES = 50_000
_REMEMBERED_TAIL = 3
"""In messages. A client that rewrites its last message still repeats those just before it."""


class MarkableParts(Struct, frozen=True, kw_only=True):
    """A request, as the parts that a breakpoint can follow."""

    agent: Any
    """The model and the tools, which come before the parts."""
    parts: Sequence[Any]
    """The system prompt, then each message."""
    system_end: int
    request_ends: Sequence[int]
    """Where the previous request ended and this one ends. Empty for one question with no tools."""
    marked: bool
    """The client has set a breakpoint of its own."""


class Reuse:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._sent_at: Recent[bytes, float] = Recent(_REMEMBERED_PREFIXES)
        self._ended_at: Recent[bytes, float] = Recent(_REMEMBERED_PREFIXES)
        self._appends: Recent[bytes, bool] = Recent()
        """By agent: whether its last request began with the whole of an earlier one."""
        self._marking: Recent[str | None, None] = Recent()
        """The sessions whose client sets breakpoints, and so may leave one out on purpose."""

    def worth_marking(
        self, request: MarkableParts, session: str | None, compaction: bool
    ) -> set[int]:
        """The parts after which a breakpoint is likely to pay. The request is then remembered."""
        now, last = self._clock(), len(request.parts) - 1
        agent, *prefixes = _running_hashes([request.agent, *request.parts])
        repeated = _recent(prefixes, self._sent_at, now)
        appends = bool(_recent(prefixes, self._ended_at, now))
        if request.marked:
            self._marking[session] = None

        # A new agent is assumed to append, unless its client sets breakpoints itself.
        expected = self._appends.get(agent, session not in self._marking)
        if compaction and self._sent_at:
            expected = False
        places = set(repeated[-1:])
        if appends or expected:
            places |= {request.system_end, *request.request_ends}
        if compaction:
            places.discard(last)  # The summary replaces this history, so nothing will continue it.
        else:
            self._appends[agent] = appends

        for prefix in (prefixes[request.system_end], *prefixes[-_REMEMBERED_TAIL:]):
            self._sent_at[prefix] = now
        self._ended_at[prefixes[last]] = now
        return places


def _running_hashes(parts: Sequence[Any]) -> Iterator[bytes]:
    running = hashlib.sha256()
    for part in parts:
        running.update(msgspec.json.encode(part))
        yield running.digest()


def _recent(prefixes: Sequence[bytes], times: Recent[bytes, float], now: float) -> list[int]:
    """The positions of the prefixes that a cache could still hold."""
    known = ((at, times[prefix]) for at, prefix in enumerate(prefixes) if prefix in times)
    return [at for at, time in known if now - time <= _LIFETIME_S]
