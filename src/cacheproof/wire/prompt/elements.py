"""What a prompt is made of: blocks, their breakpoints, and settings."""

from typing import Any, Literal

from msgspec import Struct

Kind = Literal["tool", "text", "media", "reasoning", "call", "result", "other"]
Role = Literal["system", "user", "assistant"]
SettingName = Literal[
    "cache_key",
    "citations",
    "context_management",
    "effort",
    "isolation",
    "media",
    "output_format",
    "parallel_tools",
    "service_tier",
    "speed",
    "thinking",
    "thinking_budget",
    "tool_choice",
    "user",
    "verbosity",
]


class Located(Struct, frozen=True):
    """A value, with the path that this format gives it."""

    path: str
    value: Any


class Breakpoint(Struct, frozen=True):
    """A cache breakpoint, as sent."""

    path: str
    field: str
    ttl: str | None = None
    flaw: str = ""
    """The message with which a strict host refuses it."""


class Block(Struct, frozen=True, gc=False):
    path: str
    """The block's place in the request, such as `messages[3].content[0]`."""
    kind: Kind
    role: Role
    value: Any
    """What the model sees: a text block's text, or JSON without breakpoints and item ids."""
    content_hash: int
    """A hash of the role and the value."""
    cache_hash: int
    """A hash of the content, the signature, the label, and whether the block opens a message."""
    size: int
    """Bytes of UTF-8 that the model reads. Across scripts, tokens follow bytes, not characters."""
    mark: Breakpoint | None = None
    closes: bool = True
    """Whether this is the last block of its message."""
    inner: str = ""
    """The rest of the way from `path` to a wrapped text, such as `.text`."""
    name: str = ""
    """The name of a tool."""
    signature: Located | None = None
    """The signature that the provider gave with this reasoning, to be sent back with it."""
    label: Located | None = None
    """A field of the block's message that the model sees, such as its speaker's name."""
    turns_on: SettingName | None = None
    """A setting that the block's presence changes for the whole request, as an image does."""
    has_reasoning_field: bool = False
    """A tool call whose message has a field for reasoning, even an empty one."""
