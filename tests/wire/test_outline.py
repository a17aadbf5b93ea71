"""An outline that goes on from another is the one that would be made afresh."""

import random

from cacheproof.wire.prompt.blocks import block
from cacheproof.wire.prompt.model import Breakpoint
from cacheproof.wire.prompt.outline import Outliner

MARK = Breakpoint("path", "cache_control")
PLAIN, MARKED = (block("", "text", "user", "four", mark=mark) for mark in (None, MARK))
THOUGHT = block("", "reasoning", "assistant", "so")


def test_positions_count_the_blocks_before_them():
    outline = Outliner().outline([PLAIN, THOUGHT, MARKED, THOUGHT])
    assert list(outline.sizes) == [0, 4, 6, 10, 12]
    assert (outline.flagged, outline.first_reasoning) == ({3: MARKED}, 2)
    assert len(set(outline.prefixes)) == 5


def test_what_was_outlined_before_changes_nothing():
    rng, outliner, blocks = random.Random(0), Outliner(), []
    for _ in range(300):
        kept = blocks[: rng.randrange(len(blocks) + 2)]
        blocks = kept + rng.choices([PLAIN, MARKED, THOUGHT], k=rng.randrange(4))
        assert outliner.outline(blocks) == Outliner().outline(blocks)
