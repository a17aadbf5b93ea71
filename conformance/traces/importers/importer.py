"""What is known of one kind of recording."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from cacheproof.conformance.traces.records import Notes
from cacheproof.wire.exchange import Exchange

RecordReader = Callable[[Any], Iterable[Exchange]]
"""Turns one record after another into exchanges. It raises InputError for a bad one."""


class Importer(Struct, frozen=True):
    name: str
    recognises: Callable[[Any], bool]
    reader: Callable[[Notes], RecordReader]
    """Makes the reader for one file."""
    drops: str | None = None
    """What such a log does not record. None for a recording of the wire itself."""
    parts: tuple[str, Callable[[Any], Iterable[Any]]] | None = None
    """Where one record holds many: what they are called, and how to get at them."""
    is_whole_session: bool = False
    """Other logs are cut into files by time or size, in the middle of conversations."""
