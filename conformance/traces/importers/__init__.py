"""Tells by a file's opening what kind of recording it is, and hands it to that kind's reader."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec

from cacheproof.conformance.traces.importers.jsonl import looks_like_trace, read_trace
from cacheproof.wire import limits
from cacheproof.wire.codecs.json import parse
from cacheproof.wire.errors import InputError
from cacheproof.wire.exchange import Exchange

_HEAD_BYTES = 64 * 1024
_YAML_CASSETTE = re.compile(
    rb"^(?:http_)?interactions:|^requests:\s+- +(?:body|method|[&!]\S)|^log:\s+(?:_|creator)"
    rb"|^when:\s+(?:path|method|scheme|host|body|header):",
    re.MULTILINE,
)
_JSON_START = re.compile(rb"\s*(?:\{|\Z)")
_JSON_CASSETTE = rb'"(?:log"\s*:\s*\{|(?:http_)?interactions"\s*:\s*\[)'
_INDENTED_CASSETTE = re.compile(rb"^[ \t]*" + _JSON_CASSETTE, re.MULTILINE)
# A prompt may have any key, but only after the `body` that holds it.
_FIRST_KEY = re.compile(rb'(?P<cassette>%s)|"body"\s*:' % _JSON_CASSETTE)


class NoRecording(InputError):
    """The file is something else, as opposed to a broken recording."""

    def __init__(self) -> None:
        super().__init__("it is no trace (one JSON object a line), HAR file or known cassette")


def read_any(chunks: Iterator[bytes], remarks: list[str], named: bool) -> Iterator[Exchange]:
    """A file that the user has `named` is read as a trace even if it does not look like one."""
    first = next(chunks, b"")
    head, chunks = first[:_HEAD_BYTES], chain([first], chunks)
    is_json, key = _JSON_START.match(head), _FIRST_KEY.search(head)
    if not is_json and _YAML_CASSETTE.search(head):
        from cacheproof.conformance.traces.importers.yaml import load_documents

        return _read_documents(load_documents(_whole(chunks)), remarks)
    if is_json and ((key and key["cassette"]) or _INDENTED_CASSETTE.search(head)):
        return _read_documents([_json_document(_whole(chunks))], remarks)
    if (is_json and named) or looks_like_trace(first):
        return read_trace(chunks, remarks)
    raise NoRecording


def _whole(chunks: Iterator[bytes]) -> bytes:
    taken, size = [], 0
    for chunk in chunks:
        taken.append(chunk)
        size += len(chunk)
        if size > limits.DOCUMENT_BYTES:
            limit = limits.DOCUMENT_BYTES // limits.MB
            raise InputError(f"larger than {limit} MB, which is the limit for HAR and cassettes")
    return b"".join(taken)


def _json_document(text: bytes) -> Any:
    limits.check_values(text, limits.JSON_VALUES)
    try:
        return parse(text)
    except msgspec.DecodeError as error:
        byte = re.search(r"\(byte (\d+)\)", str(error))
        end = int(byte[1]) if byte else len(text) if "truncated" in str(error) else None
        where = "" if end is None else f"line {text.count(10, 0, end) + 1}: "
        raise InputError(f"{where}{error}") from None


def _read_documents(documents: list[Any], remarks: list[str]) -> Iterator[Exchange]:
    # Imported late, as is YAML, so that a trace does not wait for the readers of five formats.
    from cacheproof.conformance.traces.importers.cassettes import interactions_in, read_interactions

    interactions = interactions_in(documents)
    if interactions is None:
        raise NoRecording
    return read_interactions(interactions, remarks)
