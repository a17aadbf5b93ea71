"""A batch request, as the model calls that it holds."""

import re
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from cacheproof.wire.codecs import json
from cacheproof.wire.errors import MalformedRequest
from cacheproof.wire.exchange import Exchange
from cacheproof.wire.formats.fields import dig

_BATCH = re.compile(r"(/messages)/batches/?$|:batchGenerateContent$")


def batch_items(exchange: Exchange) -> list[Exchange] | None:
    """None if it is no batch of Anthropic's or Gemini's. One that names a file has no items."""
    if "batch" not in exchange.url or exchange.method.upper() != "POST":
        return None
    address = urlsplit(exchange.url)
    found = _BATCH.search(address.path)
    if not found:
        return None
    try:
        body = json.parse(exchange.text)
    except msgspec.DecodeError as error:
        raise MalformedRequest(f"the body is no JSON object: {error}") from None
    if found[1]:
        suffix, field, items = "/messages", "params", dig(body, "requests")
    else:
        config = dig(body, "batch", "inputConfig") or dig(body, "batch", "input_config")
        suffix, field, items = ":generateContent", "request", dig(config, "requests", "requests")
    url = address._replace(path=address.path[: found.start()] + suffix).geturl()
    bodies: list[Any] = [dig(item, field) for item in items] if isinstance(items, list) else []
    raw = map(json.raw, bodies)
    return [replace(exchange, url=url, body=each, response=None, duration_s=None) for each in raw]
