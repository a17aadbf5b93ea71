"""Keeps credentials out of what is written down.

Any header or query parameter may be some gateway's credential, so only those that can bear on the
cache are kept.
"""

import hashlib
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, urlencode, urlsplit

_PUBLIC_QUERY = ("alt", "api-version", "beta")
_PUBLIC_HEADER = re.compile(
    r"^(?:content-type|user-agent|originator|anthropic-version)$|beta|session|affinity|thread"
    r"|conv|window|subagent|cache|routing|turn-metadata|retry-count"
)
_SECRET_NAME = re.compile(r"auth|token|secret|cookie|passw|credential|sig|key")
_SECRET_FIELD = re.compile(
    rb'("(?:[aA]uthorization(?:_token)?|(?:[xX]-)?[aA](?:pi|PI)[-_]?[kK]ey)"\s*:\s*")'
    rb'((?:[^"\\]|\\.)++)'
)
# A shorter value is a placeholder such as "test", which the prompt may well contain by chance.
_SECRET_VALUE = re.compile(r"[\w.~+/=-]{20,}", re.ASCII)


def public_url(url: str) -> str:
    parts = urlsplit(url)
    query = [(name, value) for name, value in parse_qsl(parts.query) if name in _PUBLIC_QUERY]
    host = parts.netloc.rpartition("@")[2]
    return parts._replace(netloc=host, query=urlencode(query), fragment="").geturl()


def public_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {
        name: _printable(value)
        for name, value in headers.items()
        if _PUBLIC_HEADER.search(name.lower()) and not _is_secret(name)
    }


def masked(text: bytes, url: str, headers: Mapping[str, str]) -> bytes:
    """JSON text without the request's own keys, or those that it hands on to an MCP server.

    A key comes back in error messages, and in the prompt of an agent that has read its own `.env`.
    Each gives way to its hash, so that equal prompts stay equal and different ones different.
    """
    text = _SECRET_FIELD.sub(lambda found: found[1] + _stand_in(found[2]), text)
    for name, value in [*headers.items(), *parse_qsl(urlsplit(url).query)]:
        if _is_secret(name) and name.lower() != "cookie":  # A cookie may hold the session's id.
            for secret in _SECRET_VALUE.findall(value):
                text = text.replace(secret.encode(), _stand_in(secret.encode()))
    return text


def _is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(re.sub(r"(cache|routing|affinity).key", "", name.lower())))


def _stand_in(secret: bytes) -> bytes:
    return b"masked-" + hashlib.sha256(secret).hexdigest()[:8].encode()


def _printable(value: str) -> str:
    """Servers hand over a header's stray bytes as surrogates, which JSON cannot hold."""
    return value.encode(errors="replace").decode()
