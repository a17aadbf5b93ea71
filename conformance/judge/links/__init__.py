"""Stage 2, link: find the request that each one follows on from, and record on what basis.

Titles, routers and sub-agents interleave with a conversation. Neither a session id nor the system
prompt tells them apart, since a real break changes exactly those, so links go by history. A link
names a cause and draws a thread. Whether tokens were paid for again is the account's to say.
"""

from collections.abc import Hashable

from msgspec.structs import replace

from cacheproof.conformance.judge.account import Account
from cacheproof.conformance.judge.links.compaction import restart_link
from cacheproof.conformance.judge.links.side_calls import SideCalls
from cacheproof.conformance.judge.links.steps import (
    grew,
    same_agent,
    same_id,
    shared_frame,
    step_basis,
)
from cacheproof.conformance.judge.sent import Sent, digest, is_reply
from cacheproof.conformance.judge.window import Link, Window
from cacheproof.wire.sequences import shared_length

_KEPT = 4
"""Requests remembered under one key, and blocks looked up at each end of a history."""


class Linker:
    def __init__(self, window: Window) -> None:
        self._window = window
        self._found_by: dict[Hashable, tuple[Sent, ...]] = {}
        """The latest requests under an index, an id, a head, a history, or a block they added."""
        self._waiting: dict[tuple[int, int, int], list[Sent]] = {}
        """By their history, head and setup, all requests that may still be continued."""
        self._side_calls = SideCalls(window)

    def link(self, sent: Sent, account: Account) -> Link | None:
        link = self._chained(sent)
        if link is None and sent.history and not sent.call.partial:
            link = self._next_step(sent, account) or self._search(sent, account)
        if link and link.goes_on and self._side_calls.is_view(sent, link.parent):
            link = replace(link, is_view=True)
        if link is None and (sent.is_fragment or not sent.has_body):
            link = self._by_usage(sent)
        if not sent.call.refusal:
            self._remember(sent, link)
        return link

    def forget(self, before: int) -> None:
        """Forget the requests whose numbers are below `before`."""
        self._found_by = {
            key: tuple(sent for sent in found if sent.number >= before)
            for key, found in self._found_by.items()
            if found[0].number >= before
        }
        self._waiting = {
            key: [sent for sent in waiting if sent.number >= before]
            for key, waiting in self._waiting.items()
            if waiting[-1].number >= before
        }
        self._side_calls.forget(before)

    def _remember(self, sent: Sent, link: Link | None) -> None:
        goes_on = link is not None and link.goes_on
        before = link.parent.history if link and goes_on else ()
        shared = shared_length(before, sent.history)
        added = set(sent.history[shared:]).difference(before[shared:])
        keys: list[Hashable] = [*added, ("index", sent.call.index)]
        keys.append(("history", history := digest(sent.history)))
        self._waiting.setdefault((history, sent.head, sent.setup), []).append(sent)
        if sent.call.hints.conversation:
            keys.append(("id", sent.call.hints.conversation))
        if goes_on:
            keys.append(("head", sent.head))
            self._side_calls.add_step(sent)
        else:
            self._side_calls.add_start(sent, link.parent if link else None)
        for key in keys:
            self._found_by[key] = (sent, *self._under(key)[: _KEPT - 1])

    def _under(self, key: Hashable) -> tuple[Sent, ...]:
        return self._found_by.get(key, ())

    def _chained(self, sent: Sent) -> Link | None:
        """To the request whose reply it names, as with `previous_response_id`."""
        parents = [old for old in self._under(("index", sent.call.follows)) if old.history]
        return Link(parents[0], "continues", "declared") if parents else None

    def _by_usage(self, sent: Sent) -> Link | None:
        """To the largest prompt with its conversation's id that is no larger than its own."""
        earlier = self._under(("id", sent.call.hints.conversation))
        if sent.is_fragment:
            earlier = tuple(old for old in earlier if old.head == sent.head and not old.last_reply)
        # A conversation's prompts grow, so a smaller one is a side call or a fresh start.
        smaller = [old for old in earlier if old.call.usage.total <= sent.call.usage.total]
        parent = max(smaller, key=lambda old: old.call.usage.total, default=None)
        return Link(parent, "continues", "declared", by_usage=True) if parent else None

    def _next_step(self, sent: Sent, account: Account) -> Link | None:
        """The usual case: the last reply answers a request that nothing has continued yet."""
        if not sent.last_reply:
            return None
        asked = sent.history[: sent.last_reply.start]
        history, conversation = digest(asked), ("id", sent.call.hints.conversation)
        found = (
            *self._under(conversation),
            *self._latest_waiting((history, sent.head, sent.setup)),
            *self._under(("history", history)),
            *account.similar,
        )
        waiting = [old for old in found if old.history == asked and self._is_open(old)]
        # Many conversations open alike, so the one with the fewest changes is the likeliest.
        waiting.sort(
            key=lambda old: (not same_id(old, sent), old.head != sent.head, old.setup != sent.setup)
        )
        parent = next((old for old in waiting if same_agent(old, sent)), None)
        return Link(parent, "continues", "exact") if parent else None

    def _latest_waiting(self, key: tuple[int, int, int]) -> list[Sent]:
        waiting = self._waiting.get(key, [])
        while len(waiting) > 1 and not self._is_open(waiting[-1]):
            waiting.pop()
        return waiting[-1:]

    def _search(self, sent: Sent, account: Account) -> Link | None:
        candidates = self._candidates(sent, account)
        of_the_agent = *self._under(("head", sent.head)), *self._side_calls.quoted_tips(sent.head)
        for tip in dict.fromkeys((*candidates, *of_the_agent)):
            may_restart = tip.replies and self._is_open(tip)
            if may_restart and (link := restart_link(sent, tip, self._side_calls, self._window)):
                return link

        hand_off = None
        for old in candidates:
            basis = step_basis(old, sent)
            grows = not basis and old in account.similar and self._is_open(old) and grew(old, sent)
            if not (basis or grows):
                continue
            if same_agent(old, sent):
                if basis is None:
                    return Link(old, "grows", "guessed")
                return self._past_rewritten_reply(old, sent) or Link(old, "continues", basis)
            if basis and hand_off is None:
                hand_off = Link(old, "hands-off", basis, frame=shared_frame(old, sent))
        return hand_off

    def _candidates(self, sent: Sent, account: Account) -> list[Sent]:
        """The requests that have its id or some of its text, those with the most history first."""
        window, blocks = self._window, set(sent.history)
        known = [block for block in sent.history if block in self._found_by]
        keys = [*known[:_KEPT], *known[-_KEPT:], ("id", sent.call.hints.conversation)]
        found = {*account.similar, *(old for key in keys for old in self._under(key))}
        found |= {*map(window.tip, found), *filter(None, map(window.parent, found))}

        def rank(old: Sent) -> tuple[int, ...]:
            same = sent.begins_with(old), same_id(old, sent), old.head == sent.head
            return len(blocks.intersection(old.history)), *same, self._is_open(old), old.number

        return sorted((old for old in found if old.history), key=rank, reverse=True)

    def _past_rewritten_reply(self, old: Sent, sent: Sent) -> Link | None:
        """The link for a request that has rewritten or dropped the reply that `old` got.

        A side branch from `old` looks the same. So the request is linked to the thread's tip only
        if it has one reply more than the tip, or if it has left out tool steps.
        """
        window, end = self._window, len(old.history)
        tip = window.tip(old)
        asked_once = len(self._under(("history", digest(old.history)))) == 1
        if not (
            asked_once and sent.begins_with(old) and min(tip.replies, sent.replies) > old.replies
        ):
            return None
        was, now = (_calls_at(each, end) for each in (tip, sent))
        in_loop = tip.prompt.history[-1].kind == sent.prompt.history[-1].kind == "result"
        keeps_last_step = (
            in_loop and was and sent.replies == tip.replies and tip.setup == sent.setup
        )
        if sent.replies == tip.replies + 1 or (was and not now) or (keeps_last_step and was != now):
            return Link(tip, "continues", "guessed")
        return None

    def _is_open(self, sent: Sent) -> bool:
        return not self._window.successors(sent)


def _calls_at(sent: Sent, start: int) -> list[int]:
    """The tool calls of the reply that begins at a place in the history."""
    calls = []
    for block in sent.prompt.history[start:]:
        if not is_reply(block):
            break
        if block.kind == "call":
            calls.append(block.content_hash)
    return calls
