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
    assert (outline.marks, outline.first_reasoning) == ({3: MARK}, 2)
    assert len(set(outline.prefixes)) == 5


def contents_of(outline):
    end = len(outline.blocks)
    totals = outline.sizes[: end + 1], outline.prefixes[: end + 1], outline.contents[:end]
    return outline.blocks, totals, outline.marks, outline.first_reasoning


def test_what_is_outlined_before_or_after_changes_nothing():
    rng, outliner, blocks, outlines = random.Random(0), Outliner(), [], []
    for _ in range(300):
        kept = blocks[: rng.randrange(len(blocks) + 2)]
        blocks = kept + rng.choices([PLAIN, MARKED, THOUGHT], k=rng.randrange(4))
        outlines.append((outliner.outline(blocks), Outliner().outline(blocks)))
    assert all(contents_of(went_on) == contents_of(afresh) for went_on, afresh in outlines)


def test_a_prompt_shares_no_more_than_its_own_blocks_with_one_that_extends_it():
    outliner = Outliner()
    short, long = outliner.outline([PLAIN]), outliner.outline([PLAIN, THOUGHT, PLAIN])
    other = outliner.outline([PLAIN, THOUGHT, THOUGHT])
    assert [each.shared_with(long) for each in (short, other, long)] == [1, 2, 3]
