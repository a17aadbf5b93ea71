"""Text that two requests share by chance, as when two searches find some of the same passages.

No client could have put it first without knowing the later request, so it gets no advice.
"""

from cacheproof.conformance.judge import text
from cacheproof.conformance.judge.account import Overlap
from cacheproof.conformance.judge.explain.misses import NEARLY_ALL
from cacheproof.conformance.judge.loss import WORTH_CACHING
from cacheproof.conformance.judge.sent import Sent
from cacheproof.conformance.judge.window import Window
from cacheproof.wire.prompt.model import Section


def is_chance(sent: Sent, overlap: Overlap, readable: int, window: Window) -> bool:
    """What it did not read is in its messages, and the other requests show no pattern to that.

    They do if a third has that text too, or if they too ask twice about one document.
    """
    source = overlap.source
    others = [each for each in window.census.neighbours(sent) if each is not source]
    if not others or source.head != sent.head or _head_tokens(sent) - readable >= WORTH_CACHING:
        return False
    if _repeats_nearly_all(sent, window) and any(_repeats_nearly_all(o, window) for o in others):
        return False
    earlier = window.accounts[source].overlap if source in window.accounts else None
    thirds = earlier.source if earlier else None, *map(window.census.repeater_of, (sent, source))
    return not any(_shares_too(x, source, sent) for x in thirds if x and x is not sent)


def _shares_too(third: Sent, source: Sent, sent: Sent) -> bool:
    """It has nearly all that they share, or half of one passage, as when a window slides."""
    was, now = _messages(source), _messages(sent)
    shared, (_, *passages, _) = text.shared_text(was, now), text.shared_runs(was, now)
    enough = NEARLY_ALL if len(passages) > 1 else 0.5
    return len(text.shared_text(_messages(third), shared)) >= enough * len(shared)


def _repeats_nearly_all(sent: Sent, window: Window) -> bool:
    overlap, head = window.accounts[sent].overlap, _head_tokens(sent)
    repeated = overlap.tokens - head if overlap else 0
    return repeated >= max(NEARLY_ALL * (sent.call.predicted.total - head), WORTH_CACHING)


def _messages(sent: Sent) -> str:
    return text.joined(sent.prompt.history)


def _head_tokens(sent: Sent) -> int:
    return sent.call.sizes().up_to(sent.prompt.start_of(Section.HISTORY))
