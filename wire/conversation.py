"""Conversations and replies in no particular format, for code that writes or answers requests."""

from typing import Literal

from msgspec import Struct

from cacheproof.wire.jsontext import Json
from cacheproof.wire.usage import Usage


class Marker(Struct, frozen=True):
    """A cache breakpoint."""

    ttl: str | None = None


class Text(Struct, frozen=True, tag="text"):
    text: str


class Reasoning(Struct, frozen=True, tag="reasoning"):
    text: str
    signature: str = ""


class ToolCall(Struct, frozen=True, tag="call"):
    name: str
    arguments: Json | str = {}
    """An object, or the free text that a Responses custom tool takes."""
    id: str = ""
    namespace: str | None = None


class Tool(Struct, frozen=True):
    name: str
    description: str
    schema: Json
    marker: Marker | None = None


class ToolResult(Struct, frozen=True, tag="result"):
    call_id: str
    name: str
    text: str


Part = Text | Reasoning | ToolCall | ToolResult


class Message(Struct, frozen=True):
    """Tool results travel in user messages. A marker goes on the message's last block."""

    role: Literal["user", "assistant"]
    parts: tuple[Part, ...]
    marker: Marker | None = None


class Conversation(Struct, frozen=True, kw_only=True):
    """All that goes into one request."""

    model: str
    messages: tuple[Message, ...]
    system: str = ""
    system_marker: Marker | None = None
    tools: tuple[Tool, ...] = ()
    cache_key: str | None = None
    cache_ttl: str | None = None
    """A retention asked for the whole request, where the format has a field for that."""
    effort: str | None = None
    max_output: int | None = None
    stream: bool = False


class Reply(Struct, frozen=True, kw_only=True):
    id: str
    model: str
    parts: tuple[Part, ...] = ()
    usage: Usage | None = None
    cut_short: bool = False
    """The output cap ended it."""
    created: int = 0
