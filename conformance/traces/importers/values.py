"""Times, numbers, URLs, headers and the like, in all the shapes that recorders give them."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product
from typing import Any
from urllib.parse import quote, urlsplit

from msgspec import DecodeError

from cacheproof.wire.codecs.json import Json, parse
from cacheproof.wire.errors import InputError

_LATEST_S = 1e11  # The year 5138 in seconds, and 1973 in milliseconds.
# Spellings that leave no doubt which is the month, as `01/02/2026` does.
_DAYS = ("%Y/%m/%d", "%d.%m.%Y", "%d %b %Y")
_STATUS = re.compile(r"[1-5]\d\d\b", re.ASCII)
_TIMES = ("%H:%M:%S", "%H:%M:%S.%f")


def seconds(value: Any) -> float | None:
    """Seconds since the epoch, from a count of them or of smaller units, or an ISO or HTTP date."""
    if isinstance(value, float) and 0 <= value < _LATEST_S:
        return value
    with suppress(TypeError, ValueError, OverflowError):
        count = float(value)
        scaled = (count / per_second for per_second in (1, 1e3, 1e6, 1e9))
        return next((each for each in scaled if 0 <= each < _LATEST_S), None)
    moment = _date(value) if isinstance(value, str) else None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None


def time_at(field: str, value: Any) -> float | None:
    """As `seconds`, but what is there and is no time is refused, since order matters."""
    ts = seconds(value)
    if ts is None and value not in (None, ""):
        raise InputError(
            f"`{field}` is neither a time since the epoch nor an ISO date: {value!r:.40}"
        )
    return ts


def _date(text: str) -> datetime | None:
    spelt = re.sub(r" (GMT|UTC)$", "", text.strip())
    with suppress(ValueError):
        return datetime.fromisoformat(spelt.upper())
    for day, time in product(_DAYS, _TIMES):
        with suppress(ValueError):
            return datetime.strptime(spelt, f"{day} {time}")
    with suppress(ValueError, OverflowError):
        from email.utils import parsedate_to_datetime  # Slow to import, and traces never need it.

        return parsedate_to_datetime(text)
    return None


def usable_url(url: str) -> str:
    """`urlsplit` takes a host that was scrubbed to `[REDACTED]` for a bad IPv6 address."""
    try:
        urlsplit(url)
    except ValueError:
        return quote(url, safe="/:?&=%")
    return url


def header_map(headers: Any) -> dict[str, str]:
    """From a mapping to values or to lists of them, a list of pairs, or HAR's names and values."""
    if not isinstance(headers, dict | list | None):
        raise InputError("the headers are neither a mapping nor a list")
    found: dict[str, str] = {}
    for pair in headers.items() if isinstance(headers, dict) else headers or ():
        match pair:
            case {"name": name, "value": value} | [name, value]:
                name, value = plain_text(name).lower(), plain_text(value)
                found[name] = f"{found[name]}, {value}" if name in found else value
            case _:
                raise InputError("a header lacks its name or its value")
    return found


def plain_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(plain_text(each) for each in value if not isinstance(each, list))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)


def status_code(status: Any) -> int | None:
    """From `200` or `"200 OK"`. Browsers write 0 for a request that got no reply."""
    found = _STATUS.match(plain_text(status))
    return int(found[0]) if found else None


def unpacked(value: Any) -> Any:
    """Logs often keep JSON in a string, and exports may wrap that in another."""
    while isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        try:
            value = parse(value.encode())
        except DecodeError:
            break
    return value


def mapping(value: Any) -> Json:
    value = unpacked(value)
    return value if isinstance(value, dict) else {}


def mappings(value: Any) -> list[Json]:
    """The objects in an array."""
    value = unpacked(value)
    return [each for each in map(mapping, value) if each] if isinstance(value, list) else []


def first(record: Json, *names: str) -> Any:
    """The value of the first of these fields that is filled."""
    return next((record[name] for name in names if record.get(name) not in (None, "")), None)


def text(value: Any) -> str | None:
    return str(value) if isinstance(value, str | int | float) and value != "" else None


def number(value: Any) -> float | None:
    """A count or a duration, which OTLP, CSV and ClickHouse write as text."""
    if value is None:
        return None
    with suppress(TypeError, ValueError, OverflowError):
        if 0 <= float(value) < 2**53:
            return float(value)
    return None


def labels_of(values: Json | None) -> dict[str, str]:
    """The labels that have a plain value. A list, as of tags, is joined in sorted order."""
    labels = {}
    for name, value in (values or {}).items():
        if isinstance(value, list):
            value = ",".join(sorted(filter(None, map(text, value))))
        if label := text(value):
            labels[name] = label
    return labels
