"""Reads calls and decodes their bodies in a worker process, while this one judges them."""

from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import TypeVar

from cacheproof.conformance import workers
from cacheproof.conformance.traces.files import Progress
from cacheproof.conformance.traces.parcels import Packer, Parcel, Unpacker
from cacheproof.wire.exchange import Exchange

S = TypeVar("S")
Read = Callable[[Progress], Iterator[Exchange]]


def read_ahead(read: Read, reader: S, progress: Progress) -> Generator[Exchange, None, S]:
    """The exchanges of `read`. It returns the worker's copy of `reader`, as reading left that."""
    unpacker = Unpacker()
    for item in workers.ahead(partial(_items, read, reader)):
        if isinstance(item, Parcel):
            yield from unpacker.exchanges(item)
        elif isinstance(item, int):
            progress(item)
        else:
            reader = item
    return reader


def _items(read: Read, reader: S) -> Iterator[Parcel | int | S]:
    """The parcels, each followed by the bytes that were read for it, and at last the reader."""
    packer, sizes = Packer(), list[int]()
    for exchange in read(sizes.append):
        packer.add(exchange)
        if packer.is_full():
            yield from (packer.parcel(), *sizes)
            sizes.clear()
    yield from (packer.parcel(), *sizes, reader)
