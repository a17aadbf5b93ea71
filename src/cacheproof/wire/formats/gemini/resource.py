"""Gemini's `cachedContents`: what a request asks of one, and how one is described."""

from datetime import UTC, datetime

from cacheproof.wire.codecs.json import Json
from cacheproof.wire.errors import MalformedRequest, Refusal

NOT_FOUND = Refusal(403, "CachedContent not found (or permission denied)")
OWN_HEAD = Refusal(
    400,
    "CachedContent can not be used with GenerateContent request setting system_instruction, "
    "tools or tool_config.",
)


def too_small(tokens: int, minimum: int) -> Refusal:
    counts = f"total_token_count={tokens}, min_total_token_count={minimum}"
    return Refusal(400, f"Cached content is too small. {counts}")


def expiry(fields: Json, now: float) -> float:
    """When a resource is to expire. An hour from now, unless the request says otherwise."""
    try:
        if "expireTime" in fields:
            expires = datetime.fromisoformat(fields["expireTime"]).timestamp()
        else:
            expires = now + float(fields.get("ttl", "3600s").removesuffix("s"))
        _time(expires)
    except (AttributeError, TypeError, ValueError, OverflowError, OSError):
        raise MalformedRequest("ttl or expireTime: not a duration or a time") from None
    return expires


def describe(name: str, model: str, tokens: int, created: float, expires: float) -> Json:
    return {
        "name": f"cachedContents/{name}",
        "model": f"models/{model}",
        "createTime": _time(created),
        "updateTime": _time(created),
        "expireTime": _time(expires),
        "usageMetadata": {"totalTokenCount": tokens},
    }


def listing(descriptions: list[Json]) -> Json:
    return {"cachedContents": descriptions}


def _time(ts: float) -> str:
    return datetime.fromtimestamp(ts, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
