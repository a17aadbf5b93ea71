"""The blocks that have come behind one cache entry. A host's read may end inside any of them.

They are sorted by role and text, so the one that shares the longest start with another block is
next to the place where that would go.
"""

from bisect import bisect_left, insort
from collections.abc import Callable

from cacheproof.wire.codecs.json import text_of
from cacheproof.wire.prompt.model import Block, Role
from cacheproof.wire.sequences import shared_length

Follower = tuple[int, Block]
"""A block, after the key of the entry that ends with it."""


def add(followers: list[Follower], follower: Follower) -> None:
    if followers:
        insort(followers, follower, key=_order)
    else:  # Most entries get only one, whose text is then never needed.
        followers.append(follower)


def longest_start(
    followers: list[Follower],
    block: Block,
    is_readable: Callable[[int], object],
    is_kept: Callable[[int], object],
) -> tuple[int, int]:
    """The most characters that `block` shares with the start of a follower, and all that it has.

    The two functions are asked about keys. Followers that it finds to be gone are dropped.
    """

    def is_usable(follower: Follower) -> bool:
        # The same block under another key was sent with other settings.
        return follower[1].cache_hash != block.cache_hash and bool(is_readable(follower[0]))

    text = text_of(block.value)
    low = high = bisect_left(followers, (block.role, text), key=_order)
    while low and not is_usable(followers[low - 1]):
        low -= 1
    while high < len(followers) and not is_usable(followers[high]):
        high += 1
    nearest = followers[max(low - 1, 0) : low] + followers[high : high + 1]
    followers[low:high] = [each for each in followers[low:high] if is_kept(each[0])]
    texts = [text_of(other.value) for _, other in nearest if other.role == block.role]
    return max([shared_length(other, text) for other in texts], default=0), len(text)


def _order(follower: Follower) -> tuple[Role, str]:
    return follower[1].role, text_of(follower[1].value)
