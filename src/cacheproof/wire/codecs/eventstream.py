"""AWS's binary event streams.

A message is its length, its headers' length, a CRC-32 of those two, the headers, the payload, and
a CRC-32 of all that.
"""

import re
import struct
from zlib import crc32

import msgspec

from cacheproof.wire.codecs.json import Json

CONTENT_TYPE = "application/vnd.amazon.eventstream"

_LENGTHS = struct.Struct(">II")
_CRC_BYTES = 4
_PRELUDE_BYTES = _LENGTHS.size + _CRC_BYTES
_STRING = 7
_NAME = re.compile(rb":(?:event|exception)-type\x07\x00(.)", re.DOTALL)


def frame(name: str, payload: Json) -> bytes:
    fields = {":event-type": name, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", _STRING, len(value)) + value.encode()
        for key, value in fields.items()
    )
    content = headers + msgspec.json.encode(payload)
    prelude = _LENGTHS.pack(_PRELUDE_BYTES + len(content) + _CRC_BYTES, len(headers))
    return _with_crc(_with_crc(prelude) + content)


def take_messages(buffer: bytearray) -> list[tuple[str, bytes]]:
    """Remove the whole messages from `buffer`, and return the name and payload of each.

    Checksums are not verified, since recorders scrub ids from a stream without mending them.
    """
    messages = []
    while len(buffer) >= _PRELUDE_BYTES:
        length, headers_length = _LENGTHS.unpack_from(buffer)
        start = _PRELUDE_BYTES + headers_length
        if not start + _CRC_BYTES <= length <= len(buffer):
            break
        if found := _NAME.search(buffer, _PRELUDE_BYTES, start):
            name = buffer[found.end() : found.end() + found[1][0]].decode(errors="replace")
            messages.append((name, bytes(buffer[start : length - _CRC_BYTES])))
        del buffer[:length]
    return messages


def _with_crc(data: bytes) -> bytes:
    return data + crc32(data).to_bytes(_CRC_BYTES)
