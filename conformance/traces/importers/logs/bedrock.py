"""Amazon Bedrock's model invocation log, from S3 or from CloudWatch."""

import re
from typing import Any

from cacheproof.conformance.traces.importers.logs.calls import LoggedCall, start_of
from cacheproof.conformance.traces.importers.logs.usage import chat_usage
from cacheproof.conformance.traces.importers.values import first, mapping, number, text
from cacheproof.wire.codecs.json import Json
from cacheproof.wire.exchange import Exchange
from cacheproof.wire.formats.fields import dig
from cacheproof.wire.routes import Format

DROPS = "It has no headers, and no body that was moved to S3."

_STATUSES = {"ValidationException": 400, "AccessDeniedException": 403, "ThrottlingException": 429}
# An application's own profile has only an id, which says nothing without its ARN.
_ARN_BEFORE_MODEL = re.compile(r"^arn:.*:(?:inference-profile|foundation-model)/")


def recognises(record: Any) -> bool:
    return _invocation(record).get("schemaType") == "ModelInvocationLog"


def read(record: Any) -> list[Exchange]:
    if "message" in mapping(record) and not recognises(record):
        return []  # Bedrock tests its access to a log group by writing a sentence to it.
    entry = _invocation(record)
    ts = start_of(entry, "timestamp")
    sent, answered = mapping(entry.get("input")), mapping(entry.get("output"))
    body, error = mapping(sent.get("inputBodyJson")), text(entry.get("errorCode"))
    model = _ARN_BEFORE_MODEL.sub("", text(entry.get("modelId")) or "")
    if (body and "messages" not in body) or re.search("embed|rerank", model):
        return []
    is_converse = str(entry.get("operation")).startswith("Converse")
    region = text(entry.get("region")) or "unknown"
    return LoggedCall(
        ts=ts,
        model=model,
        provider="bedrock",
        format="bedrock-converse" if is_converse else _invoked_format(body, model),
        body=body,
        reply=answered.get("outputBodyJson"),
        reply_id=entry.get("requestId"),
        usage=_usage(sent, answered),
        status=_STATUSES.get(error, 500) if error else 200,
        account=f"{entry.get('accountId')} in {region}",
        labels={
            "identity": dig(entry, "identity", "arn"),
            "region": region,
            "inference_region": entry.get("inferenceRegion"),
            **mapping(entry.get("requestMetadata")),
        },
    ).exchanges()


def _invocation(record: Any) -> Json:
    """CloudWatch keeps the entry as text, under another name in Logs Insights."""
    record = mapping(record)
    return mapping(first(record, "message", "@message")) or record


def _invoked_format(body: Json, model: str) -> Format | None:
    is_claude = "anthropic_version" in body or re.search("claude|inference-profile", model)
    return "anthropic-messages" if is_claude else None


def _usage(sent: Json, answered: Json) -> Json | None:
    read, write = sent.get("cacheReadInputTokenCount"), sent.get("cacheWriteInputTokenCount")
    total = sum(number(count) or 0 for count in (sent.get("inputTokenCount"), read, write))
    return chat_usage(total, read, write, None, answered.get("outputTokenCount"))
