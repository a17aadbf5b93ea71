"""A file as chunks or lines of UTF-8, however it was compressed or encoded."""

import codecs
import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import BinaryIO

from cacheproof.wire import limits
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


def numbered_lines(chunks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """The lines that are not blank, with their numbers."""
    latest = 0
    for number, line in enumerate(_split(chunks), 1):
        if len(line) > limits.LINE_BYTES:
            limit = limits.LINE_BYTES // limits.MB
            raise InputError(f"line {number}: longer than {limit} MB, which is the limit")
        # Joined files have a BOM in the middle, and a power cut can leave zeros at the end.
        if text := line.removeprefix(codecs.BOM_UTF8).strip(b" \t\r\0"):
            latest = number
            yield number, text
        elif number - latest > limits.BLANK_LINES:
            raise InputError(
                f"line {number}: more than {limits.BLANK_LINES:,} blank lines in a row"
            )


def _split(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Several times as fast as `readline` on long lines. It ends at a line that is too long."""
    pieces: list[memoryview] = []
    for chunk in chunks:
        view, start = memoryview(chunk), 0
        while (end := chunk.find(b"\n", start)) >= 0:
            yield b"".join([*pieces, view[start:end]])
            pieces, start = [], end + 1
        pieces.append(view[start:])
        if sum(map(len, pieces)) > limits.LINE_BYTES:
            break
    yield b"".join(pieces)


def _stored(file: BinaryIO, progress: Callable[[int], None]) -> Iterator[bytes]:
    while chunk := file.read(limits.MB):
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
                yield inflater.decompress(rest, limits.MB)
                rest = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        yield inflater.flush()
    except zlib.error as error:
        raise InputError(f"its compressed data is damaged ({error})") from None
    if not inflater.eof:
        remarks.append("The compressed file is cut off. Only what stands before the cut was read.")


def _text(chunks: Iterator[bytes], encoding: str) -> Iterator[str]:
    # Not told that the input has ended, it drops a last character that a crash cut in two.
    return map(codecs.getincrementaldecoder(encoding)().decode, chunks)
