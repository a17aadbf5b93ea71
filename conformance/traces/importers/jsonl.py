"""cacheproof's own trace: one exchange a line, read with its body undecoded."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from cacheproof.conformance.traces.importers.importer import Importer
from cacheproof.conformance.traces.importers.times import time_at
from cacheproof.conformance.traces.importers.values import (
    header_map,
    labels_of,
    number,
    status_code,
    text,
    usable_url,
)
from cacheproof.wire.codecs.json import Sliced, decode
from cacheproof.wire.errors import InputError
from cacheproof.wire.exchange import (
    NO_BODY,
    TRACE_VERSION,
    USAGE_ALONE,
    Exchange,
    Part,
    Response,
    Undecoded,
    as_body,
)
from cacheproof.wire.formats.fields import dig
from cacheproof.wire.routes import route_of

_SAMPLE_LINES = 20
_NOTHING = frozenset[Part]()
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
    usage: Any = None
    """The usage in a line of a usage log. A trace has it under `response`."""


_VERSIONED = msgspec.json.Decoder(_VersionedLine)
_ESSENTIALS = msgspec.json.Decoder(_Essentials)
_LINE = msgspec.json.Decoder(_Line)


def recognises(record: Any) -> bool:
    """Whether a value is the exchange of a model call. Many other things have a URL and a body."""
    match record:
        case {"url": str(), "response": {"usage": dict()}} | {
            "url": str(),
            "body": _,
            "version": 1,
        }:
            return True
        case {"url": str(url), "body": body} if body:
            return route_of("POST", usable_url(url)) is not None
    return False


def is_meant_as_exchange(value: Any) -> bool:
    return isinstance(value, dict) and bool(value.keys() & {"url", "body", "version"})


def opens_with_exchange(opening: list[bytes]) -> bool:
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


def decode_line(data: bytes) -> _Line:
    try:
        line = decode(data, _LINE)
    except msgspec.ValidationError as error:
        with suppress(msgspec.DecodeError):  # A newer version may have other fields.
            _check_version(decode(data, _VERSIONED).version)
        raise InputError(f"no exchange: {error}") from None
    _check_version(line.version)
    if line.body is UNSET and (
        line.usage or not (line.status or (line.response and line.response.usage))
    ):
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
        unrecorded=USAGE_ALONE if body is NO_BODY else _NOTHING,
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


TRACE = Importer("trace", recognises, lambda *_: read, decode=decode_line)
