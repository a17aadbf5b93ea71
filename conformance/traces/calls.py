"""The calls of files that share a cache: in time order, each once, and with its body.

Where it saves time, a worker process reads them and decodes their bodies while they are judged.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import TypeVar

from msgspec import Struct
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
Use = Callable[[Iterator[Exchange]], T]
_Read = Callable[[Progress], Iterator[Exchange]]

_WORKER_FILE_BYTES = 16 * MB
"""A worker hands back all the exchanges of a file at once, so it gets no larger file."""


class Calls(Struct, frozen=True):
    files: list[Recording]
    is_lone_trace: bool = False
    """Whether one file is judged by itself. Otherwise a place names its file, and a trace too may
    repeat the calls of another."""

    def in_time_order(self, use: Use[T], progress: Progress = no_progress) -> T:
        """What `use` makes of the calls. It may be stopped, and run again from the start."""
        are_allowed = all(each.allows_workers for each in self.files)
        if are_allowed and workers.would_help(sum(each.size for each in self.files)):
            try:
                return self._used(use, progress, in_worker=True)
            except RecursionError:  # JSON can be nested more deeply than a pickle.
                progress = no_progress
        return self._used(use, progress, in_worker=False)

    def _used(self, use: Use[T], progress: Progress, in_worker: bool) -> T:
        if len(self.files) != 1:
            found = order.merged(_scans(self.files, progress))
            earliest = list(islice(found, 1))  # It takes all the files to know that one.
            calls = self._among(chain(earliest, found))
            # Only a fork has what has been read without the cost of sending it.
            return use(self._read(lambda _: calls, progress, in_worker and workers.are_forked()))
        try:  # Most files are in order, and are read once.
            return use(self._read(self._as_they_stand, progress, in_worker))
        except order.OutOfOrder:
            pass  # Within this clause, all that `use` held would stay in memory.
        return use(self._read(self.of_sorted_file, no_progress, in_worker))

    def _read(self, read: _Read, progress: Progress, in_worker: bool) -> Iterator[Exchange]:
        return _from_worker(read, self.files, progress) if in_worker else read(progress)

    def _as_they_stand(self, progress: Progress) -> Iterator[Exchange]:
        return self._among(order.ascending(self.files[0].scan(progress)))

    def of_sorted_file(self, progress: Progress = no_progress) -> Iterator[Exchange]:
        return self._among(order.merged([self.files[0].scan(progress)]))

    def _among(self, exchanges: Iterator[Exchange]) -> Iterator[Exchange]:
        """Each call once, with its body. The exchanges must be in time order."""
        if self.is_lone_trace:
            return _with_requests(each_once(exchanges), self.files)
        return map(_with_file, _with_requests(each_once(map(_with_origin, exchanges)), self.files))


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


class _Message(Struct):
    parcel: Parcel
    bytes_read: int
    files: list[Recording] = []
    """In the last message, the worker's copies of the files, with what reading has shown."""


def _from_worker(read: _Read, files: list[Recording], progress: Progress) -> Iterator[Exchange]:
    unpacker = Unpacker()
    for message in workers.Worker(partial(_messages, read, files)):
        progress(message.bytes_read)
        for recording, copy in zip(files, message.files, strict=False):
            recording.take_findings(copy)
        yield from unpacker.exchanges(message.parcel)


def _messages(read: _Read, files: list[Recording]) -> Iterator[_Message]:
    packer, sizes = Packer(), list[int]()
    for exchange in read(sizes.append):
        packer.add(exchange)
        if packer.is_full():
            yield _Message(packer.parcel(), sum(sizes))
            sizes.clear()
    yield _Message(packer.parcel(), sum(sizes), files)


def _with_file(exchange: Exchange) -> Exchange:
    exchange.place = f"{exchange.source}: {exchange.place}"
    return exchange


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
