"""Judgements of text that no provider defines: what is alike, what is a clock, what is a summary.

They decide which requests belong together and how a finding is worded. Whether a prefix is intact
is never left to them.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import Any

from cacheproof.wire.codecs.json import text_of
from cacheproof.wire.prompt.diff import shared_length
from cacheproof.wire.prompt.model import Block, Prompt

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_CLOCK = re.compile(
    r"\d{4}[-/]\d\d[-/]\d\d|\b\d\d?[./]\d\d?[./]\d{4}\b"
    r"|\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?|(?<!\w)1\d{9}(?:\d{3}|\.\d+)?(?!\d)"
    rf"|\b{_MONTH} \d\d?(?:,? \d{{4}})?\b|\b\d\d? {_MONTH}(?: \d{{4}})?\b"
    r"|\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:day|sday|nesday|rsday|urday)?\b"
)
_ID = re.compile(r"\b(?=[\w-]*\d)[\w-]{8,}\b")
_ASKS_FOR_SUMMARY = re.compile(
    r"summar|compact|condens|hand-?(?:over|off)|checkpoint|snapshot", re.I
)
_NAMES_SUMMARY = re.compile(r"summary|summari[sz]ed|compact|hand-?(?:over|off)|_snapshot", re.I)
_LOOKS_BACK = re.compile(
    r"(?:earlier|previous|prior) (?:part|conversation|context|session)|so far", re.I
)
_LABELS = re.compile(r"\btitle|classif|\brout(?:er|ing)\b", re.I)
_QUOTABLE = re.compile(r"[\w ,.]{12,40}")
_OPENING = 400
"""Characters at the start of a text, in which it says what it is."""
_SHORTEST_PASSAGE = 20
_AROUND = 60
"""Characters on each side of a difference that a clock or an id may span."""


def joined(blocks: Iterable[Block]) -> str:
    return "\n".join(text_of(block.value) for block in blocks)


def alike(one: str, other: str) -> bool:
    """At least half of the shorter text is in the longer, numbers aside."""
    if not one or not other:
        return False
    if 2 * shared_length(one, other) >= max(len(one), len(other)):
        return True
    ones, others = _word_pairs(one), _word_pairs(other)
    return 2 * len(ones & others) >= min(len(ones), len(others))


@lru_cache(maxsize=32)
def _word_pairs(text: str) -> set[tuple[str, str]]:
    return set(pairwise(["", *re.sub(r"\d+", "0", text).split(), ""]))


def grew(old: str, new: str) -> bool:
    """`new` is `old` with a passage put in, as when a transcript is kept in one message."""
    old, new = without_clocks(old), without_clocks(new)
    kept = shared_length(old, new) + shared_length(old[::-1], new[::-1])
    return kept >= len(old) and len(new) >= len(old) + _SHORTEST_PASSAGE


def without_clocks(text: str) -> str:
    return _CLOCK.sub("<clock>", text)


def same_but_for_stamps(one: str, other: str) -> bool:
    """Only clocks and ids differ."""
    if abs(len(one) - len(other)) > _OPENING:
        return False
    return _ID.sub("", without_clocks(one)) == _ID.sub("", without_clocks(other))


def volatile_kind(old: str, new: str, offset: int) -> str | None:
    """What the text around a difference looks like, if it looks the same on both sides."""
    for pattern, kind in ((_CLOCK, "a clock or a date"), (_ID, "an id")):
        if _matches_at(pattern, old, offset) and _matches_at(pattern, new, offset):
            return kind
    return None


def _matches_at(pattern: re.Pattern[str], text: str, offset: int) -> bool:
    nearby = pattern.finditer(text, max(offset - _AROUND, 0), offset + _AROUND)
    return any(found.start() <= offset <= found.end() for found in nearby)


def asks_for_summary(prompt: Prompt) -> bool:
    last = prompt.history[-1:]
    words = joined(block for block in last if block.kind == "text")
    return prompt.reply_options.compaction or bool(_ASKS_FOR_SUMMARY.search(words))


def is_summary_call(prompt: Prompt) -> bool:
    """For a request with a prompt of its own, whose system text may be what asks."""
    return asks_for_summary(prompt) or bool(_ASKS_FOR_SUMMARY.search(_opening(prompt)))


def names_summary(text: str) -> bool:
    return bool(_NAMES_SUMMARY.search(text[:_OPENING]))


def is_summary(text: str) -> bool:
    """A note that earlier messages were cut looks back too, so this alone proves nothing."""
    return names_summary(text) or bool(_LOOKS_BACK.search(text[:_OPENING]))


def gained_summary(old: str, new: str) -> str:
    """What differs in `new`, if it is a summary or comes just after the heading of one."""
    shared = shared_length(old, new)
    rest = new[max(shared - 100, 0) :]
    return rest if shared < len(new) and is_summary(rest) else ""


def is_labelling_call(prompt: Prompt) -> bool:
    """A title or a routing decision: it reads a conversation without being part of it."""
    return not prompt.tools and (
        prompt.reply_options.schema is not None or bool(_LABELS.search(_opening(prompt)[:100]))
    )


def _opening(prompt: Prompt) -> str:
    return joined(prompt.system or prompt.history[:1])[:_OPENING]


def quotes(prompt: Prompt, thread: Prompt) -> bool:
    """The prompt holds a passage of the thread, however escaped."""
    text = joined(prompt.system + prompt.history)
    said = [_longest_text(block.value) for block in thread.history if block.kind != "call"]
    return any(found[0] in text for words in said if (found := _QUOTABLE.search(words)))


def _longest_text(value: Any) -> str:
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return max(map(_longest_text, inner), key=len, default="")
    return value if isinstance(value, str) else ""
