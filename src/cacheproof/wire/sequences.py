"""What two sequences have in common."""

from collections.abc import Sequence
from typing import Any


def starts_with(items: list[Any], start: list[Any]) -> bool:
    """`items[: len(start)] == start`, but far quicker, since a slice touches every item.

    It shortens `items` for a moment, so no other thread may have that list yet.
    """
    rest = items[len(start) :]
    del items[len(start) :]
    same = items == start
    items += rest
    return same


def shared_length(old: Sequence[Any], new: Sequence[Any]) -> int:
    """The length of the common prefix. Halving compares slices, which is done in C."""
    if len(new) < len(old):
        old, new = new, old
    same, most = 0, len(old)
    if not most or old[0] != new[0]:
        return 0
    if old == new[:most]:
        return most
    while same < most:
        middle = (same + most + 1) // 2
        if old[same:middle] == new[same:middle]:
            same = middle
        else:
            most = middle - 1
    return same
