"""Token counts without a tokenizer: an estimate by family, corrected by reported sizes."""

from itertools import accumulate

from cacheproof.fakes.rules import Rules
from cacheproof.wire.prompt import Prompt
from cacheproof.wire.usage import Usage

BLOCK_FRAMING = 4
REPLY_PRIMER = 3
"""Tokens that end every prompt and are never cached."""


class Sizes:
    """Tokens from the start of a prompt to the end of each block."""

    def __init__(self, prompt: Prompt, rules: Rules, reported: Usage | None = None) -> None:
        costs = [int(tool.size / rules.json_chars) + BLOCK_FRAMING for tool in prompt.tools]
        chars = rules.text_chars
        costs += [int(b.size / chars) + BLOCK_FRAMING for b in prompt.system + prompt.history]
        if prompt.tools and prompt.history:
            # Recordings put a provider's own words on tools after the system prompt's marker.
            costs[-len(prompt.history)] += rules.tools_overhead
        self._estimates = list(accumulate(costs, initial=0))
        self._anchor = (0, 0)
        self.total = (reported.total if reported else 0) or self._estimates[-1] + REPLY_PRIMER

    def anchor(self, position: int, tokens: int) -> None:
        """Take the size of a prefix as known, from the request that wrote it."""
        self._anchor = (position, min(tokens, self.total))

    def up_to(self, position: int) -> int:
        anchor, known = self._anchor
        if position <= anchor:
            return known * self._estimates[position] // max(self._estimates[anchor], 1)
        covered = self._estimates[position] - self._estimates[anchor]
        rest = self._estimates[-1] - self._estimates[anchor]
        return known + max(self.total - REPLY_PRIMER - known, 0) * covered // rest

    def estimate_from(self, position: int) -> int:
        return self._estimates[-1] - self._estimates[position]
