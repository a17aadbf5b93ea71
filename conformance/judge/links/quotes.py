"""Whether a request quotes a message, however it has escaped or shortened it."""

from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import Any

from cacheproof.conformance.judge import text
from cacheproof.conformance.judge.sent import Sent
from cacheproof.wire.prompt.model import Block

FEWEST_QUOTED = 2
"""Messages that a call about a thread quotes. A title call or a safety check quotes only one."""
_SHORTEST_QUOTE, _LONGEST_QUOTE = 10, 80
"""Characters of a message's start. Fewer occur by chance, and a transcript may cut off more."""

Quotes = dict[int, bytes]
"""By the content hash of a block, the letters that a quote of it would hold."""


def quotes_of(blocks: Iterable[Block]) -> Quotes:
    return {block.content_hash: quote for block in blocks if (quote := _quote_of(block.value))}


def quoted_in(sent: Sent, quotes: Quotes) -> set[int]:
    holds = _search_in(sent)
    return {block for block, quote in quotes.items() if holds(quote)}


def is_quoted(value: Any, blocks: list[Block]) -> bool:
    quote = _quote_of(value)
    return quote is not None and quote in text.letters(text.joined(blocks))


@lru_cache(maxsize=64)
def _search_in(sent: Sent) -> Callable[[bytes], bool]:
    """Whether it holds a quote. Each new conversation looks for the same few in the same calls."""
    words = text.letters(text.joined(sent.prompt.system + sent.prompt.history))
    return cache(lambda quote: quote in words)


def _quote_of(value: Any) -> bytes | None:
    start = text.letters(text.start_of(value)[:_LONGEST_QUOTE])
    return start if len(start) >= _SHORTEST_QUOTE else None
