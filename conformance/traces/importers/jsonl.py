"""cacheproof's own trace: one exchange a line, read with its body undecoded."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from cacheproof.conformance.traces.importers.values import (
    header_map,
    labels_of,
    number,
    status_code,
    text,
    time_at,
    usable_url,
)
from cacheproof.conformance.traces.records import FileRecord
from cacheproof.wire.codecs.json import Sliced, decode
from cacheproof.wire.errors import InputError
from cacheproof.wire.exchange import (
    NO_BODY,
    TRACE_VERSION,
    Exchange,
    Part,
    Response,
    Undecoded,
    as_body,
)
from cacheproof.wire.formats.fields import dig
from cacheproof.wire.routes import route_of

_BODY, _NOTHING = frozenset[Part]({"body"}), frozenset[Part]()
_SAMPLE_LINES = 20
_CUT_LINE = re.compile(rb'\{[^{]*"url"\s*:\s*"([\w:/.%?=&-]*)"')


class _VersionedLine(Struct):
    version: int = TRACE_VERSION


class _Essentials(Struct):
    url: str
    body: Raw = Raw()
    response: Any = None


class _Line(Struct):
    url: str
    body: Sliced | list[Any] | str | float | bool | UnsetType | None = UNSET
    version: int = TRACE_VERSION
    ts: float | str | None = None
    method: str | None = None
    headers: Any = None
    status: float | str | None = None
    response: Response | None = None
    conversation: str | int | None = None
    account: str | int | None = None
    labels: dict[str, Any] | None = None
    duration_s: float | str | None = None


_VERSIONED = msgspec.json.Decoder(_VersionedLine)
_ESSENTIALS = msgspec.json.Decoder(_Essentials)
_LINE = msgspec.json.Decoder(_Line)


def recognises(opening: list[bytes]) -> bool:
    """Whether one of a file's first lines is an exchange, or the start of a model call's."""
    if opening[0].startswith(b"[{") or opening[0].rstrip().endswith((b"[", b"{")):
        return False
    return any(map(_is_exchange, opening[:_SAMPLE_LINES]))


def _is_exchange(line: bytes) -> bool:
    try:
        found = decode(line, _ESSENTIALS)
    except msgspec.ValidationError:
        return False
    except msgspec.DecodeError:
        url = _CUT_LINE.match(line)
        return bool(url and route_of("POST", url[1].decode(errors="replace")))
    return bool(found.body) or bool(dig(found.response, "usage"))


def explain(record: FileRecord) -> None:
    """Raise InputError for what was meant as a trace, and is none."""
    place, value = record
    if not isinstance(value, dict) or not value.keys() & {"url", "body", "version"}:
        return
    try:
        decode_line(msgspec.json.encode(value))
    except InputError as error:
        raise InputError(f"{place or 'line 1'}: {error}") from None
    raise InputError("line 1: a trace has one exchange a line; `jq -c .` rewrites indented JSON so")


def decode_line(data: bytes) -> _Line:
    try:
        line = decode(data, _LINE)
    except msgspec.ValidationError as error:
        with suppress(msgspec.DecodeError):  # A newer version may have other fields.
            _check_version(decode(data, _VERSIONED).version)
        raise InputError(f"no exchange: {error}") from None
    _check_version(line.version)
    if line.body is UNSET and not ((line.response and line.response.usage) or line.status):
        raise InputError("no exchange: it has neither a `body` nor a `response` with `usage`")
    return line


def read(line: _Line) -> Iterator[Exchange]:
    body = _body(line.body)
    yield Exchange(
        ts=time_at("ts", line.ts),
        method=(line.method or "POST").upper(),
        url=usable_url(line.url),
        headers=header_map(line.headers),
        body=body,
        status=status_code(line.status),
        response=line.response,
        conversation=text(line.conversation),
        account=text(line.account),
        labels=labels_of(line.labels),
        duration_s=number(line.duration_s),
        unrecorded=_BODY if body is NO_BODY else _NOTHING,
    )


def _body(body: Any) -> Undecoded:
    """Some recorders store the body as a string that holds its JSON."""
    if isinstance(body, dict):
        return body
    if body is UNSET or body is None:
        return NO_BODY
    return as_body(body.encode() if isinstance(body, str) else msgspec.json.encode(body))


def _check_version(version: int) -> None:
    if version > TRACE_VERSION:
        raise InputError(
            f"the trace has version {version}, and this cacheproof reads up to version "
            f"{TRACE_VERSION}; upgrade cacheproof"
        )
