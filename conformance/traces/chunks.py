"""A file as chunks of UTF-8, however it was compressed or encoded."""

import codecs
import json
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from typing import BinaryIO

from cacheproof.conformance.traces.limits import MB
from cacheproof.wire.errors import InputError

_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def compression_of(data: bytes) -> str | None:
    """The content encoding that `data` starts like."""
    if data.startswith((b"\x78\x01", b"\x78\x9c", b"\x78\xda")):
        return "deflate"
    return "gzip" if data[:2] == b"\x1f\x8b" else "zstd" if data[:4] == b"(\xb5/\xfd" else None


def read_chunks(
    file: BinaryIO, progress: Callable[[int], None], remarks: list[str]
) -> Iterator[bytes]:
    first, chunks = _peek(_stored(file, progress))
    if compression_of(first) in ("gzip", "deflate"):
        first, chunks = _peek(_inflated(chunks, remarks))
    encoding = json.detect_encoding(first)
    try:
        yield from chunks if encoding == "utf-8" else map(str.encode, _text(chunks, encoding))
    except UnicodeError as error:
        raise InputError(f"it starts as {encoding} text, but: {error}") from None


def _stored(file: BinaryIO, progress: Callable[[int], None]) -> Iterator[bytes]:
    while chunk := file.read(MB):
        progress(len(chunk))
        yield chunk


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    first = next(filter(None, chunks), b"")
    return first, chain([first], chunks)


def _inflated(chunks: Iterator[bytes], remarks: list[str]) -> Iterator[bytes]:
    """Unlike `gzip.open`, this gives all that stands before the cut in a file that was cut off."""
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        for rest in chunks:
            while rest:
                if inflater.eof:  # Appending to a gzip file starts another member.
                    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
                yield inflater.decompress(rest, MB)
                rest = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        yield inflater.flush()
    except zlib.error as error:
        raise InputError(f"its compressed data is damaged ({error})") from None
    if not inflater.eof:
        remarks.append("The compressed file is cut off. Only what stands before the cut was read.")


def _text(chunks: Iterator[bytes], encoding: str) -> Iterator[str]:
    # Not told that the input has ended, it drops a last character that a crash cut in two.
    return map(codecs.getincrementaldecoder(encoding)().decode, chunks)
