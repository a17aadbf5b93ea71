"""Text that two requests share by chance, as when two searches find some of the same passages.

No client could have put it first without knowing the later request, so it gets no advice. It is no
chance if the other requests with that system prompt show a rule that a client could follow.
"""

from functools import lru_cache

from cacheproof.conformance.judge import text
from cacheproof.conformance.judge.account import Overlap
from cacheproof.conformance.judge.explain.misses import NEARLY_ALL
from cacheproof.conformance.judge.loss import WORTH_CACHING
from cacheproof.conformance.judge.sent import Sent
from cacheproof.conformance.judge.window import Window
from cacheproof.wire.prompt.model import Section
from cacheproof.wire.sequences import shared_end, shared_length

_MOST, _SOME = 0.75, 0.25
"""Shares of a request's neighbours: those with a template's text, and those that ask again."""


def is_chance(sent: Sent, overlap: Overlap, readable: int, window: Window) -> bool:
    """Of a request that would read only `readable` of the tokens that it shares."""
    source = overlap.source
    others = [each for each in window.census.neighbours(sent) if each is not source]
    head_tokens = sent.call.sizes().up_to(sent.prompt.start_of(Section.HISTORY))
    if not others or source.head != sent.head or head_tokens - readable >= WORTH_CACHING:
        return False
    shared = text.shared_text(_messages(source), _messages(sent))
    enough = NEARLY_ALL * min(WORTH_CACHING * sent.call.rules.text_chars, text.size(shared))
    return not (
        _has_fixed_place(sent, source, enough, window)
        or _is_template(shared, others, enough)
        or _asks_again(sent, others, window)
    )


def _has_fixed_place(sent: Sent, source: Sent, enough: float, window: Window) -> bool:
    """The messages of three requests begin or end with it, whatever other jobs do."""
    earlier = window.source_of(source)
    thirds = {earlier, *map(window.census.repeater_of, (sent, source))} - {sent}
    for third in filter(None, thirds):
        own, texts = _messages(sent), (_messages(source), _messages(third))
        start = min(shared_length(own, each) for each in texts)
        end = min(shared_end(own, each, len(own)) for each in texts)
        if max(text.size(own[:start]), text.size(own[len(own) - end :])) >= enough:
            return True
    return False


def _is_template(shared: str, others: list[Sent], enough: float) -> bool:
    sizes = [text.size(text.shared_text(_messages(other), shared)) for other in others]
    return sum(size >= enough for size in sizes) >= _MOST * len(others)


def _asks_again(sent: Sent, others: list[Sent], window: Window) -> bool:
    """It and some others are mostly one passage of an earlier request: a document, or a window."""

    def repeats(each: Sent) -> bool:
        source = window.source_of(each)
        return source is not None and _is_mostly_one_passage_of(source, each)

    return repeats(sent) and sum(map(repeats, others)) >= _SOME * len(others)


@lru_cache(maxsize=64)  # Each request is the neighbour of several.
def _is_mostly_one_passage_of(source: Sent, sent: Sent) -> bool:
    own = _messages(sent)
    return 2 * max(run.length for run in text.shared_runs(_messages(source), own)) >= len(own)


def _messages(sent: Sent) -> str:
    return text.joined(sent.prompt.history)
