"""The calls of files that share a cache: in time order, each once, and with its body.

Where it saves time, a worker process reads them and decodes their bodies while they are judged.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import TypeVar

from msgspec.structs import replace

from cacheproof.conformance import workers
from cacheproof.conformance.traces import order
from cacheproof.conformance.traces.duplicates import each_once
from cacheproof.conformance.traces.files import Progress, no_progress
from cacheproof.conformance.traces.importers.importer import Requests
from cacheproof.conformance.traces.parcels import Packer, Parcel, Unpacker
from cacheproof.conformance.traces.recording import Recording
from cacheproof.wire.exchange import Exchange
from cacheproof.wire.limits import MB

T = TypeVar("T")
Calls = Callable[[Iterator[Exchange], list[Recording]], Iterator[Exchange]]
"""Makes calls of the files' exchanges, which are in time order."""
_Read = Callable[[Progress], Iterator[Exchange]]

_WORKER_FILE_BYTES = 16 * MB
"""A worker hands back all the exchanges of a file at once, so it gets no larger file."""


def calls_of_one(exchanges: Iterator[Exchange], files: list[Recording]) -> Iterator[Exchange]:
    return _with_requests(each_once(exchanges), files)


def calls_of_any(exchanges: Iterator[Exchange], files: list[Recording]) -> Iterator[Exchange]:
    """Traces may repeat each other too, and each call has its file's name in its place."""
    for exchange in calls_of_one(map(_with_origin, exchanges), files):
        exchange.place = f"{exchange.source}: {exchange.place}"
        yield exchange


def in_time_order(
    files: list[Recording],
    use: Callable[[Iterator[Exchange]], T],
    progress: Progress = no_progress,
    calls: Calls = calls_of_any,
) -> T:
    """What `use` makes of the calls.

    Most lone files are in order, and are read once. For any other, `use` is stopped and run again.
    """
    size, is_sorted = sum(each.size for each in files), True
    in_worker = all(each.allows_workers for each in files) and workers.would_help(size)
    while True:
        try:
            read: _Read = partial(_read_one, files, calls, is_sorted)
            if len(files) != 1:
                read = _after_reading(files, calls, progress)
                in_worker &= workers.are_forked()  # What has been read cannot be sent cheaply.
            return use(_ahead(read, files, progress) if in_worker else read(progress))
        except order.OutOfOrder:
            is_sorted = False
        except RecursionError:  # JSON can be nested more deeply than a pickle.
            if not in_worker:
                raise
            in_worker = False
        progress = no_progress


def _read_one(
    files: list[Recording], calls: Calls, is_sorted: bool, progress: Progress
) -> Iterator[Exchange]:
    found = files[0].scan(progress)
    return calls(order.ascending(found) if is_sorted else order.merged([found]), files)


def _after_reading(files: list[Recording], calls: Calls, progress: Progress) -> _Read:
    """Read all the files, one at a time, and leave the rest of the work for later."""
    found = order.merged(_scans(files, progress))
    earliest = list(islice(found, 1))
    return lambda _: calls(chain(earliest, found), files)


def _scans(files: list[Recording], progress: Progress) -> Iterator[Iterable[Exchange]]:
    """The exchanges of each file. Worker processes read the small files ahead."""
    sizes = {each: each.size for each in files if each.allows_workers}
    small = {each: size for each, size in sizes.items() if size <= _WORKER_FILE_BYTES}
    with closing(workers.in_order(_scanned, list(small), list(small.values()))) as results:
        for recording in files:
            if recording in small:
                copy, exchanges = next(results)
                recording.take_findings(copy)
                progress(small[recording])
                yield exchanges
            else:
                yield recording.scan(progress)


def _scanned(recording: Recording) -> tuple[Recording, list[Exchange]]:
    return recording, list(recording.scan())


def _ahead(read: _Read, files: list[Recording], progress: Progress) -> Iterator[Exchange]:
    unpacker = Unpacker()
    for item in workers.ahead(partial(_sent, read, files)):
        if isinstance(item, Parcel):
            yield from unpacker.exchanges(item)
        elif isinstance(item, int):
            progress(item)
        else:
            for recording, copy in zip(files, item, strict=True):
                recording.take_findings(copy)


def _sent(read: _Read, files: list[Recording]) -> Iterator[Parcel | int | list[Recording]]:
    """The parcels, the bytes that were read for each, and at last the files with their notes."""
    packer, sizes = Packer(), list[int]()
    for exchange in read(sizes.append):
        packer.add(exchange)
        if packer.is_full():
            yield packer.parcel()
            yield from sizes
            sizes.clear()
    yield packer.parcel()
    yield from sizes
    yield files


def _with_origin(exchange: Exchange) -> Exchange:
    # Only an exchange with an origin is checked for a duplicate.
    exchange.origin = exchange.origin or "trace"
    return exchange


def _with_requests(
    exchanges: Iterable[Exchange], recordings: Iterable[Recording]
) -> Iterator[Exchange]:
    """The exchanges, with the bodies that their sessions hold.

    A session's requests are read when its first call is due, and dropped after its last.
    """
    by_source = {recording.source: recording for recording in recordings}
    loaded: dict[tuple[str, type[Requests]], Requests] = {}
    for exchange in exchanges:
        recording = by_source[exchange.source]
        if kind := recording.unrestored.get(exchange.place):
            key = exchange.source, kind
            if key not in loaded:
                loaded[key] = recording.requests(kind)
            exchange = replace(exchange)  # The session's list of calls must not keep each body.
            loaded[key].restore(exchange)
            if exchange.place == next(reversed(recording.unrestored)):
                del loaded[key]
        yield exchange
