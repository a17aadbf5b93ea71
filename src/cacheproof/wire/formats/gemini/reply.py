"""Writes and reads `generateContent` replies. A stream is a series of such replies."""

import re
from base64 import b64encode
from collections.abc import Iterator
from itertools import groupby

from cacheproof.wire.codecs.json import Json
from cacheproof.wire.errors import Refusal
from cacheproof.wire.formats.fields import deltas, dig, present, tokens
from cacheproof.wire.formats.gemini.request import write_parts
from cacheproof.wire.formats.messages import MessagePart, Reasoning, Reply, Text, ToolCall
from cacheproof.wire.usage import Usage, UsageStyle

_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{3}=)?")
_SIGNATURE = "thoughtSignature"


def write(reply: Reply, style: UsageStyle) -> Json:
    usage, parts = reply.usage or Usage(0), write_parts(reply.parts)
    for part in parts:
        # The SDKs decode a signature from base64.
        if not _BASE64.fullmatch(part.get(_SIGNATURE, "")):
            part[_SIGNATURE] = b64encode(part[_SIGNATURE].encode()).decode()
    finish = "MAX_TOKENS" if reply.cut_short else "STOP"
    return {
        "candidates": [_candidate(parts) | {"finishReason": finish}],
        "usageMetadata": present(
            promptTokenCount=usage.total,
            candidatesTokenCount=usage.output,
            totalTokenCount=usage.total + usage.output,
            cachedContentTokenCount=usage.read or None,
        ),
        "modelVersion": reply.model,
        "responseId": reply.id,
    }


def _candidate(parts: list[Json]) -> Json:
    return {"content": {"role": "model", "parts": parts}, "index": 0}


def split(response: Json) -> Iterator[Json]:
    [candidate] = response["candidates"]
    pieces = []
    for part in candidate["content"]["parts"]:
        *earlier, last = deltas(part.get("text", "")) or [""]
        pieces += [present(text=text, thought=part.get("thought")) for text in earlier]
        pieces.append(part | present(text=last or None))
    names = {name: response[name] for name in ("modelVersion", "responseId")}
    for piece in pieces[:-1]:
        yield {"candidates": [_candidate([piece])]} | names
    yield response | {"candidates": [candidate | _candidate(pieces[-1:])]}


def write_error(refusal: Refusal, style: UsageStyle) -> Json:
    usual = "INVALID_ARGUMENT" if refusal.status < 500 else "INTERNAL"
    status = _STATUSES.get(refusal.status, usual)
    return {"error": {"code": refusal.status, "message": refusal.message, "status": status}}


def read_usage(usage: Json) -> Usage:
    return Usage(
        total=tokens(usage, "promptTokenCount"),
        read=tokens(usage, "cachedContentTokenCount"),
        output=tokens(usage, "candidatesTokenCount") + tokens(usage, "thoughtsTokenCount"),
    )


def facts(event: Json) -> Json:
    """The fields of `Response` in a reply, or in a `cachedContents` resource."""
    return {
        "id": event.get("responseId"),
        "model": event.get("modelVersion") or event.get("model"),
        "usage": event.get("usageMetadata"),
        "error": event.get("error"),
        "name": event.get("name"),
    }


def join(events: list[Json]) -> Json | None:
    candidates = [dig(event, "candidates", 0) for event in events]
    parts = [part for each in candidates for part in dig(each, "content", "parts") or []]
    finish = next(filter(None, (dig(each, "finishReason") for each in candidates)), None)
    return {"candidates": [_candidate(parts) | {"finishReason": finish}]} if finish else None


def read_parts(response: Json) -> Iterator[MessagePart]:
    parts = dig(response["candidates"][0], "content", "parts") or []
    thought = "".join(part.get("text", "") for part in parts if part.get("thought"))
    signature = next((part[_SIGNATURE] for part in parts if _SIGNATURE in part), "")
    if thought or signature:
        yield Reasoning(thought, signature)
    spoken = (part for part in parts if not part.get("thought"))
    for is_call, run in groupby(spoken, lambda part: "functionCall" in part):
        if is_call:
            for call in (part["functionCall"] for part in run):
                yield ToolCall(call["name"], call.get("args", {}), call.get("id", ""))
        elif text := "".join(part.get("text", "") for part in run):
            yield Text(text)


def is_cut_short(response: Json) -> bool:
    return bool(dig(response, "candidates", 0, "finishReason") == "MAX_TOKENS")
