"""Times, URLs, headers and statuses, in all the shapes that recorders give them."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlsplit

from cacheproof.wire.errors import InputError

_LATEST_S = 1e11  # The year 5138 in seconds, and 1973 in milliseconds.


def seconds(value: Any) -> float | None:
    """Seconds since the epoch, from a count of them or of smaller units, or an ISO or HTTP date."""
    with suppress(TypeError, ValueError, OverflowError):
        count = float(value)
        scaled = (count / per_second for per_second in (1, 1e3, 1e6, 1e9))
        return next((each for each in scaled if 0 <= each < _LATEST_S), None)
    moment = _date(value) if isinstance(value, str) else None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None


def _date(text: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(re.sub(r" (GMT|UTC)$", "", text.strip()).upper())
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
    found = re.match(r"[1-5]\d\d\b", plain_text(status), re.ASCII)
    return int(found[0]) if found else None
