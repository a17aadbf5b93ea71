"""Reads cacheproof's own trace: one exchange a line, in constant memory, with bodies undecoded."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct

from cacheproof.conformance.traces.files import numbered_lines
from cacheproof.conformance.traces.importers.values import (
    header_map,
    seconds,
    status_code,
    usable_url,
)
from cacheproof.wire import limits
from cacheproof.wire.codecs.json import Sliced, decode
from cacheproof.wire.errors import InputError
from cacheproof.wire.exchange import TRACE_VERSION, Exchange, Response, as_body

_SAMPLE_LINES = 20


class _Versioned(Struct):
    version: int = TRACE_VERSION


class _Essentials(Struct):
    url: str
    body: Raw


class _Line(Struct):
    url: str
    body: Sliced | list[Any] | str | float | bool | None = None
    version: int = TRACE_VERSION
    ts: float | str | None = None
    method: str | None = None
    headers: Any = None
    status: float | str | None = None
    response: Response | None = None
    conversation: str | None = None
    account: str | None = None
    labels: dict[str, str] | None = None
    duration_s: float | None = None


_VERSIONED = msgspec.json.Decoder(_Versioned)
_ESSENTIALS = msgspec.json.Decoder(_Essentials)
_LINE = msgspec.json.Decoder(_Line)


def looks_like_trace(opening: bytes) -> bool:
    """Whether one of a file's first lines is an exchange, or the start of one."""
    for line in opening.split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]:
        if line.lstrip().startswith(b"{") and b'"body"' in line:
            try:
                decode(line, _ESSENTIALS)
            except msgspec.ValidationError:
                continue
            except msgspec.DecodeError:
                pass
            return True
    return False


def read_trace(chunks: Iterable[bytes], remarks: list[str]) -> Iterator[Exchange]:
    lines = numbered_lines(chunks)
    for position, (number, line) in enumerate(lines):
        try:
            exchange = _read_line(line, f"line {number}")
        except msgspec.DecodeError as error:
            if not (position and _is_cut(line, error) and next(lines, None) is None):
                raise InputError(f"line {number}: {_explained(line, error)}") from None
            remarks.append(f"Line {number}, the last, is cut off and was left out.")
        except InputError as error:
            raise InputError(f"line {number}: {error}") from None
        else:
            yield exchange


def _read_line(text: bytes, place: str) -> Exchange:
    limits.check_values(text, limits.JSON_VALUES)
    try:
        line = decode(text, _LINE)
    except msgspec.ValidationError:
        with suppress(msgspec.DecodeError):  # A newer version may have other fields.
            _check_version(decode(text, _VERSIONED).version)
        raise
    _check_version(line.version)
    ts = seconds(line.ts)
    if ts is None and line.ts not in (None, ""):
        raise InputError(f"`ts` is neither a time since the epoch nor an ISO date: {line.ts!r:.40}")
    return Exchange(
        ts=ts,
        method=(line.method or "POST").upper(),
        url=usable_url(line.url),
        headers=header_map(line.headers),
        body=_body(line.body),
        status=status_code(line.status),
        response=line.response,
        conversation=line.conversation,
        account=line.account,
        labels=line.labels or {},
        duration_s=line.duration_s,
        unrecorded=frozenset({"body"} if line.body is None else ()),
        place=place,
    )


def _body(body: Any) -> Raw | Sliced:
    """Some recorders store the body as a string that holds its JSON."""
    if isinstance(body, dict):
        return body
    return as_body(body.encode() if isinstance(body, str) else msgspec.json.encode(body))


def _check_version(version: int) -> None:
    if version > TRACE_VERSION:
        raise InputError(
            f"the trace has version {version}, and this cacheproof reads up to version "
            f"{TRACE_VERSION}; upgrade cacheproof"
        )


def _is_cut(line: bytes, error: msgspec.DecodeError) -> bool:
    """Whether the line could be the start of a good one. A cut number counts as an invalid one."""
    message = str(error)
    return line.startswith(b"{") and ("truncated" in message or f"(byte {len(line)})" in message)


def _explained(line: bytes, error: msgspec.DecodeError) -> str:
    if isinstance(error, msgspec.ValidationError):
        return f"no exchange: {error}"
    if line == b"{":
        return "a trace has one exchange a line; `jq -c .` rewrites indented JSON in that way"
    return str(error)
