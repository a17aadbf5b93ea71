"""Running totals over a prompt's blocks, worked out once and only for the blocks that are new.

A request in a chain is short, but stands for its whole conversation. Nothing that is done for each
request may therefore walk over all the blocks.
"""

from array import array
from bisect import bisect_left

from msgspec import Struct

from cacheproof.wire.prompt.elements import Block, Breakpoint
from cacheproof.wire.sequences import shared_with_own


class Outline(Struct, frozen=True, gc=False):
    """A position counts the blocks before it, so the first total is that of no blocks.

    A prompt that only appends to this one, or moves its breakpoints, shares its arrays. So they may
    be longer than `blocks`, and are read by position and never from the end.
    """

    blocks: list[Block]
    sizes: "array[int]"
    """The bytes before each position."""
    prefixes: "array[int]"
    """A hash of the cache hashes before each position."""
    contents: "array[int]"
    """Each block's content hash."""
    marks: dict[int, Breakpoint]
    switches: dict[int, Block]
    """The blocks that turn a setting on. These and the marks are by the position of their ends."""
    first_reasoning: int | None
    """The position behind the first block of reasoning."""

    def shared_with(self, other: "Outline") -> int:
        """How many blocks both prompts begin with."""
        most = min(len(self.blocks), len(other.blocks))
        mine, theirs = self.prefixes, other.prefixes
        return bisect_left(range(1, most + 1), True, key=lambda n: mine[n] != theirs[n])


def _empty() -> Outline:
    return Outline([], array("q", [0]), array("q", [0]), array("Q"), {}, {}, None)


class Outliner:
    """Prompts that are made from one another share one, which remembers the latest outline."""

    _latest: Outline | None = None

    def __eq__(self, other: object) -> bool:
        """All outliners are equal, so that a remembered outline never makes two prompts differ."""
        return isinstance(other, Outliner)

    def outline(self, blocks: list[Block]) -> Outline:
        """The list must be the caller's own. The outline keeps it."""
        old = self._latest or _empty()
        kept = shared_with_own(old.blocks, blocks)
        if kept == len(old.blocks) == len(blocks):
            return old
        marks = {position: mark for position, mark in old.marks.items() if position <= kept}
        switches = {position: each for position, each in old.switches.items() if position <= kept}
        reasoning = old.first_reasoning if (old.first_reasoning or 0) <= kept else None
        sizes, prefixes, contents = old.sizes, old.prefixes, old.contents
        size, prefix = sizes[kept], prefixes[kept]
        for position, block in enumerate(blocks[kept:], kept + 1):
            size, prefix = size + block.size, hash((prefix, block.cache_hash))
            # A block that has only lost its breakpoint has its totals already.
            if position < len(sizes) and (prefixes[position] != prefix or sizes[position] != size):
                sizes, prefixes = sizes[:position], prefixes[:position]
                contents = contents[: position - 1]
            if position == len(sizes):
                sizes.append(size)
                prefixes.append(prefix)
                contents.append(block.content_hash)
            if block.mark:
                marks[position] = block.mark
            if block.turns_on:
                switches[position] = block
            if block.kind == "reasoning":
                reasoning = reasoning or position
        self._latest = Outline(blocks, sizes, prefixes, contents, marks, switches, reasoning)
        return self._latest
