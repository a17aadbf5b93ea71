"""The one model of a prompt, which every format decodes to.

A prompt is a list of blocks: tools, then system text, then history, as a cache sees them. Two
prompts share a prefix for as long as their blocks' cache hashes agree.
"""

from enum import IntEnum
from functools import cached_property
from itertools import takewhile
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from cacheproof.wire.codecs.json import Json
from cacheproof.wire.prompt.elements import Block, Breakpoint, Kind, Located, Role, SettingName
from cacheproof.wire.prompt.outline import Outline, Outliner

__all__ = [
    "Block",
    "Breakpoint",
    "Kind",
    "Located",
    "Prompt",
    "ReplyOptions",
    "Role",
    "Section",
    "SettingName",
]


class Section(IntEnum):
    TOOLS = 0
    SYSTEM = 1
    HISTORY = 2


class ReplyOptions(Struct, frozen=True):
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
    forbids_tools: bool = False
    required_tools: tuple[str, ...] | None = None
    """The reply must call one of these tools, or any tool if none is named. None leaves it free."""
    reasoning: bool = False
    keeps_reasoning: bool | None = None
    """Whether earlier turns' reasoning is to stay in the prompt; None leaves it to the host."""
    drops_unbound_reasoning: bool = False
    """Reasoning whose prefix has changed is to be dropped, not refused."""


class Prompt(Struct, dict=True):
    """A request's blocks and settings. The lists never change: `replace` makes another prompt."""

    model: str
    tools: list[Block] = []
    system: list[Block] = []
    history: list[Block] = []
    settings: dict[str, Located] = {}
    """The settings by `SettingName`. Rendering leaves out those that are at their default."""
    mark: Breakpoint | None = None
    """A request-level breakpoint, which the host places on the last block that can take one."""
    moved_marks: dict[int, Breakpoint] | None = None
    """Breakpoints by position that stand in for those of the blocks, as a repair places them."""
    ttl: str | None = None
    """A retention asked for the whole request."""
    explicit_only: bool = False
    """The host is told to write at breakpoints and nowhere else."""
    continues: str | None = None
    """The id of the reply whose conversation the host is to put before `history`."""
    conversation: str | None = None
    """The id under which the host keeps this conversation, and adds each request to it."""
    inherits_head: bool = False
    """The tools and the system text also come from that conversation."""
    resource: str | None = None
    """The name of an explicit cache that stands before this prompt."""
    reply_options: ReplyOptions = ReplyOptions()
    fields: Json = {}
    """The request's other top-level fields, as sent."""
    outliner: Outliner = field(default_factory=Outliner)

    def __repr__(self) -> str:
        """A summary without the text, whose secrets a failed assertion would print."""
        return f"<Prompt of {len(self.blocks)} blocks for {self.model}>"

    @cached_property
    def outline(self) -> Outline:
        return self.outliner.outline(self.tools + self.system + self.history)

    @property
    def blocks(self) -> list[Block]:
        return self.outline.blocks

    def marks(self) -> dict[int, Breakpoint]:
        """The breakpoints, by the number of blocks that each covers. Do not change the dict."""
        return self.outline.marks if self.moved_marks is None else self.moved_marks

    def with_same_blocks(self, **changes: Any) -> "Prompt":
        """A copy with other fields changed, which reuses this prompt's outline."""
        twin = replace(self, **changes)
        twin.outline = self.outline
        return twin

    def start_of(self, section: Section) -> int:
        return (0, len(self.tools), len(self.tools) + len(self.system))[section]

    def settle(self) -> "Prompt":
        """Move the tools and system text that open the history to their own sections."""
        lead = list(takewhile(lambda block: block.role == "system", self.history))
        if not lead:
            return self
        tools = list(takewhile(lambda block: block.kind == "tool", lead))
        return replace(
            self,
            tools=self.tools + tools,
            system=self.system + lead[len(tools) :],
            history=self.history[len(lead) :],
        )

    def turn_start(self) -> int:
        """The place in `history` of the user's last words. Tool results are not words."""
        for place in reversed(range(len(self.history))):
            if self.history[place].role == "user" and self.history[place].kind in ("text", "media"):
                return place
        return 0

    def after(self, held: "Prompt", reply: list[Block]) -> "Prompt":
        """The whole prompt: one that the host holds, its `reply`, and then this one."""
        history = [*held.history, *reply, *self.history]
        whole = replace(self, history=history, outliner=held.outliner)
        if self.inherits_head:
            return replace(whole, tools=held.tools, system=held.system)
        # Responses carries `input` forward, but neither `tools` nor `instructions`.
        if opening := [b for b in held.tools + held.system if b.path.startswith("input")]:
            whole = replace(whole, history=opening + history)
        return whole.settle()
