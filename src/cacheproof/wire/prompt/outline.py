"""Running totals over a prompt's blocks, worked out once and only for the blocks that are new.

A request in a chain is short, but stands for its whole conversation. Nothing that is done for each
request may therefore walk over all the blocks.
"""

from array import array
from typing import TYPE_CHECKING

from msgspec import Struct

from cacheproof.wire.sequences import shared_length, starts_with

if TYPE_CHECKING:
    from cacheproof.wire.prompt.model import Block


class Outline(Struct, frozen=True):
    """A position counts the blocks before it, so the first total is that of no blocks."""

    blocks: "list[Block]"
    sizes: "array[int]"
    """The bytes before each position."""
    prefixes: "array[int]"
    """A hash of the cache hashes before each position."""
    contents: "array[int]"
    """Each block's content hash."""
    flagged: "dict[int, Block]"
    """The few blocks that have a marker or turn a setting on, by the position of their ends."""
    first_reasoning: int | None
    """The position behind the first block of reasoning."""


_EMPTY = Outline([], array("q", [0]), array("q", [0]), array("Q"), {}, None)


class Outliner:
    """Prompts that are made from one another share one, which remembers the latest outline."""

    _latest = _EMPTY

    def __eq__(self, other: object) -> bool:
        """What it remembers does not make two prompts differ."""
        return isinstance(other, Outliner)

    def outline(self, blocks: "list[Block]") -> Outline:
        """The list must be the caller's own. The outline keeps it."""
        old = self._latest
        appends = starts_with(blocks, old.blocks)
        kept = len(old.blocks) if appends else shared_length(old.blocks, blocks)
        if kept == len(old.blocks) == len(blocks):
            return old
        flagged = {position: block for position, block in old.flagged.items() if position <= kept}
        reasoning = old.first_reasoning if (old.first_reasoning or 0) <= kept else None
        size, prefix, added = old.sizes[kept], old.prefixes[kept], blocks[kept:]
        sizes, prefixes = array("q"), array("q")
        for position, block in enumerate(added, kept + 1):
            size, prefix = size + block.size, hash((prefix, block.cache_hash))
            sizes.append(size)
            prefixes.append(prefix)
            if block.mark or block.turns_on:
                flagged[position] = block
            if block.kind == "reasoning":
                reasoning = reasoning or position
        contents = array("Q", [block.content_hash for block in added])
        contents = _start(old.contents, kept) + contents
        sizes = _start(old.sizes, kept + 1) + sizes
        prefixes = _start(old.prefixes, kept + 1) + prefixes
        outline = self._latest = Outline(blocks, sizes, prefixes, contents, flagged, reasoning)
        return outline


def _start(numbers: "array[int]", length: int) -> "array[int]":
    """Unlike a slice, it does not copy an array that is wanted whole."""
    return numbers if length == len(numbers) else numbers[:length]
