"""The first pass: each request's parent, among the requests that came before it."""

from collections.abc import Hashable
from itertools import dropwhile

from msgspec import Struct

from cacheproof.conformance.judge.account import Account
from cacheproof.conformance.judge.links.compaction import is_detour, restart_basis
from cacheproof.conformance.judge.links.evidence import (
    grew,
    ids_differ,
    retells,
    same_agent,
    same_id,
    sent_alike,
    step_basis,
)
from cacheproof.conformance.judge.sent import Sent, digest, is_reply
from cacheproof.conformance.judge.step import Relation
from cacheproof.conformance.judge.text import SHORTEST_RUN
from cacheproof.conformance.result import LinkBasis
from cacheproof.wire.sequences import shared_length

_KEPT = 4
"""Requests remembered under one key, and blocks looked up at each end of a history."""


class Link(Struct, frozen=True):
    parent: Sent
    relation: Relation
    basis: LinkBasis


class _Branch(Struct):
    """A line of steps, which all share this object and so know their latest."""

    tip: Sent


class Linker:
    def __init__(self) -> None:
        self._found_by: dict[Hashable, tuple[Sent, ...]] = {}
        """The latest requests under an index, an id, a history, or a block that they added."""
        self._waiting: dict[tuple[int, int, int], list[Sent]] = {}
        """All requests that may still be continued, by their history, head and setup."""
        self._places: dict[Sent, tuple[Sent | None, _Branch]] = {}
        """Each request's previous step, and its branch."""

    def link(self, sent: Sent, account: Account) -> Link | None:
        """The request's link, or None if it opens a thread. The request is then remembered."""
        link = self._chained(sent)
        if link is None and sent.history and not sent.call.partial:
            link = self._next_step(sent, account) or self._search(sent, account)
        if not sent.call.refusal:
            self._remember(sent, link.parent if link and link.relation != "hands-off" else None)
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
        self._places = {s: place for s, place in self._places.items() if s.number >= before}

    def _remember(self, sent: Sent, previous: Sent | None) -> None:
        branch = _Branch(sent)
        if previous and previous in self._places and self._is_open(previous):
            branch = self._places[previous][1]
        branch.tip, self._places[sent] = sent, (previous, branch)

        before = previous.history if previous else ()
        appends = previous and sent.begins_with(previous)
        shared = len(before) if appends else shared_length(before, sent.history)
        history = digest(sent.history)
        added = set(sent.history[shared:]).difference(before[shared:])
        keys: list[Hashable] = [*added, ("index", sent.call.index), ("history", history)]
        if sent.call.hints.conversation:
            keys.append(("id", sent.call.hints.conversation))
        for key in keys:
            self._found_by[key] = (sent, *self._under(key)[: _KEPT - 1])
        self._waiting.setdefault((history, sent.head, sent.setup), []).append(sent)

    def _under(self, key: Hashable) -> tuple[Sent, ...]:
        return self._found_by.get(key, ())

    def _previous(self, sent: Sent) -> Sent | None:
        return self._places[sent][0] if sent in self._places else None

    def _tip(self, sent: Sent) -> Sent:
        return self._places[sent][1].tip if sent in self._places else sent

    def _is_open(self, sent: Sent) -> bool:
        """Whether nothing has continued the request yet."""
        return self._tip(sent) is sent

    def _chained(self, sent: Sent) -> Link | None:
        """The link to the request whose reply it names, as with `previous_response_id`."""
        parents = [old for old in self._under(("index", sent.call.follows)) if old.history]
        return Link(parents[0], "continues", "declared") if parents else None

    def _next_step(self, sent: Sent, account: Account) -> Link | None:
        """The usual link: the last reply answers a request that nothing has continued yet."""
        if not sent.last_reply:
            return None
        asked = sent.history[: sent.last_reply.start]
        history = digest(asked)
        waiting = self._waiting.get((history, sent.head, sent.setup), [])
        while len(waiting) > 1 and not self._is_open(waiting[-1]):
            waiting.pop()
        found = (
            *self._under(("id", sent.call.hints.conversation)),
            *waiting[-1:],
            *self._under(("history", history)),
            *account.similar,
        )
        fitting = [old for old in found if old.history == asked and self._is_open(old)]
        # Many conversations open alike, so the one with the fewest changes is the likeliest.
        fitting.sort(
            key=lambda old: (not same_id(old, sent), old.head != sent.head, old.setup != sent.setup)
        )
        parent = next((old for old in fitting if same_agent(old, sent)), None)
        reads_another = waiting and sent.call.lookup.at < waiting[-1].call.lookup.expires
        if parent and reads_another and not (sent_alike(parent, sent) or same_id(parent, sent)):
            return None  # It is taken for a branch of the request whose entry it can read.
        return Link(parent, "continues", "exact") if parent else None

    def _search(self, sent: Sent, account: Account) -> Link | None:
        """The link for a request that has changed its history, or has gone to another agent."""
        candidates = self._candidates(sent, account)
        return self._restart(sent, candidates) or self._changed_step(sent, account, candidates)

    def _restart(self, sent: Sent, candidates: list[Sent]) -> Link | None:
        """The link to the end of a thread that the request restarts after a compaction."""
        for last in filter(self._is_open, candidates):
            end = last
            while (previous := self._previous(end)) and is_detour(previous, end, sent):
                end = previous
            if not end.last_reply:
                continue
            if basis := restart_basis(end, last, sent, self._keeps_own_message(end, sent)):
                return Link(end, "restarts", basis)
        return None

    def _changed_step(self, sent: Sent, account: Account, candidates: list[Sent]) -> Link | None:
        """The link to a request of the same agent or, failing that, of another."""
        hand_off, similar = None, dict.fromkeys(map(self._tip, account.similar))
        for old in candidates:
            basis = None if self._only_opens_alike(old, sent) else step_basis(old, sent)
            if basis and (basis != "declared" or self._is_open(old)):
                if same_agent(old, sent):
                    return self._past_rewritten_reply(old, sent) or Link(old, "continues", basis)
                hand_off = hand_off or Link(old, "hands-off", basis)
            elif old in similar and grew(old, sent) and same_agent(old, sent):
                return Link(old, "grows", "guessed")
        retold = next((old for old in similar if retells(old, sent)), None)
        return Link(retold, "grows", "guessed") if retold else hand_off

    def _only_opens_alike(self, old: Sent, sent: Sent) -> bool:
        """Whether `old` opened a thread, and `sent` opens another with the same words."""
        if self._previous(old) or same_id(old, sent):
            return False
        if old.history == sent.history:
            return True  # Any replies in it are a greeting or worked examples.
        has_gone_on = not self._is_open(old)
        return has_gone_on and not sent.last_reply

    def _candidates(self, sent: Sent, account: Account) -> list[Sent]:
        """The requests that have its id or some of its text, those with the most history first."""
        blocks = set(sent.history)
        known = [block for block in sent.history if block in self._found_by]
        keys = [*known[:_KEPT], *known[-_KEPT:], ("id", sent.call.hints.conversation)]
        found = {*account.similar, *(old for key in keys for old in self._under(key))}
        found |= {*map(self._tip, found), *filter(None, map(self._previous, found))}

        def rank(old: Sent) -> tuple[int, ...]:
            shared = len(blocks.intersection(old.history))
            same = sent.begins_with(old), same_id(old, sent), old.head == sent.head
            return shared, *same, sent_alike(old, sent), self._is_open(old), old.number

        return sorted((old for old in found if old.history), key=rank, reverse=True)

    def _keeps_own_message(self, end: Sent, sent: Sent) -> bool:
        """Whether `sent` has a block from behind the first reply of `end`, and of no other thread.

        What stands before the first reply may open any conversation, and so may a few words.
        """
        later = dropwhile(lambda block: not is_reply(block), end.prompt.history)
        is_sub_agent = end.tool_names != sent.tool_names and not sent.last_reply
        if is_sub_agent or ids_differ(end, sent):
            return False
        kept = set(sent.history)
        return any(
            sum(same_agent(old, end) for old in self._under(block.content_hash)) == 1
            for block in later
            if block.content_hash in kept and (is_reply(block) or block.size >= SHORTEST_RUN)
        )

    def _past_rewritten_reply(self, old: Sent, sent: Sent) -> Link | None:
        """The link for a request that has rewritten or dropped the reply that `old` got.

        A side branch from `old` looks the same. So the request is linked to the thread's tip only
        if it has one reply more than the tip, or if it has left out tool steps.
        """
        tip, end = self._tip(old), len(old.history)
        asked_once = len(self._under(("history", digest(old.history)))) == 1
        both_go_on = sent.begins_with(old) and min(tip.replies, sent.replies) > old.replies
        if not (asked_once and both_go_on):
            return None
        was, now = _calls_at(tip, end), _calls_at(sent, end)
        in_loop = tip.prompt.history[-1].kind == sent.prompt.history[-1].kind == "result"
        keeps_last_step = in_loop and sent.replies == tip.replies and tip.setup == sent.setup
        drops_calls = bool(was) and (not now or (keeps_last_step and was != now))
        if sent.replies == tip.replies + 1 or drops_calls:
            return Link(tip, "continues", "guessed")
        return None


def _calls_at(sent: Sent, start: int) -> list[int]:
    """The tool calls of the reply that begins at a place in the history."""
    calls = []
    for block in sent.prompt.history[start:]:
        if not is_reply(block):
            break
        if block.kind == "call":
            calls.append(block.content_hash)
    return calls
