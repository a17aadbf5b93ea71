"""A request's place among the others."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from cacheproof.fakes.cache.call import Call
from cacheproof.wire.prompt.model import Block, Prompt

Relation = Literal["continues", "resembles", "summarises", "restarts"]
"""To its parent a request is the next step, another question after the same opening, the call for a
summary made with a prompt of its own, or the first step after a compaction."""

_SUB_AGENT_HEADERS = ("x-parent-session-id", "x-codex-parent-thread-id", "x-openai-subagent")


@dataclass(slots=True, eq=False)
class Node:
    call: Call
    parent: "Node | None" = None
    relation: Relation = "continues"
    heir: "Node | None" = None
    """The latest request that follows on from this one."""
    extended_by: int = -1
    """The index of the latest request that took this one further."""
    thread: str = ""
    meanings: list[int] = field(init=False)
    head: int = field(init=False)
    """A hash of the tools and the system text."""
    _tip: "Node | None" = None

    def __post_init__(self) -> None:
        self.meanings = [block.content_hash for block in self.prompt.history]
        self.head = hash(
            tuple(block.cache_hash for block in self.prompt.tools + self.prompt.system)
        )

    @property
    def prompt(self) -> Prompt:
        return self.call.prompt

    def attach(self, parent: "Node", relation: Relation) -> None:
        self.parent, self.relation = parent, relation
        if self.call.refusal or relation in ("resembles", "summarises") or self._spawned_by(parent):
            return
        longer = len(self.meanings) > len(parent.meanings)
        if relation == "continues" and parent.heir and not longer:
            # The conversation went on from there long ago, so this one is starting over.
            self.relation = "resembles"
            return
        parent.heir, parent._tip = self, None
        if longer:
            parent.extended_by = self.call.index

    @property
    def forks(self) -> bool:
        """It left a thread that went on without it, so what it changed is no break."""
        parent = self.parent
        return parent is not None and (
            self._spawned_by(parent) or parent.extended_by > self.call.index
        )

    def _spawned_by(self, parent: "Node") -> bool:
        ours, theirs = self.call.headers, parent.call.headers
        return bool(theirs) and any(
            name in ours and name not in theirs for name in _SUB_AGENT_HEADERS
        )

    def begins_with(self, old: "Node") -> bool:
        return self.meanings[: len(old.meanings)] == old.meanings

    def tip(self) -> "Node":
        """The last request of its thread so far."""
        node = self._tip or self
        while node.heir:
            node = node.heir
        self._tip = node if node is not self else None
        return node


def replies_in(history: list[Block]) -> int:
    return sum(role == "assistant" for role, _ in groupby(block.role for block in history))
