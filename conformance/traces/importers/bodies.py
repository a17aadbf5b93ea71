"""Gets at the bytes of a request or a reply, however its recorder wrapped them."""

from base64 import b64decode
from typing import Any

import msgspec

from cacheproof.conformance.traces.files import compression_of
from cacheproof.wire.codecs.compression import plain_body
from cacheproof.wire.codecs.json import Json, parse
from cacheproof.wire.errors import InputError


def body_of(message: Json, content_encoding: str | None = None) -> bytes:
    try:
        data = _stored(message)
    except (ValueError, TypeError, msgspec.DecodeError) as error:
        raise InputError(f"a body is not encoded as the recording says: {error}") from None
    # Recorders drop or scrub the header, or keep it over a body that they have decompressed.
    encoding = compression_of(data) or (None if _is_text(data) else content_encoding)
    return plain_body(data, encoding)


def _stored(message: Json) -> bytes:
    match message:
        case {"parsed_body": value} | {"json_body": value} if value is not None:
            return msgspec.json.encode(value)
        case {"postData": {"text": _} as content} | {"content": {"text": _} as content}:
            return _har_content(content)
        case (
            {"body": str(text), "bodyEncoding": "base64"}  # OpenCode
            | {"body": str(text), "body_encoding": "base64"}  # httpmock, as Harness writes it
            | {"body_base64": str(text)}  # httpmock's own spelling, assumed
        ):
            return b64decode(text)
        case {"body": str(text)} if text.startswith("base64:"):  # Datadog's test agent
            return b64decode(text.removeprefix("base64:"))
        case {"body": body} | {"content": str() | bytes() as body}:  # vcrpy's older httpx stub
            return _unwrapped(body)
    return b""


def _unwrapped(body: Any) -> bytes:
    match body:
        case None | bytes():
            return body or b""
        case str():
            return body.encode()
        # `raw_gzip` is assumed to be how VCR for R spells it.
        case {"base64_string": str(text)} | {"raw_gzip": str(text)}:
            return b64decode(text)
        case {"type": "none" | "text" | "json" | "binary" as kind}:  # Cassetter
            content = body.get("content")
            return bytes.fromhex(content) if kind == "binary" else _unwrapped(content)
        case {"string": inner} | {"args": inner} | {"state": [inner, *_]}:
            return _unwrapped(inner)  # `args` is a pickled iterator, and `state` a pickled BytesIO.
        case [str() | bytes() | list(), *_]:
            return b"".join(map(_unwrapped, body))
    return msgspec.json.encode(body)


def _har_content(content: Json) -> bytes:
    text = _unwrapped(content["text"])
    is_base64 = content.get("encoding") == "base64"
    if text.startswith(b'["'):  # Polly.js lists a compressed reply's chunks, at first in hex.
        return b"".join(map(b64decode if is_base64 else bytes.fromhex, parse(text)))
    return b64decode(text) if is_base64 else text


def _is_text(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
