"""LiteLLM's `StandardLoggingPayload`, and the rows of its spend log."""

import re
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import replace

from cacheproof.conformance.traces.importers.logs.calls import LoggedCall, object_in, start_of
from cacheproof.conformance.traces.importers.logs.usage import counts_from, counts_in
from cacheproof.conformance.traces.importers.values import (
    first,
    mapping,
    status_code,
    text,
    unpacked,
    usable_url,
)
from cacheproof.wire.codecs.json import Json, dumps
from cacheproof.wire.exchange import Exchange, Part
from cacheproof.wire.formats.billing import Counts, tariff_with
from cacheproof.wire.formats.fields import dig
from cacheproof.wire.routes import Format

DROPS = (
    "It has the client's request, not the one that LiteLLM sent on. The logging payload lacks"
    " a system prompt in blocks and Chat's cache key, and the spend log cuts long texts."
)

_CALL_TYPES: dict[str, Format] = {
    r"a?completion": "openai-chat",
    r"a?responses": "openai-responses",
    r"a?anthropic_messages": "anthropic-messages",
}
# The shape of these requests varies, so only their usage is read. A failed call may have no type.
_OTHER_MODEL_CALLS = re.compile(r"a?generate_content.*|.*pass_?through.*|")
_OWN_FIELDS = ("litellm_metadata", "metadata", "secret_fields", "litellm_call_id")
_LABELS = {
    "user": ("end_user", "user", "user_api_key_user_id"),
    "team": ("user_api_key_team_alias", "team_id", "user_api_key_team_id"),
    "project": ("user_api_key_project_alias", "user_api_key_project_id"),
    "organization": ("user_api_key_org_alias", "organization_id", "user_api_key_org_id"),
    "key": ("user_api_key_alias",),
    "alias": ("model_group",),
}


def recognises(record: Any) -> bool:
    return isinstance(record, dict) and {"call_type", "startTime"} <= record.keys()


def read(row: Any) -> list[Exchange]:
    ts, call_type = start_of(row, "startTime"), text(row.get("call_type")) or ""
    format = next((fmt for name, fmt in _CALL_TYPES.items() if re.fullmatch(name, call_type)), None)
    is_from_own_cache = str(row.get("cache_hit")).lower() == "true"
    if is_from_own_cache or not (format or _OTHER_MODEL_CALLS.fullmatch(call_type)):
        return []
    metadata, reply = object_in(row, "metadata"), mapping(row.get("response"))
    usage = _usage(row, metadata, reply)
    body, unrecorded = _request(row, format, usage) if format else (None, [])
    provider = text(row.get("custom_llm_provider"))
    error = mapping(row.get("error_information") or metadata.get("error_information"))
    has_failed = row.get("status") == "failure"
    return LoggedCall(
        ts=ts,
        end=row.get("endTime"),
        model=(text(row.get("model")) or "").removeprefix(f"{provider}/"),
        provider=provider,
        address=row.get("api_base"),
        format=format,
        body=body,
        reply_id=reply.get("id") or first(row, "request_id", "id"),
        usage=usage,
        service_tier=reply.get("service_tier"),
        status=(status_code(error.get("error_code")) or 500) if has_failed else 200,
        conversation=row.get("session_id"),
        account=_deployment(row),
        labels=_labels(row, metadata),
        unrecorded=unrecorded,
    ).exchanges()


def _request(row: Json, format: Format, counts: Counts | None) -> tuple[Json | None, list[Part]]:
    """The client's request, and what may be missing from it."""
    unrecorded: list[Part] = []
    if stored := mapping(row.get("proxy_server_request")):
        sent = mapping(stored.get("body")) or stored
        body = {name: value for name, value in sent.items() if name not in _OWN_FIELDS}
        unrecorded.append("key_order")  # Postgres sorts the keys of `jsonb`.
    else:
        field = "input" if format == "openai-responses" else "messages"
        body = mapping(row.get("model_parameters")) | {field: unpacked(row.get("messages"))}
        # A system prompt that is a string is logged as the first message.
        if format == "anthropic-messages" and dig(body, "messages", 0, "role") != "system":
            unrecorded.append("system")
        if format == "openai-chat" and "prompt_cache_key" not in body:
            unrecorded.append("cache_key")
    written = dumps(body)
    if '"redacted-by-litellm"' in written:
        return None, []
    if "litellm_truncated" in written or "base64_data truncated" in written:
        unrecorded.append("text")
    # LiteLLM can add breakpoints, and those of a system prompt go unlogged with it.
    if counts and (counts.usage.read or counts.usage.write) and "cache_control" not in written:
        unrecorded.append("markers")
    return body, unrecorded


def _usage(row: Json, metadata: Json, reply: Json) -> Counts | None:
    counted = mapping(metadata.get("usage_object")) or mapping(reply.get("usage"))
    if "prompt_tokens" not in counted and (counts := counts_in(counted)):
        return counts
    counted = counted or mapping(metadata.get("additional_usage_values"))
    details = mapping(counted.get("prompt_tokens_details"))
    counts = counts_from(
        counted.get("prompt_tokens") or row.get("prompt_tokens"),
        first(counted | details, "cached_tokens", "cache_read_input_tokens"),
        first(counted | details, "cache_write_tokens", "cache_creation_input_tokens"),
        dig(details, "cache_creation_token_details", "ephemeral_1h_input_tokens"),
        counted.get("completion_tokens") or row.get("completion_tokens"),
    )
    return counts and replace(counts, tariff=tariff_with(counts.tariff, counted))


def _deployment(row: Json) -> str | None:
    """A name for the deployment that served the call.

    Each deployment may have a key or a region, and so a cache, of its own.
    """
    if model_id := text(row.get("model_id")):
        return f"deployment {model_id[:12] if len(model_id) == 64 else model_id}"
    return urlsplit(usable_url(text(row.get("api_base")) or "")).hostname


def _labels(row: Json, metadata: Json) -> Json:
    fields = metadata | row
    labels = {label: first(fields, *names) for label, names in _LABELS.items()}
    tags = unpacked(row.get("request_tags"))
    if isinstance(tags, list):
        labels["tags"] = [tag for tag in tags if not str(tag).startswith("User-Agent: ")]
    return mapping(metadata.get("spend_logs_metadata")) | labels
