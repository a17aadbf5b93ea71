"""Exchanges with their bodies decoded, in a form that is cheap to send to another process.

A history goes as the length of what it shares with an earlier one, and its tail. One pickler
serves many parcels, so each block is sent once, and prompts share it as they did before.
"""

import io
import pickle
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.conformance.traces.order import size_of
from cacheproof.wire.errors import MalformedRequest
from cacheproof.wire.exchange import Exchange
from cacheproof.wire.limits import MB
from cacheproof.wire.prompt.decode import Decoder
from cacheproof.wire.prompt.model import Block, Prompt
from cacheproof.wire.routes import route_of
from cacheproof.wire.sequences import shared_with_own

_PARCEL_BYTES = MB // 16
_SHARED_BYTES = 48 * MB
"""A pickler keeps all that it has sent, so a new one takes over after about this much."""
_PROMPT_BYTES = 1500
_BLOCK_BYTES = 8
"""About what a prompt takes apart from its text, and what it takes to list a block."""

_Histories = dict[int, list[Block]]
"""The latest history that opened with each block, by the block's hash."""


class Parcel(Struct):
    exchanges: list[Exchange]
    tails: bytes
    """A pickled list with the `_Tail` of each exchange, or None for one that keeps its body."""
    is_afresh: bool
    """Whether it refers to nothing in earlier parcels."""


class _Tail(Struct):
    prompt: Prompt
    """Its history lacks the first `kept` blocks of the latest one with this `opening`."""
    opening: int
    kept: int


class Packer:
    def __init__(self) -> None:
        self._decoder, self._stream = Decoder(), io.BytesIO()
        self._exchanges: list[Exchange] = []
        self._tails: list[_Tail | None] = []
        self._parcel_bytes = 0
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._decoder.forget_idle_text()
        self._pickler = pickle.Pickler(self._stream, pickle.HIGHEST_PROTOCOL)
        self._histories: _Histories = {}
        self._is_afresh, self._prompt_bytes = True, 0

    def add(self, exchange: Exchange) -> None:
        bytes_before = self._shared_bytes()
        self._exchanges.append(exchange)
        prompt = self._decoded(exchange)
        if prompt is None:
            self._tails.append(None)
            self._parcel_bytes += size_of(exchange)
            return
        exchange.body, tail = {}, self._tail_of(prompt)
        self._tails.append(tail)
        self._prompt_bytes += _PROMPT_BYTES + _BLOCK_BYTES * len(tail.prompt.history)
        self._parcel_bytes += self._shared_bytes() - bytes_before

    def is_full(self) -> bool:
        return self._parcel_bytes > _PARCEL_BYTES

    def parcel(self) -> Parcel:
        """All that has been added since the last one."""
        self._stream.seek(0)
        self._stream.truncate()
        self._pickler.dump(self._tails)
        parcel = Parcel(self._exchanges, self._stream.getvalue(), self._is_afresh)
        self._exchanges, self._tails, self._parcel_bytes, self._is_afresh = [], [], 0, False
        if self._shared_bytes() > _SHARED_BYTES:
            self._start_afresh()
        return parcel

    def _shared_bytes(self) -> int:
        return self._decoder.new_bytes + self._prompt_bytes

    def _decoded(self, exchange: Exchange) -> Prompt | None:
        if "body" in exchange.unrecorded:
            return None
        route = route_of(exchange.method, exchange.url)
        if route and route.action == "generate":
            with suppress(MalformedRequest):  # The judge will find the fault too, and report it.
                return self._decoder.decode(route, exchange.body)
        return None

    def _tail_of(self, prompt: Prompt) -> _Tail:
        history = prompt.history
        opening = history[0].cache_hash if history else 0
        kept = shared_with_own(self._histories.get(opening, []), history)
        self._histories[opening] = history
        return _Tail(replace(prompt, history=history[kept:]), opening, kept)


class Unpacker:
    """Takes the parcels of one packer, in order."""

    def __init__(self) -> None:
        self._stream = io.BytesIO()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._unpickler = pickle.Unpickler(self._stream)
        self._histories: _Histories = {}

    def exchanges(self, parcel: Parcel) -> Iterator[Exchange]:
        if parcel.is_afresh:
            self._start_afresh()
        self._stream.seek(0)
        self._stream.write(parcel.tails)
        self._stream.seek(0)
        for exchange, tail in zip(parcel.exchanges, self._unpickler.load(), strict=True):
            exchange.prompt = tail and self._whole(tail)
            yield exchange

    def _whole(self, tail: _Tail) -> Prompt:
        history = self._histories.get(tail.opening, [])[: tail.kept]
        history += tail.prompt.history
        self._histories[tail.opening] = history
        return replace(tail.prompt, history=history)
