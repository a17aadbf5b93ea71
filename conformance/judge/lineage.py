"""Finding the parent of each request: the earlier one that it follows on from.

Titles, routers and sub-agents interleave with the conversation, and neither a session id nor the
system prompt tells them apart, since a real break changes exactly those. So it goes by history:

1. A chain id names the parent.
2. So does a request that is repeated whole and that nothing has continued yet.
3. A thread that restarts shorter has been compacted.
4. Otherwise the parent is the request of the same agent with the most history in common.
   If that one was answered long ago, and its reply now reads differently, it is its thread's last.
5. Failing that, a request that has just been answered, and whose every block was rewritten.

Each step looks at a bounded number of candidates, so the time is linear in the trace.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice

from cacheproof.conformance.judge import kinship
from cacheproof.conformance.judge.compaction import find_restart
from cacheproof.conformance.judge.threads import Node, Relation
from cacheproof.fakes.cache.call import Call
from cacheproof.wire.codecs.json import text_of
from cacheproof.wire.prompt.diff import shared_length

_RECENT = 16
"""Requests that are looked at even if they share no block with the new one."""
_CANDIDATES = 4
"""Senders remembered for a block, and blocks looked up at each end of a history."""
Link = tuple[Node, Relation]


class Lineage:
    def __init__(self) -> None:
        self._by_index: dict[int, Node] = {}
        self._by_prompt: dict[int, Node] = {}
        self._by_head: dict[int, Node] = {}
        self._by_block: dict[int, tuple[Node, ...]] = {}
        """The latest requests that were the first of their thread to send a block."""
        self._recent: deque[Node] = deque(maxlen=_RECENT)

    def add(self, call: Call) -> Node:
        node = Node(call)
        if call.failed and not call.refusal:
            return node
        if link := self._link(node):
            node.attach(*link)
        if not call.refusal:
            self._remember(node)
        return node

    def forget(self, node: Node) -> None:
        self._by_index.pop(node.call.index, None)
        if self._by_prompt.get(key := _key(node, len(node.meanings))) is node:
            del self._by_prompt[key]
        if self._by_head.get(node.head) is node:
            del self._by_head[node.head]
        for meaning in node.meanings:
            if node in (senders := self._by_block.get(meaning, ())):
                self._by_block[meaning] = senders[: senders.index(node)]  # The rest are older.
                if not self._by_block[meaning]:
                    del self._by_block[meaning]
        node.parent = None

    def _remember(self, node: Node) -> None:
        self._by_index[node.call.index] = self._by_head[node.head] = node
        self._recent.append(node)
        if not node.meanings:
            return
        self._by_prompt[_key(node, len(node.meanings))] = node
        inherited = 0
        if node.parent and node.parent.heir is node:
            inherited = shared_length(node.parent.meanings, node.meanings)
        for meaning in set(node.meanings[inherited:]):
            self._by_block[meaning] = (node, *self._by_block.get(meaning, ())[: _CANDIDATES - 1])

    def _link(self, node: Node) -> Link | None:
        if node.call.follows in self._by_index and self._by_index[node.call.follows].meanings:
            return self._by_index[node.call.follows], "continues"
        if node.call.partial or not node.meanings:
            return None
        repeated = self._repeated(node)
        # A title or a router has no tools, and may repeat the history of an agent that has.
        may_be_aside = not node.prompt.tools and any(old.prompt.tools for old in self._recent)
        awaiting = repeated if repeated and repeated.heir is None else None
        if awaiting and not may_be_aside:
            return awaiting, "continues"  # The usual case, which needs no search.
        relatives = self._relatives(node, repeated)
        if may_be_aside and kinship.is_side_call(node, relatives):
            return None
        if awaiting:
            return awaiting, "continues"
        if thread := self._restarted(node, relatives):
            return thread, "restarts"
        kin = [old for old in relatives if kinship.same_agent(old, node)]
        if parent := _carried_on(node, kin) or self._rewritten(node, may_be_aside):
            return parent, "continues"
        sibling = kin[0] if kin else self._with_same_opening(node)
        return (sibling, "resembles") if sibling else None

    def _restarted(self, node: Node, relatives: list[Node]) -> Node | None:
        """The end of the thread that was compacted. Its summary calls are attached to it."""
        nearby = sorted({*self._recent, *relatives}, key=lambda old: old.call.index)
        if (restart := find_restart(node, nearby)) is None:
            return None
        thread, summaries = restart
        for summary in summaries:
            summary.attach(thread, "summarises")
        return thread

    def _rewritten(self, node: Node, may_be_aside: bool) -> Node | None:
        if may_be_aside and len(node.meanings) == 1:
            return None
        rewritten = [old for old in reversed(self._recent) if kinship.rewrites_all(old, node)]
        return max(rewritten, key=lambda old: kinship.likelihood(old, node), default=None)

    def _with_same_opening(self, node: Node) -> Node | None:
        if node.head in self._by_head:
            return self._by_head[node.head]
        last = self._recent[-1] if self._recent else None
        return last if last and kinship.same_template(last.prompt, node.prompt) else None

    def _repeated(self, node: Node) -> Node | None:
        """The longest earlier request that this one begins with, settings and all."""
        ends = islice(_request_ends(node), _RECENT)
        return next(filter(None, (self._by_prompt.get(_key(node, end)) for end in ends)), None)

    def _relatives(self, node: Node, repeated: Node | None) -> list[Node]:
        """Requests that have some of this one's history, those with the most first."""
        known = [meaning for meaning in node.meanings if meaning in self._by_block]
        ends = known[:_CANDIDATES] + known[-_CANDIDATES:]
        found = {sender for meaning in ends for sender in self._by_block[meaning]}
        found |= {repeated} if repeated else set()
        found |= {sender.tip() for sender in found} | {old.parent for old in found if old.parent}
        kept = set(node.meanings)

        def closeness(old: Node) -> tuple[int, bool, bool, int]:
            is_prefix = node.begins_with(old)
            return len(kept.intersection(old.meanings)), is_prefix, old is repeated, old.call.index

        related = [old for old in found if not kept.isdisjoint(old.meanings)]
        return sorted(related, key=closeness, reverse=True)


def _carried_on(node: Node, kin: list[Node]) -> Node | None:
    # The closest may be a side branch, such as a suggestion for the user's next words.
    for old in kin[:1] + [old for old in kin if node.begins_with(old)]:
        if kinship.carries_on(old, node):
            return old.tip() if kinship.rewrites_reply(old, node) else old
    return None


def _key(node: Node, length: int) -> int:
    """A hash of the request as it would be with only `length` blocks of history."""
    call = node.call
    settings = text_of({name: setting.value for name, setting in call.prompt.settings.items()})
    steering = call.steering()
    scope = call.rules.provider, call.prompt.model, settings, steering and text_of(steering.value)
    return hash((scope, node.head, tuple(node.meanings[:length])))


def _request_ends(node: Node) -> Iterator[int]:
    """Where an earlier request may have ended: here, or just before a reply."""
    history = node.prompt.history
    yield len(history)
    for end in range(len(history) - 1, 0, -1):
        if history[end].role == "assistant" and history[end - 1].role != "assistant":
            yield end
