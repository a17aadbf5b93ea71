"""Langfuse's observations, from its blob export, its API or its export of a table."""

import re
from functools import lru_cache
from typing import Any

from cacheproof.conformance.traces.importers.logs.calls import LoggedCall, object_in, start_of
from cacheproof.conformance.traces.importers.logs.messages import chat_messages, chat_tools
from cacheproof.conformance.traces.importers.logs.usage import (
    counts_from,
    counts_in,
    format_of_usage,
)
from cacheproof.conformance.traces.importers.values import (
    first,
    mapping,
    mappings,
    number,
    unpacked,
)
from cacheproof.wire.codecs.json import Json, dumps
from cacheproof.wire.exchange import Exchange, Part
from cacheproof.wire.formats.billing import Counts

DROPS = "It has no headers and no cache key, and its input is what the integration chose to send."

# The other parameters include defaults that were never sent.
_SETTINGS = (
    "reasoning_effort",
    "reasoning",
    "thinking",
    "tool_choice",
    "service_tier",
    "verbosity",
)
_RESPONSES_ITEMS = ("function_call", "function_call_output", "reasoning")


def recognises(record: Any) -> bool:
    match record:
        case {"type": _, "start_time": _, "trace_id": _} | {
            "type": _,
            "startTime": _,
            "traceId": _,
        }:
            return True
    return False


def read(record: Any) -> list[Exchange]:
    row = _snake_case(mapping(record))
    ts = start_of(row, "start_time")
    return call_of(ts, row).exchanges() if str(row.get("type")).upper() == "GENERATION" else []


def call_of(ts: float, row: Json) -> LoggedCall:
    """The call that one observation records. `row` has the field names of the blob export."""
    parameters = mapping(row.get("model_parameters"))
    body = _request(unpacked(row.get("input")))
    body = {name: unpacked(parameters[name]) for name in _SETTINGS if name in parameters} | body
    usage = _usage(object_in(row, "usage_details") or mapping(row.get("usage")))
    unrecorded: list[Part] = ["cache_key"]
    # Only a whole request shows that what it lacks was not sent.
    if "model" not in body:
        if "cache_control" not in dumps(body):
            unrecorded.append("markers")
        if "tools" not in body:
            unrecorded.append("tools")
    reply = mapping(row.get("output"))
    return LoggedCall(
        ts=ts,
        end=row.get("end_time"),
        model=first(row, "provided_model_name", "model"),
        body=body,
        reply=reply if "usage" in reply else None,
        usage=usage,
        status=500 if row.get("level") == "ERROR" and not usage else 200,
        conversation=row.get("session_id"),
        labels={
            "user": row.get("user_id"),
            "project": row.get("project_id"),
            "environment": row.get("environment"),
            "name": first(row, "trace_name", "name"),
            "prompt": row.get("prompt_name"),
            "tags": unpacked(first(row, "tags", "trace_tags")),
        },
        unrecorded=unrecorded,
        origin=row.get("name"),
    )


def _request(given: Any) -> Json:
    """The request in an observation's input. The input is a request, or only its messages."""
    body = dict(given) if isinstance(given, dict) else {"messages": given}
    messages = mappings(body.get("messages"))
    if any(each.get("type") in _RESPONSES_ITEMS for each in messages) or _has_input_text(messages):
        body["input"] = body.pop("messages")
    elif messages:
        # LangChain's handler lists the tools as messages at the end.
        tools = [each["content"] for each in messages if _is_tool_definition(each)]
        body["messages"] = chat_messages([m for m in messages if not _is_tool_definition(m)])
        if tools:
            body["tools"] = chat_tools(tools)
    return body


def _has_input_text(messages: list[Json]) -> bool:
    contents = (each["content"] for each in messages if isinstance(each.get("content"), list))
    parts = (part for content in contents for part in mappings(content))
    return any(part.get("type") in ("input_text", "output_text") for part in parts)


def _is_tool_definition(message: Json) -> bool:
    is_tool = message.get("role") == "tool" and "tool_call_id" not in message
    return is_tool and isinstance(message.get("content"), dict)


def _usage(details: Json) -> Counts | None:
    """A provider's own object, or Langfuse's counters, of which each token is in one."""
    if format_of_usage(details):
        return counts_in(details)

    def total_of(pattern: str) -> float | None:
        names = _fitting(pattern, tuple(details))
        return sum([number(details[name]) or 0 for name in names]) if names else None

    output = total_of("^output")
    total = number(details.get("total"))
    prompt = total - (output or 0) if total else total_of("^input|^cache")
    # Where LangChain splits the writes by lifetime, it sets their sum to 0.
    writes = total_of("(cache_creation|cache_write)(?!.*ephemeral)"), total_of("ephemeral")
    write = max((count for count in writes if count is not None), default=None)
    return counts_from(prompt, total_of("cached|cache_read"), write, total_of("1h"), output)


@lru_cache(maxsize=256)  # The rows of a log have the same counters.
def _fitting(pattern: str, names: tuple[str, ...]) -> list[str]:
    return [name for name in names if re.search(pattern, name)]


def _snake_case(record: Json) -> Json:
    """The API and the table's export spell the same fields in camel case."""
    return {_in_snake_case(name): value for name, value in record.items()}


@lru_cache(maxsize=256)
def _in_snake_case(name: str) -> str:
    return re.sub("(?=[A-Z])", "_", name).lower()
