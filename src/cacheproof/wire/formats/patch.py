"""The few fields of a request that a cache policy reads or changes.

The body is sliced in one pass. An edit is spliced into the bytes that came in, so spacing, escapes,
numbers and key order all stay as the client sent them. Only an edit to the structure, through
`parsed` and `rewritten`, writes the body out again. That keeps its numbers and its key order.
"""

import re
from collections.abc import Callable, Iterator
from itertools import islice, takewhile
from typing import Any, Final, Literal

import msgspec
from msgspec import Raw, Struct

from cacheproof.wire.codecs.json import Json, T, decode
from cacheproof.wire.errors import MalformedRequest
from cacheproof.wire.routes import Route

CACHE_KEY: Final = "prompt_cache_key"
CACHE_OPTIONS: Final = "prompt_cache_options"
DIAGNOSTICS: Final = "diagnostics"
Field = Literal["prompt_cache_key", "prompt_cache_options", "diagnostics"]

_ABSENT = Raw()
_MOST_LOOKALIKES = 16


class _Message(Struct, gc=False):
    role: Any = None
    type: Any = None
    content: Raw = _ABSENT
    summary: Raw = _ABSENT
    tools: Raw = _ABSENT
    reasoning_content: Any = None
    reasoning: Any = None

    @property
    def opens_prompt(self) -> bool:
        return self.role in ("system", "developer") or self.type == "additional_tools"


class _Body(Struct):
    """The formats' names do not clash, so one record serves them all."""

    model: str | None = None
    messages: list[_Message] = []
    input: list[_Message] | str | None = None
    system: Raw = _ABSENT
    instructions: Raw = _ABSENT
    systemInstruction: Raw = _ABSENT
    system_instruction: Raw = _ABSENT
    tools: Raw = _ABSENT
    toolConfig: Raw = _ABSENT
    reasoning: Any = None
    reasoning_effort: Any = None
    cache_control: Any = None
    prompt_cache_key: Raw = _ABSENT
    prompt_cache_options: Raw = _ABSENT
    diagnostics: Raw = _ABSENT


class _Part(Struct, gc=False):
    text: Raw = _ABSENT
    parts: Raw = _ABSENT
    thinking: Any = None
    cache_control: Any = None


_ANY: msgspec.json.Decoder[Any] = msgspec.json.Decoder()
_OBJECT = msgspec.json.Decoder(Json, float_hook=Raw)
_BODY = msgspec.json.Decoder(_Body)
_PARTS = msgspec.json.Decoder(list[_Part])
_PART = msgspec.json.Decoder(_Part)


