"""Any other log whose lines have a model and a provider's usage object."""

from typing import Any

from cacheproof.conformance.traces.importers.logs.calls import LoggedCall
from cacheproof.conformance.traces.importers.logs.usage import counts_of, readable_usage
from cacheproof.conformance.traces.importers.values import first, mapping, text, time_at
from cacheproof.wire.codecs.json import Json
from cacheproof.wire.errors import InputError
from cacheproof.wire.exchange import Exchange

DROPS = "It has no requests, so it shows where a loss began but not why."

_TIMES = ("ts", "timestamp", "time")
_REPLY_FIELDS = {"content", "choices", "output", "candidates"}


def recognises(record: Any) -> bool:
    line = _with_reply(record)
    is_fixture = line.keys() & _REPLY_FIELDS and not first(line, *_TIMES)
    has_usage = line.get("model") and counts_of(readable_usage(_usage(line))).total
    return bool(has_usage) and "body" not in line and not is_fixture


def read(record: Any) -> list[Exchange]:
    line = _with_reply(record)
    if not _usage(line):
        return []
    if not line.get("model"):
        raise InputError("it has usage but no `model`")
    return LoggedCall(
        ts=time_at("ts", first(line, *_TIMES, "created_at", "created")),
        model=line["model"],
        provider=line.get("provider"),
        address=line.get("url"),
        reply_id=line.get("id"),
        usage=readable_usage(_usage(line)),
        conversation=first(line, "conversation", "conversation_id", "session_id"),
        account=text(line.get("account")),
        labels={name: line.get(name) for name in ("user", "team", "project", "tags")}
        | mapping(line.get("labels")),
    ).exchanges()


def _with_reply(record: Any) -> Json:
    line = mapping(record)
    return line | mapping(line.get("response"))


def _usage(line: Json) -> Json:
    return mapping(first(line, "usage", "usageMetadata", "usage_metadata"))
