"""Claude Code's transcripts, in `~/.claude/projects`.

Every version logs each reply with its usage. Recent ones also log each request, as a shape (tools
and system prompt) and a list of hashes of messages.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw

from cacheproof.conformance.traces.importers.logs.calls import LoggedCall, start_of
from cacheproof.conformance.traces.importers.values import (
    first,
    mapping,
    mappings,
    number,
    plain_text,
    seconds,
)
from cacheproof.wire.codecs.json import Json, parse
from cacheproof.wire.exchange import Exchange, Undecoded
from cacheproof.wire.formats.fields import dig

DROPS = "It leaves out side calls such as summaries, and older versions record no requests."

_CLOUDS = {"msg_bdrk": "bedrock", "msg_vrtx": "vertex"}
_TYPES = ("user", "assistant", "api-request-route", "queue-operation")


def recognises(record: Any) -> bool:
    return isinstance(record, dict) and "sessionId" in record and record.get("type") in _TYPES


class Transcript:
    def __init__(self) -> None:
        self._shapes: dict[str, dict[str, list[Raw]]] = {}
        self._messages: dict[str, Raw] = {}
        self._hashes: list[str] = []
        """The messages of the latest request."""
        self._requests: dict[str, tuple[Json, list[str]]] = {}
        """Those that have no reply yet, by id."""
        self._replies: dict[str, list[Json]] = {}
        """The content of each reply, by its id."""
        self._reply_after: dict[str, list[Json]] = {}
        """The same, by the hash of the message that it answers."""
        self._asked_at: float | None = None
        self._compactions = 0

    def read(self, record: Any) -> Iterator[Exchange]:
        match record:
            case {"type": "api-request-shape", "shapeHash": str(key), "shape": dict(shape)}:
                self._shapes[key] = {
                    name: _encoded(shape.get(name)) for name in ("tools", "system")
                }
            case {"type": "api-request-blob", "hash": str(key), "message": dict(message)}:
                self._messages[key] = Raw(msgspec.json.encode(message))
            case {"type": "api-request", "id": str(key), "tail": list(tail)}:
                self._hashes = self._hashes[: int(number(record.get("keep")) or 0)]
                self._hashes += map(str, tail)
                self._find_replies()
                self._requests[key] = (record, self._hashes)
            case {"type": "user"}:
                self._asked_at = seconds(record.get("timestamp"))
            case {"type": "system", "subtype": "compact_boundary"}:
                self._compactions += 1
            case {"type": "assistant", "message": {"id": str(key)} as message}:
                # Each block of a reply has a line of its own, with the whole usage.
                is_first = key not in self._replies
                content = self._replies.setdefault(key, [])
                content += mappings(message.get("content"))
                if is_first and message.get("model") != "<synthetic>":
                    yield from self._exchanges(record, content)

    def _find_replies(self) -> None:
        """A reply that is sent back as it came has no blob."""
        for before, key in zip(self._hashes, self._hashes[1:], strict=False):
            if key not in self._messages and before in self._reply_after:
                message = {"role": "assistant", "content": self._reply_after[before]}
                self._messages[key] = Raw(msgspec.json.encode(message))

    def _exchanges(self, line: Json, content: list[Json]) -> Iterator[Exchange]:
        message = line["message"]
        request, hashes = self._requests.pop(str(line.get("requestRef")), ({}, []))
        if hashes:
            self._reply_after[hashes[-1]] = content
        answered_at = start_of(line, "timestamp")
        asked_at, self._asked_at = seconds(request.get("timestamp")) or self._asked_at, None
        body = self._body(request, hashes)
        # Without the request, only a new name can show that the history began again.
        thread = (line.get("sessionId"), line.get("agentId"), None if body else self._compactions)
        call = LoggedCall(
            ts=asked_at or answered_at,
            model=first(line, "requestedModel") or message.get("model"),
            provider=_CLOUDS.get(message["id"][:8]),
            format="anthropic-messages",
            reply=message,
            conversation="/".join(str(part) for part in thread if part),
            labels={"project": line.get("cwd"), "branch": line.get("gitBranch")},
        )
        for exchange in call.exchanges():
            if body:
                exchange.body, exchange.unrecorded = body, frozenset({"headers"})
                exchange.headers = {"anthropic-beta": plain_text(dig(request, "params", "betas"))}
            yield exchange

    def _body(self, request: Json, hashes: list[str]) -> Undecoded | None:
        """Its messages are shared with the other requests, so a long session stays small."""
        shape = self._shapes.get(str(request.get("shapeHash")))
        if shape is None or not hashes or not all(key in self._messages for key in hashes):
            return None
        arrays = {name: list(elements) for name, elements in shape.items()}
        arrays["messages"] = [self._messages[key] for key in hashes]
        fields = {
            name: _encoded(value) if isinstance(value, list) else value
            for name, value in mapping(request.get("params")).items()
            if name != "betas"
        }
        for marker in mappings(request.get("cacheControl")):
            match marker:
                case {"path": [str(name), int(index), *inner]} if dig(arrays, name, index):
                    arrays[name][index] = _marked(arrays[name][index], inner, marker.get("value"))
                case _:
                    return None
        return fields | arrays


def _encoded(elements: Any) -> list[Raw]:
    return [Raw(msgspec.json.encode(each)) for each in mappings(elements)]


def _marked(element: Raw, path: list[Any], marker: Any) -> Raw:
    value = parse(element)
    if path[:1] == ["content"] and isinstance(value.get("content"), str):
        value["content"] = [{"type": "text", "text": value["content"]}]
    block = dig(value, *path)
    if isinstance(block, dict):
        block["cache_control"] = marker
    return Raw(msgspec.json.encode(value))