class Draft:
    """A request on its way out. Readers see it as it came; `body` has the edits."""

    def __init__(self, route: Route, body: bytes) -> None:
        self._fields = fields = _read(body, _BODY)
        self._messages = fields.input if isinstance(fields.input, list) else fields.messages
        self.route = route
        self.body = body
        self.model = fields.model or route.model or ""

    def parsed(self) -> Json:
        return _read(self.body, _OBJECT)

    def rewritten(self, body: Json) -> "Draft":
        return Draft(self.route, msgspec.json.encode(body))

    def has(self, field: Field) -> bool:
        return bool(getattr(self._fields, field))

    def get(self, field: Field) -> Any:
        return _value(getattr(self._fields, field)) if self.has(field) else None

    def put(self, field: Field, value: Any) -> None:
        new = msgspec.json.encode(value)
        if not self.has(field):
            end = self.body.rindex(b"}")
            comma = b"," if b'"' in self.body else b""
            self._splice(end, end, b'%s"%s":%s' % (comma, field.encode(), new))
            return
        old = re.escape(bytes(getattr(self._fields, field)))
        found = re.finditer(rb'"%s"\s*:\s*(%s)' % (field.encode(), old), self.body)
        spans = (match.span(1) for match in found)
        if not self._replace(spans, new, lambda draft: draft.get(field) == value):
            raise MalformedRequest(f"{field} cannot be told from its lookalikes")

    def system(self) -> list[str]:
        """The texts that open the prompt. A system message appended later is history."""
        return [_value(literal) for literal in self._system_literals()]

    def replace_system(self, text: str) -> bool:
        """Put `text` in place of the only system text. False if its bytes cannot be found."""
        [literal] = self._system_literals()
        spans = _occurrences(bytes(literal), self.body)
        return self._replace(
            spans, msgspec.json.encode(text), lambda draft: draft.system() == [text]
        )

    def tool_lists(self) -> tuple[bytes, ...]:
        """The tool definitions, undecoded, for `tooldefs.tools_in`."""
        lists = [self._fields.tools, *(item.tools for item in self._messages[:1])]
        if self.route.format == "bedrock-converse":
            lists.append(self._fields.toolConfig)
        return tuple(bytes(raw) for raw in lists if raw)

    def effort(self) -> str | None:
        effort = self._fields.reasoning_effort
        if effort is None and isinstance(self._fields.reasoning, dict):
            effort = self._fields.reasoning.get("effort")
        return effort if isinstance(effort, str) else None

    def reasoning(self) -> list[str]:
        """The reasoning that the history replays, oldest first."""
        texts: list[Any]
        if self.route.format == "openai-chat":
            texts = [message.reasoning_content or message.reasoning for message in self._messages]
        elif self.route.format == "openai-responses":
            texts = [
                "\n\n".join(map(_value, _literals(item.summary) or _literals(item.content)))
                for item in self._messages
                if item.type == "reasoning"
            ]
        else:
            replies = (message for message in self._messages if message.role == "assistant")
            texts = [part.thinking for reply in replies for part in _parts(reply.content)]
        return [text for text in texts if text and isinstance(text, str)]

    def last_ttl(self) -> Literal["5m", "1h"] | None:
        """The lifetime on Anthropic's last breakpoint, taken in the order of the prompt."""
        for marker in self._markers_backwards():
            if isinstance(marker, dict) and marker.get("type") == "ephemeral":
                ttl: Any = marker.get("ttl", "5m")
                if ttl in ("5m", "1h"):
                    return "1h" if ttl == "1h" else "5m"
        return None

    def _markers_backwards(self) -> Iterator[Any]:
        yield self._fields.cache_control  # A top-level breakpoint lands on the very last block.
        contents = (message.content for message in reversed(self._messages))
        for blocks in (*contents, self._fields.system, self._fields.tools):
            yield from (part.cache_control for part in reversed(_parts(blocks)))

    def _system_literals(self) -> list[Raw]:
        fields = self._fields
        opening = takewhile(lambda item: item.opens_prompt, self._messages)
        places = [fields.system, fields.instructions]
        places += [fields.systemInstruction, fields.system_instruction]
        places += [message.content for message in opening]
        return [literal for place in places for literal in _literals(place)]

    def _replace(
        self, spans: Iterator[tuple[int, int]], new: bytes, took: Callable[["Draft"], bool]
    ) -> bool:
        """The same bytes may stand elsewhere too, in a message or a schema. Try each place."""
        body, places = self.body, list(islice(spans, _MOST_LOOKALIKES))
        for start, end in places:
            self._splice(start, end, new)
            if len(places) == 1 or took(Draft(self.route, self.body)):
                return True
            self.body = body
        return False

    def _splice(self, start: int, end: int, new: bytes) -> None:
        view = memoryview(self.body)
        self.body = b"".join((view[:start], new, view[end:]))


def _read(text: bytes | Raw, decoder: msgspec.json.Decoder[T]) -> T:
    try:
        return decode(text, decoder)
    except msgspec.DecodeError as error:
        raise MalformedRequest(str(error)) from None


def _value(text: bytes | Raw) -> Any:
    return _read(text, _ANY)


def _opens_with(raw: Raw, mark: bytes) -> bool:
    return memoryview(raw)[:1] == mark


def _parts(content: Raw) -> list[_Part]:
    if _opens_with(content, b"{"):
        return [_read(content, _PART)]
    return _read(content, _PARTS) if _opens_with(content, b"[") else []


def _literals(content: Raw) -> list[Raw]:
    """The JSON strings that hold the text of a string, a list of parts, or Gemini's object."""
    if _opens_with(content, b'"'):
        return [content]
    parts = [inner for part in _parts(content) for inner in _parts(part.parts) or [part]]
    return [part.text for part in parts if _opens_with(part.text, b'"')]


def _occurrences(literal: bytes, body: bytes) -> Iterator[tuple[int, int]]:
    end = 0
    while (start := body.find(literal, end)) >= 0:
        end = start + len(literal)
        yield start, end
