"""A call, with the few things about its prompt that every stage asks."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from cacheproof.fakes.cache.call import Call
from cacheproof.wire.codecs.json import text_of
from cacheproof.wire.prompt.model import Block, Prompt


@dataclass(frozen=True, eq=False)
class Sent:
    number: int
    """Its place in the order of arrival. The items of a batch share an index, but not this."""
    call: Call

    @property
    def prompt(self) -> Prompt:
        return self.call.prompt

    @property
    def has_body(self) -> bool:
        return "body" not in self.call.unrecorded

    @cached_property
    def history(self) -> tuple[int, ...]:
        """The content hash of each block of the history."""
        return tuple([block.content_hash for block in self.prompt.history])

    @cached_property
    def head(self) -> int:
        """A hash of the tools and the system text."""
        return hash(tuple(block.cache_hash for block in self.prompt.tools + self.prompt.system))

    @property
    def system(self) -> int:
        """A hash of the system text alone."""
        return hash(tuple(block.content_hash for block in self.prompt.system))

    @cached_property
    def settings(self) -> str:
        """Those that the provider renders into the prompt, such as the effort."""
        sent, rules = self.prompt.settings, self.call.rules
        return text_of({name: sent[name].value for name in rules.settings if name in sent})

    @cached_property
    def setup(self) -> int:
        """A hash of the scope and the settings: all that the cache goes by, but for the blocks."""
        return hash((self.call.scope, self.settings))

    @cached_property
    def tool_names(self) -> frozenset[str]:
        return frozenset(tool.name for tool in self.prompt.tools)

    @cached_property
    def replies(self) -> int:
        return sum(from_model for from_model, _ in groupby(map(is_reply, self.prompt.history)))

    @cached_property
    def last_reply(self) -> range:
        """Its places in the history. It is empty, at 0, where there is no reply."""
        return reply_before(self.prompt.history, len(self.prompt.history))

    def begins_with(self, old: "Sent") -> bool:
        return self.history[: len(old.history)] == old.history


def is_reply(block: Block) -> bool:
    return block.role == "assistant"


def reply_before(history: list[Block], place: int) -> range:
    """The places of the last reply that ends at or before `place`."""
    end = place
    while end and not is_reply(history[end - 1]):
        end -= 1
    start = end
    while start and is_reply(history[start - 1]):
        start -= 1
    return range(start, end)


def size_of(blocks: list[Block]) -> int:
    return sum(block.size for block in blocks)
