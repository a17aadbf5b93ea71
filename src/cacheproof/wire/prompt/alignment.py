"""Lining two histories up, to find what else differs behind the first difference."""

from collections.abc import Hashable, Iterator
from difflib import SequenceMatcher

from cacheproof.wire.prompt.model import Block
from cacheproof.wire.sequences import shared_length


def mismatches(was: list[Block], now: list[Block]) -> list[tuple[int, int]]:
    """The places in each history of one mismatch of every sort, such as "a result got shorter".

    Blocks that have only moved, and those that `now` appends, are none.
    """
    places: dict[Hashable, tuple[int, int]] = {}
    replies = (place for place, block in enumerate(was) if block.role == "assistant")
    last_reply = max(replies, default=-1)
    for old_at, new_at, sort in _all_mismatches(was, now):
        is_closing = sort == "removed" and old_at > last_reply
        places.setdefault((sort, was[old_at].kind, is_closing), (old_at, new_at))
    return list(places.values())


def _all_mismatches(was: list[Block], now: list[Block]) -> Iterator[tuple[int, int, str]]:
    old_hashes, new_hashes = ([block.content_hash for block in each] for each in (was, now))
    start, in_both = shared_length(old_hashes, new_hashes), set(old_hashes) & set(new_hashes)
    for tag, *places in SequenceMatcher(None, old_hashes[start:], new_hashes[start:]).get_opcodes():
        if tag == "equal":
            continue
        old_at, old_end, new_at, new_end = (start + place for place in places)
        while old_at < old_end and new_at < new_end and (sort := _edit(was[old_at], now[new_at])):
            if old_hashes[old_at] not in in_both:
                yield old_at, new_at, sort
            old_at, new_at = old_at + 1, new_at + 1
        if old_at < old_end and old_hashes[old_at] not in in_both:
            yield old_at, new_at, "removed"
        elif old_at < len(was) and new_at < new_end and new_hashes[new_at] not in in_both:
            yield old_at, new_at, "added"


def _edit(old: Block, new: Block) -> str | None:
    """How `new` differs from `old`, if it can be a version of it."""
    if (old.kind, old.role) != (new.kind, new.role):
        return None
    if old.kind == "text":
        return "edited"
    return "shorter" if new.size < old.size else "longer" if new.size > old.size else "as long"
