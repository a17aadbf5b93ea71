"""Puts together the requests that recent versions of Claude Code log.

A request is a shape (the tools and the system prompt), the messages that it keeps from an earlier
request, and the hashes of the rest. A hash's message is in a blob, unless the `user` or `assistant`
lines since the last request give it.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw, Struct

from cacheproof.conformance.traces.importers.values import mapping, mappings, number, plain_text
from cacheproof.conformance.traces.records import FileRecord
from cacheproof.wire.codecs.json import Json, parse, raw, sliced
from cacheproof.wire.exchange import USAGE_ALONE, Exchange, Undecoded
from cacheproof.wire.formats.fields import dig


class _LoggedMessage(Struct):
    role: Any
    encoded: Raw


class _Request(Struct):
    line: Json
    messages: list[Raw]
    """Shared with the requests that extend this one, so only the first `length` are its own."""
    length: int
    roles: list[Any]


class Requests:
    def __init__(self, records: Iterable[FileRecord], calls: set[str]) -> None:
        self._shapes: dict[str, Json] = {}
        self._messages: dict[str, _LoggedMessage] = {}
        self._by_id: dict[str, _Request] = {}
        self._by_place: dict[str, _Request | None] = {}
        self._said: defaultdict[str, list[Json]] = defaultdict(list)
        """The blocks that each role has added since the last request."""
        self._reply_id: object = None
        self._lost: set[str] = set()
        """The hashes whose messages the lines did not give in time."""
        for place, line in records:
            self._read(line)
            if place in calls:
                self._by_place[place] = self._by_id.get(str(dig(line, "requestRef")))

    def restore(self, exchange: Exchange) -> None:
        request = self._by_place.get(exchange.place)
        if request and (body := self._body(request)):
            exchange.body = body
            exchange.headers = {"anthropic-beta": plain_text(dig(request.line, "params", "betas"))}
        else:
            exchange.unrecorded = USAGE_ALONE

    def _read(self, line: Any) -> None:
        match line:
            case {"type": "api-request-shape", "shapeHash": str(key), "shape": dict(shape)}:
                self._shapes[key] = sliced(shape)
            case {"type": "api-request-blob", "hash": str(key), "message": dict(message)}:
                self._messages[key] = _LoggedMessage(message.get("role"), raw(message))
            case {"type": "api-request", "id": str(key), "tail": list(tail)}:
                del line["tail"]
                if request := self._request(line, list(map(str, tail))):
                    self._by_id[key] = request
                self._said.clear()
            case {"type": "system", "subtype": "compact_boundary"}:
                self._said.clear()
            case {"type": "user" | "assistant" as role, "message": dict(message)}:
                if role == "assistant" and message.get("id") != self._reply_id:
                    self._reply_id = message.get("id")
                    self._said.clear()  # A fork copies many turns, but not their requests.
                self._said[role] += _blocks(message)

    def _request(self, line: Json, tail: list[str]) -> _Request | None:
        """A request with its messages. None if the file lacks one of them."""
        keep, base = int(number(line.get("keep")) or 0), self._by_id.get(str(line.get("base")))
        if keep and (base is None or keep > base.length):
            return None
        kept = base.roles[keep - 1] if base and keep else "assistant"
        if not self._take_unknown_from_lines(tail, kept):
            return None
        if base is None:
            messages, roles = [], []
        elif keep == len(base.messages):
            messages, roles = base.messages, base.roles
        else:
            messages, roles = base.messages[:keep], base.roles[:keep]
        messages += (self._messages[key].encoded for key in tail)
        roles += (self._messages[key].role for key in tail)
        return _Request(line, messages, len(messages), roles)

    def _take_unknown_from_lines(self, tail: list[str], role: Any) -> bool:
        """Whether every hash now has its message. `role` is that of the message before them."""
        taken = {}
        for key in tail:
            if key in self._messages:
                role = self._messages[key].role
                continue
            role = "user" if role == "assistant" else "assistant"
            if key in self._lost or not self._said[role]:
                self._lost.update(tail)
                return False
            taken[key] = _LoggedMessage(role, raw({"role": role, "content": self._said.pop(role)}))
        self._messages |= taken
        return True

    def _body(self, request: _Request) -> Undecoded | None:
        shape = self._shapes.get(str(request.line.get("shapeHash")))
        if shape is None:
            return None
        body = sliced(mapping(request.line.get("params"))) | shape
        body["messages"] = request.messages[: request.length]
        body.pop("betas", None)
        for marker in mappings(request.line.get("cacheControl")):
            match marker.get("path"):
                case [str(name), int(at), *inner] if isinstance(dig(body, name, at), Raw):
                    if body[name] is shape.get(name):
                        body[name] = list(body[name])
                    place = msgspec.json.encode([inner, marker.get("value")])
                    body[name][at] = _marked(bytes(body[name][at]), place)
                case _:
                    return None
        return body


def _blocks(message: Json) -> list[Json]:
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else mappings(content)


@lru_cache(maxsize=16)  # Every request marks the same long system text.
def _marked(element: bytes, path_and_marker: bytes) -> Raw:
    value, (path, marker) = mapping(parse(element)), parse(path_and_marker)
    if "content" in value:
        value["content"] = _blocks(value)
    if isinstance(block := dig(value, *path), dict):
        block["cache_control"] = marker
    return raw(value)
