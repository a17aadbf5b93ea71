"""Server-sent events whose data is JSON.

The parser of httpx-sse is private to it and would bring httpx into the start-up of `check`.
"""

import msgspec

from cacheproof.wire.codecs.json import Json

CONTENT_TYPE = "text/event-stream"
DONE = b"data: [DONE]\n\n"


def frame(event: Json, name: str | None = None, end: bytes = b"\n\n") -> bytes:
    head = f"event: {name}\n".encode() if name else b""
    return b"%sdata: %s%s" % (head, msgspec.json.encode(event), end)


def take_data(buffer: bytearray) -> list[bytes]:
    """Remove the whole lines from `buffer`, and return the data in them.

    No provider spreads an event's data over several lines, and every event names itself in it.
    """
    end = max(buffer.rfind(b"\n"), buffer.rfind(b"\r")) + 1
    lines = bytes(buffer[:end]).splitlines()
    del buffer[:end]
    return [line.removeprefix(b"data:") for line in lines if line.startswith(b"data:")]
