"""The small replies around model calls: model lists, token counts and WebSocket errors."""

import re
from base64 import b64decode
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from cacheproof.wire.codecs.json import Json, parse, raw
from cacheproof.wire.errors import MalformedRequest
from cacheproof.wire.exchange import Exchange
from cacheproof.wire.formats.fields import dig
from cacheproof.wire.routes import Format

_MODELS = re.compile(r"/models(?:/(?P<model>[^:]+?))?/?$")

# A host serves any model id. These are only for clients that insist on picking from a list.
_LISTED = {
    "anthropic": ("claude-opus-5-5", "claude-sonnet-4-6", "claude-haiku-4-5"),
    "google": ("gemini-2.5-pro", "gemini-2.5-flash"),
    "openai": ("gpt-5.6-luna", "gpt-5.5", "gpt-4.1"),
}


def write_models(url: str, headers: dict[str, str]) -> Json | None:
    """The list or the one model that a GET of `url` asks for, or None if it asks for neither."""
    path = unquote(urlsplit(url).path)
    found = _MODELS.search(path)
    if found is None:
        return None
    # All three vendors use this one path, so the headers have to tell them apart.
    if "anthropic-version" in headers:
        vendor = "anthropic"
    else:
        vendor = "google" if "x-goog-api-key" in headers or "/v1beta" in path else "openai"
    if found["model"]:
        return _model(vendor, found["model"])
    names = _LISTED[vendor]
    models = [_model(vendor, name) for name in names]
    if vendor == "anthropic":
        return {"data": models, "has_more": False, "first_id": names[0], "last_id": names[-1]}
    return {"models": models} if vendor == "google" else {"object": "list", "data": models}


def _model(vendor: str, name: str) -> Json:
    if vendor == "anthropic":
        dates = {"created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"}
        return {"type": "model", "id": name, "display_name": name, **dates}
    if vendor == "google":
        methods = ["generateContent", "countTokens", "createCachedContent"]
        return {"name": f"models/{name}", "supportedGenerationMethods": methods}
    return {"object": "model", "id": name, "created": 0, "owned_by": "cacheproof"}


def counted_request(exchange: Exchange) -> Exchange:
    """The request whose tokens are to be counted, which Bedrock and Gemini put in a wrapper."""
    try:
        body = parse(exchange.text)
        if encoded := dig(body, "input", "invokeModel", "body"):
            url = exchange.url.replace("/count-tokens", "/invoke")
            return replace(exchange, url=url, body=Raw(b64decode(encoded)))
    except (msgspec.DecodeError, ValueError, TypeError) as error:
        raise MalformedRequest(f"the body cannot be read: {error}") from None
    inner = dig(body, "input", "converse") or dig(body, "generateContentRequest")
    return replace(exchange, body=raw(inner)) if inner else exchange


def write_count(format: Format, tokens: int) -> Json:
    match format:
        case "gemini":
            return {"totalTokens": tokens}
        case "bedrock-converse":
            return {"inputTokens": tokens}
        case "openai-responses":
            return {"object": "response.input_tokens", "input_tokens": tokens}
    return {"input_tokens": tokens}


def write_error_frame(status: int, body: bytes) -> bytes:
    """The one WebSocket event that carries an error's status and body."""
    return msgspec.json.encode({"type": "error", "status": status} | parse(body))
