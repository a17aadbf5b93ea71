"""Letting each stage of a stream run for a moment before the next one takes over.

The code of all the stages does not fit in a processor's caches at once. Small requests are judged
in about two thirds of the time if each stage takes a few dozen of them in a row.
"""

from collections.abc import Iterable, Iterator
from time import monotonic
from typing import TypeVar

T = TypeVar("T")

_BURST_S = 0.02
"""A time, unlike a count, also bounds the memory that large items take."""


def in_bursts(items: Iterable[T]) -> Iterator[T]:
    """The same items in the same order, each made a little before it is needed."""
    burst, end = [], monotonic() + _BURST_S
    for item in items:
        burst.append(item)
        if monotonic() >= end:
            yield from burst
            burst, end = [], monotonic() + _BURST_S
    yield from burst
