"""Which earlier request does this one continue?

Titles, routers and sub-agents interleave with the conversation, and neither a session id nor the
system prompt tells them apart, since a real break changes exactly those. So it goes by history:

1. A chain id names the parent.
2. So does a request that is repeated whole and that nothing has continued yet.
3. A thread that restarts shorter has been compacted.
4. Otherwise the parent is the request of the same agent with the most history in common.
5. Failing that, a request that has just been answered, and whose every block was rewritten.

Each step looks at a bounded number of candidates, so the time is linear in the trace.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice

from cacheproof.conformance import likeness
from cacheproof.conformance.compaction import find_restart
from cacheproof.conformance.threads import Node, Relation, replies_in, same_system, same_tools
from cacheproof.fakes.call import Call
from cacheproof.wire.difference import shared_length, text_of

_RECENT = 16
_CANDIDATES = 4
_ENOUGH_KEPT = 0.4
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
                # Those before it are older, and forgotten already. Its heir stands in for it.
                heirs = [node.heir] if node.heir and meaning in node.heir.meanings[:1] else []
                self._by_block[meaning] = (*senders[: senders.index(node)], *heirs)
                if not self._by_block[meaning]:
                    del self._by_block[meaning]
        node.parent = None

    def _remember(self, node: Node) -> None:
        self._by_index[node.call.index] = self._by_head[node.head] = node
        self._recent.append(node)
        if not node.meanings:
            return
        self._by_prompt[_key(node, len(node.meanings))] = node
        follows = node.parent and node.parent.heir is node
        inherited = (
            shared_length(node.parent.meanings, node.meanings) if node.parent and follows else 0
        )
        for meaning in set(node.meanings[inherited:]):
            self._by_block[meaning] = (node, *self._by_block.get(meaning, ())[: _CANDIDATES - 1])

    def _link(self, node: Node) -> Link | None:
        if node.call.follows in self._by_index and self._by_index[node.call.follows].meanings:
            return self._by_index[node.call.follows], "continues"
        if node.call.partial or not node.meanings:
            return None
        repeated = self._repeated(node)
        among_agents = not node.prompt.tools and any(old.prompt.tools for old in self._recent)
        if repeated and repeated.heir is None and not among_agents:
            return repeated, "continues"
        relatives = self._relatives(node, repeated)
        if among_agents and _is_side_call(node, relatives):
            return None
        if repeated and repeated.heir is None:
            return repeated, "continues"
        nearby = sorted({*self._recent, *relatives}, key=lambda old: old.call.index)
        if restart := find_restart(node, nearby):
            thread, summaries = restart
            for summary in summaries:
                summary.attach(thread, "summarises")
            return thread, "restarts"
        closest = next((old for old in relatives if _same_agent(old, node)), None)
        if closest and _carries_on(closest, node):
            return closest, "continues"
        if rewritten := next((old for old in reversed(self._recent) if _rewrites(old, node)), None):
            return rewritten, "continues"
        sibling = closest or self._by_head.get(node.head) or self._clock_twin(node)
        return (sibling, "resembles") if sibling else None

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
            is_prefix = node.meanings[: len(old.meanings)] == old.meanings
            return len(kept.intersection(old.meanings)), is_prefix, old is repeated, old.call.index

        related = [old for old in found if not kept.isdisjoint(old.meanings)]
        return sorted(related, key=closeness, reverse=True)

    def _clock_twin(self, node: Node) -> Node | None:
        """The last request, if only a clock tells its system prompt from this one's."""
        last = self._recent[-1] if self._recent else None
        if last is None or not same_system(last.prompt, node.prompt):
            return None
        texts = {likeness.without_clocks(likeness.joined(n.prompt.system)) for n in (last, node)}
        return last if len(texts) == 1 else None


def _key(node: Node, length: int) -> int:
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


def _same_agent(old: Node, node: Node) -> bool:
    was, now = old.prompt, node.prompt
    if old.head == node.head or same_system(was, now):
        return True
    if same_tools(was, now):
        return replies_in(now.history) > 0
    # With neither in common, only taking the whole conversation further is proof.
    return (
        node.meanings[: len(old.meanings)] == old.meanings
        and replies_in(now.history) > replies_in(was.history)
        and (was.model, bool(was.tools)) == (now.model, bool(now.tools))
        and not any(map(likeness.is_labelling_call, (was, now)))
        and not (not now.tools and likeness.is_summary_call(now))
    )


def _is_side_call(node: Node, relatives: list[Node]) -> bool:
    """With a prompt of its own and no tools, it reads an agent's history. It stands alone."""
    agent = next((old for old in relatives if old.prompt.tools), None)
    if agent is None or same_system(agent.prompt, node.prompt):
        return False
    borrowed = set(agent.meanings).intersection(node.meanings)
    mostly_borrowed = len(borrowed) >= _ENOUGH_KEPT * len(node.meanings)
    return mostly_borrowed or likeness.is_labelling_call(node.prompt)


def _carries_on(old: Node, node: Node) -> bool:
    """As opposed to asking something else after the same opening, or trying a turn again."""
    shared = shared_length(old.meanings, node.meanings)
    was, now = old.prompt.history[shared:], node.prompt.history[shared:]
    if not was:
        return True
    kept = set(node.meanings)
    survivors = [block for block in was if block.meaning in kept]
    if not replies_in(now):
        # With no new reply it is the same request again, unless its last message holds the loop.
        return len(was) == len(now) == 1 and _grew(old, node)
    if not survivors and replies_in(now) <= replies_in(was):
        return False
    history = old.prompt.history
    last_reply = next((block for block in reversed(history) if block.role == "assistant"), None)
    same = [block for block in history if block.meaning in kept]
    return (
        history[-1] in survivors
        or last_reply in same
        or len(same) >= _ENOUGH_KEPT * len(history)
        or sum(b.size for b in same) >= _ENOUGH_KEPT * sum(b.size for b in history)
    )


def _rewrites(old: Node, node: Node) -> bool:
    was, now = old.prompt, node.prompt
    if old.heir or not old.meanings or was.model != now.model:
        return False
    if len(old.meanings) == len(node.meanings) == 1:
        return old.head == node.head and _grew(old, node)
    if replies_in(now.history) != replies_in(was.history) + 1:
        return False
    if old.head == node.head and not replies_in(was.history):
        return True
    first_words = (text_of(prompt.history[0].value) for prompt in (was, now))
    return likeness.alike(*first_words) and same_system(was, now)


def _grew(old: Node, node: Node) -> bool:
    return likeness.grew(*(text_of(each.prompt.history[-1].value) for each in (old, node)))
