"""The one model of a prompt, which every format decodes to.

A prompt is a list of blocks in the order that the provider caches them. Two prompts share a prefix
for as long as their blocks' digests agree.
"""

from enum import IntEnum
from typing import Any, Literal

from msgspec import Struct

from cacheproof.wire.conversation import Marker
from cacheproof.wire.jsontext import Json

Kind = Literal["tool", "text", "media", "reasoning", "call", "result", "other"]
Role = Literal["system", "user", "assistant"]


class Section(IntEnum):
    TOOLS = 0
    SYSTEM = 1
    HISTORY = 2


class Block(Struct, frozen=True, kw_only=True, gc=False):
    path: str
    """Where it stands in the request, such as `messages[3].content[0]`."""
    kind: Kind
    role: Role
    value: Any
    """What the model sees: a text block's text, or JSON without markers and item ids."""
    meaning: int
    """A hash of the role and the value."""
    digest: int
    """A hash of the meaning and of whether the block opens a message."""
    size: int
    """Characters that the model reads."""
    marker: Marker | None = None
    closes: bool = True
    """It is the last block of its message."""
    inner: str = ""
    """What leads from `path` to the text, if the text is wrapped: `.text`."""
    name: str = ""
    """The name of a tool."""
    flaw: str = ""
    """Why a strict host would refuse the block's marker."""


class Setting(Struct, frozen=True):
    """A parameter that can cost the cache, under the name that this format gives it."""

    path: str
    value: Any


class Wishes(Struct, frozen=True, kw_only=True):
    """What a request asks of its reply. None of it is prompt."""

    stream: bool = False
    stream_usage: bool = True
    max_output: int | None = None
    schema: Json | None = None
    """The reply must be JSON that fits this; an empty schema means any object."""
    diagnostics: bool = False
    compare_to: str | None = None
    """The id of the reply whose request the diagnostics compare this one with."""
    prewarm: bool = False
    """Write the cache and generate nothing."""
    compaction: bool = False
    """The provider is asked to compact the history itself."""


class Prompt(Struct, kw_only=True):
    model: str
    tools: list[Block] = []
    system: list[Block] = []
    history: list[Block] = []
    settings: dict[str, Setting] = {}
    """By format-free name: `tool_choice`, `effort`, `thinking`, `cache_key` and so on."""
    marker: Marker | None = None
    """A request-level marker, which the host places on the last block that can take one."""
    ttl: str | None = None
    """A retention asked for the whole request."""
    explicit_only: bool = False
    """The host is told to write at markers and nowhere else."""
    continues: str | None = None
    """The id of the reply whose conversation the host is to put before `history`."""
    inherits_head: bool = False
    """The tools and system text that this request leaves out also come from that conversation."""
    resource: str | None = None
    """The name of an explicit cache that stands before this prompt."""
    wishes: Wishes = Wishes()
    fields: Json = {}
    """The request's other top-level fields, as sent."""

    @property
    def blocks(self) -> list[Block]:
        return self.tools + self.system + self.history

    def start_of(self, section: Section) -> int:
        return (0, len(self.tools), len(self.tools) + len(self.system))[section]

    def section_at(self, position: int) -> Section:
        return max(section for section in Section if self.start_of(section) <= position)
