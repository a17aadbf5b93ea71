"""Claude Code's transcripts, in `~/.claude/projects`.

Every version logs each reply with its usage. Recent ones also log each request, as a shape (the
tools and the system prompt) and the hashes of its messages. A hash's message is in a blob, unless
the `user` or `assistant` lines since the last request give it.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw, Struct

from cacheproof.conformance.traces.importers.logs.calls import LoggedCall, start_of
from cacheproof.conformance.traces.importers.logs.usage import counts_of
from cacheproof.conformance.traces.importers.values import (
    mapping,
    mappings,
    number,
    plain_text,
    seconds,
)
from cacheproof.wire.codecs.json import Json, parse
from cacheproof.wire.exchange import Exchange, Undecoded
from cacheproof.wire.formats.fields import dig

DROPS = "It may leave out side calls such as summaries, and older versions record no requests."

_CLOUDS = {"msg_bdrk": "bedrock", "msg_vrtx": "vertex"}
_TYPES = ("user", "assistant", "api-request-route", "queue-operation")


class _LoggedMessage(Struct):
    role: Any
    encoded: Raw


class _Request(Struct):
    line: Json
    hashes: list[str]


def recognises(record: Any) -> bool:
    match record:
        case {"type": "summary", "leafUuid": _}:  # A transcript may open with any number of these.
            return True
        case {"type": kind, "sessionId": _}:
            return kind in _TYPES
    return False


class ClaudeCodeTranscript:
    def __init__(self) -> None:
        self._shapes: dict[str, Json] = {}
        self._messages: dict[str, _LoggedMessage] = {}
        self._requests: dict[str, _Request] = {}
        self._said: defaultdict[str, list[Json]] = defaultdict(list)
        """The blocks that each role has added since the last request."""
        self._reply_ids: set[str] = set()
        self._asked_at: float | None = None
        self._compactions = 0
        self._sidechains: dict[str, str] = {}
        """For each line of a sub-agent, its first line, since older versions give it no id."""

    def read(self, line: Any) -> Iterator[Exchange]:
        if dig(line, "isSidechain"):
            uuid, parent = str(line.get("uuid")), str(line.get("parentUuid"))
            self._sidechains[uuid] = self._sidechains.get(parent, uuid)
        match line:
            case {"type": "api-request-shape", "shapeHash": str(key), "shape": dict(shape)}:
                self._shapes[key] = _with_raw_elements(shape)
            case {"type": "api-request-blob", "hash": str(key), "message": dict(message)}:
                self._messages[key] = _LoggedMessage(message.get("role"), _raw(message))
            case {"type": "api-request", "id": str(key), "tail": list(tail)}:
                if (kept := self._kept(line)) is not None:
                    self._requests[key] = request = _Request(line, [*kept, *map(str, tail)])
                    self._take_unknown_from_lines(request.hashes)
                self._said.clear()
            case {"type": "system", "subtype": "compact_boundary"}:
                self._compactions += 1
                self._said.clear()
            case {"type": "user", "message": dict(message)}:
                self._said["user"] += _blocks(message)
                self._asked_at = seconds(line.get("timestamp"))
            case {"type": "assistant", "message": {"id": str(key)} as message}:
                self._said["assistant"] += _blocks(message)
                # Each block of a reply has a line of its own, with the whole usage.
                if key not in self._reply_ids and _is_counted(message):
                    self._reply_ids.add(key)
                    yield from self._exchanges(line)

    def _kept(self, line: Json) -> list[str] | None:
        """The hashes of the messages that a request keeps from its `base`.

        None if the file lacks that base request.
        """
        keep, base = int(number(line.get("keep")) or 0), self._requests.get(str(line.get("base")))
        if not keep:
            return []
        return base.hashes[:keep] if base else None

    def _take_unknown_from_lines(self, hashes: list[str]) -> None:
        role = "user"
        for key in hashes:
            if key not in self._messages:
                if not self._said[role]:
                    break
                message = {"role": role, "content": self._said.pop(role)}
                self._messages[key] = _LoggedMessage(role, _raw(message))
            role = "user" if self._messages[key].role == "assistant" else "assistant"

    def _exchanges(self, line: Json) -> Iterator[Exchange]:
        message, request = line["message"], self._requests.get(str(line.get("requestRef")))
        sent = request.line if request else {}
        body = self._body(request) if request else None
        asked_at, self._asked_at = seconds(sent.get("timestamp")) or self._asked_at, None
        # Without the request, only a new name can show that the history began again.
        agent = line.get("agentId") or self._sidechains.get(str(line.get("uuid")))
        thread = (line.get("sessionId"), agent, None if body else self._compactions)
        call = LoggedCall(
            ts=asked_at or start_of(line, "timestamp"),
            model=message.get("model"),
            provider=_CLOUDS.get(message["id"][:8]),
            format="anthropic-messages",
            reply=message,
            conversation="/".join(str(part) for part in thread if part),
            labels={"project": line.get("cwd"), "branch": line.get("gitBranch")},
        )
        for exchange in call.exchanges():
            if body:
                exchange.body, exchange.unrecorded = body, frozenset({"headers"})
                exchange.headers = {"anthropic-beta": plain_text(dig(sent, "params", "betas"))}
            yield exchange

    def _body(self, request: _Request) -> Undecoded | None:
        """A request's body. Bodies share their messages, so a long session stays small."""
        shape = self._shapes.get(str(request.line.get("shapeHash")))
        if shape is None or not all(key in self._messages for key in request.hashes):
            return None
        body = _with_raw_elements(mapping(request.line.get("params"))) | shape
        body["messages"] = [self._messages[key].encoded for key in request.hashes]
        body.pop("betas", None)
        for marker in mappings(request.line.get("cacheControl")):
            match marker.get("path"):
                case [str(name), int(at), *inner] if isinstance(dig(body, name, at), Raw):
                    body[name] = elements = list(body[name])
                    elements[at] = _marked(elements[at], inner, marker.get("value"))
                case _:
                    return None
        return body


def _is_counted(message: Json) -> bool:
    """Some gateways count only as a stream ends, and the lines before that have zeros."""
    is_whole = counts_of(mapping(message.get("usage"))).total or message.get("stop_reason")
    return bool(is_whole) and message.get("model") != "<synthetic>"


def _raw(value: Any) -> Raw:
    return Raw(msgspec.json.encode(value))


def _with_raw_elements(fields: Json) -> Json:
    return {
        name: list(map(_raw, value)) if isinstance(value, list) else value
        for name, value in fields.items()
    }


def _blocks(message: Json) -> list[Json]:
    content = message.get("content")
    return [{"type": "text", "text": content}] if isinstance(content, str) else mappings(content)


def _marked(element: Raw, path: list[Any], marker: Any) -> Raw:
    value = mapping(parse(element))
    if "content" in value:
        value["content"] = _blocks(value)
    if isinstance(block := dig(value, *path), dict):
        block["cache_control"] = marker
    return _raw(value)
