"""Server-sent events whose data is JSON.

The parser of httpx-sse is private to it and would bring httpx into the start-up of `check`.
"""

import re

import msgspec

from cacheproof.wire.codecs.json import Json

CONTENT_TYPE = "text/event-stream"
DONE = b"data: [DONE]\n\n"
_EVENT_END = re.compile(rb"\n\n|\r\r|\r\n\r\n")


def frame(event: Json, name: str | None = None, end: bytes = b"\n\n") -> bytes:
    head = f"event: {name}\n".encode() if name else b""
    return b"%sdata: %s%s" % (head, msgspec.json.encode(event), end)


def take_data(buffer: bytearray) -> list[bytes]:
    """Remove the whole events from `buffer`, and return each one's `data:` lines, joined."""
    *events, rest = _EVENT_END.split(bytes(buffer))
    buffer[:] = rest
    return [data for event in events if (data := _data_of(event))]


def _data_of(event: bytes) -> bytes:
    lines = event.splitlines()
    return b"\n".join(line.removeprefix(b"data:") for line in lines if line.startswith(b"data:"))
