"""What two sequences have in common."""

from collections.abc import Sequence
from typing import Any


def shared_length(old: Sequence[Any], new: Sequence[Any]) -> int:
    """The length of the common prefix. Halving compares slices, which is done in C."""
    same, most = 0, min(len(old), len(new))
    if not most or old[0] != new[0]:
        return 0
    if old[:most] == new[:most]:
        return most
    while same < most:
        middle = (same + most + 1) // 2
        if old[same:middle] == new[same:middle]:
            same = middle
        else:
            most = middle - 1
    return same
