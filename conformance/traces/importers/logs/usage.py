"""Usage objects, whose shape in a log need not be that of the request."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from cacheproof.conformance.traces.importers.values import number
from cacheproof.wire.codecs.json import Json
from cacheproof.wire.exchange import Response
from cacheproof.wire.formats.fields import present
from cacheproof.wire.formats.messages import Reply
from cacheproof.wire.formats.replies import ReplyReader, read_usage, write_reply
from cacheproof.wire.routes import Format, Route
from cacheproof.wire.usage import Usage

_TELLTALE_FIELDS: dict[str, Format] = {
    "prompt_tokens": "openai-chat",
    "input_tokens_details": "openai-responses",
    "input_tokens": "anthropic-messages",
    "inputTokens": "bedrock-converse",
    "promptTokenCount": "gemini",
}
# Each framework spells the counters in its own way. These fit names without case or punctuation.
_COUNTERS = {
    "total": re.compile(r"^(?:input|prompt)token(?:s|count)$"),
    "read": re.compile(r"(?<!un)(?<!non)cached|cacheread|cachehit"),
    "write": re.compile(r"cachewrite|cachecreation"),
    "write_long": re.compile(r"ephemeral1h"),
    "output": re.compile(r"^(?:output|completion|candidates)token(?:s|count)$"),
}


def format_of_usage(usage: Json | None) -> Format | None:
    return next((fmt for field, fmt in _TELLTALE_FIELDS.items() if field in (usage or {})), None)


def counts_of(usage: Json | None) -> Usage:
    """What a usage object of any format says. Its total is 0 if it says nothing."""
    format = format_of_usage(usage)
    return (format and usage and read_usage(format, usage)) or Usage(0)


def usage_in(format: Format, usage: Json | None) -> Json | None:
    """The same counts, as a host of that format would report them."""
    usage = readable_usage(usage)
    counts = counts_of(usage)
    if not counts.total:
        return None
    if format_of_usage(usage) == format:
        return usage
    if format == "openai-chat":
        return chat_usage(counts.total, counts.read, counts.write, counts.write_long, counts.output)
    reply = Reply(id="", model="", usage=counts)
    [document] = write_reply(Route(format), reply, style="writes", stream=False).chunks
    return response_of(format, document).usage


def readable_usage(usage: Json | None) -> Json | None:
    """A provider's own object stays. A framework's, such as LangChain's, takes Chat's form."""
    usage = {name: _with_numbers(value) for name, value in (usage or {}).items()}
    own = counts_of(usage)
    if own.read or own.write:
        return usage
    respelt = usage_by_names(usage)
    found = counts_of(respelt)
    return respelt if found.read or found.write or not own.total else usage


def usage_by_names(counters: Json) -> Json | None:
    """From counters in any spelling: `cachedInputTokens`, `cache_read.input_tokens` and so on."""
    counts = list(_flattened(counters))

    def largest(names: re.Pattern[str]) -> int | None:
        """The largest count with such a name. The others are its parts, or repeat it."""
        return max((count for name, count in counts if names.search(name)), default=None)

    return chat_usage(**{counter: largest(names) for counter, names in _COUNTERS.items()})


def _flattened(counters: Json, prefix: str = "") -> Iterator[tuple[str, int]]:
    for name, value in counters.items():
        path = prefix + re.sub(r"[\W_]", "", str(name)).lower()
        if isinstance(value, dict):
            yield from _flattened(value, path)
        elif (count := _count(value)) is not None:
            yield path, count


def chat_usage(total: Any, read: Any, write: Any, write_long: Any, output: Any) -> Json | None:
    """Chat's usage object from a log's counters. A missing counter is left out, not set to 0."""
    total, read, write, write_long, output = map(_count, (total, read, write, write_long, output))
    if total is None:
        return None
    cached = (read or 0) + (write or 0)
    # Some instrumentors follow Anthropic, and leave cached tokens out of the total.
    if total < cached:
        total += cached
    details = present(cached_tokens=read, cache_write_tokens=write)
    if write_long:
        details["cache_creation_token_details"] = {"ephemeral_1h_input_tokens": write_long}
    return present(
        prompt_tokens=total, completion_tokens=output, prompt_tokens_details=details or None
    )


def response_of(format: Format, reply: Any) -> Response:
    """What a logged reply says, be it a document, a list of events or a stream's text."""
    reader = ReplyReader(Route(format))
    if isinstance(reply, dict | list):
        reply = msgspec.json.encode(reply)
    if isinstance(reply, str | bytes):
        reader.feed(reply.encode() if isinstance(reply, str) else reply)
    return reader.response()


def _with_numbers(value: Any) -> Any:
    """The usage with its counts as numbers. A database's export may write them as text."""
    if isinstance(value, dict):
        return {name: _with_numbers(each) for name, each in value.items()}
    return _count(value) if isinstance(value, str) and value.isdecimal() else value


def _count(value: Any) -> int | None:
    count = number(value)
    return None if count is None else int(count)
