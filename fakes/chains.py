"""Conversations that the host holds: a request names a reply, and sends only what came after it."""

from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.fakes.call import Call
from cacheproof.wire.blocks import block
from cacheproof.wire.prompt import Block, Prompt

REMEMBERED = 4096
_REPLY = block("reply", "other", "assistant", "<the model's reply>")
"""Traces do not keep replies, so this stands for each in a chain."""


class Answered(Struct, frozen=True):
    call: Call
    output_tokens: int


class Chains:
    def __init__(self) -> None:
        self._replies: dict[str, Answered] = {}
        self._before_replies: set[int] = set()

    def remember(self, reply_id: str, call: Call, output_tokens: int) -> None:
        self._replies[reply_id] = Answered(call, output_tokens)
        if len(self._replies) > REMEMBERED:
            del self._replies[next(iter(self._replies))]

    def recall(self, reply_id: str | None) -> Answered | None:
        return self._replies.get(reply_id or "")

    def follow(self, earlier: Answered, prompt: Prompt) -> Prompt:
        """The whole prompt of a request that continues `earlier`."""
        held = earlier.call.prompt
        history = held.history
        if not held.wishes.prewarm:
            if len(self._before_replies) > 100 * REMEMBERED:
                self._before_replies.clear()
            self._before_replies.add(_without_replies(history))
            size = int(earlier.output_tokens * earlier.call.rules.text_chars)
            history = [*history, replace(_REPLY, size=size)]
        return prompt.after(held, history)

    def recognise(self, prompt: Prompt) -> Prompt:
        """A client that resumes sends a chain's replies in full. They are the same replies."""
        if not self._before_replies:
            return prompt
        history: list[Block] = []
        before = 0
        for from_model, blocks in groupby(prompt.history, lambda b: b.role == "assistant"):
            run = list(blocks)
            if not from_model:
                before = _without_replies(run, before)
            elif before in self._before_replies:
                run = [replace(_REPLY, path=run[0].path, size=sum(b.size for b in run))]
            history += run
        return replace(prompt, history=history)


def _without_replies(history: list[Block], running: int = 0) -> int:
    for each in history:
        if each.role != "assistant":
            running = hash((running, each.digest))
    return running
