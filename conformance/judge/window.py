"""The requests that the judge remembers, each with its account and its place in a thread."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.conformance.judge.account import Account
from cacheproof.conformance.judge.census import Census
from cacheproof.conformance.judge.routines import Routines
from cacheproof.conformance.judge.sent import Sent
from cacheproof.conformance.judge.text import SHORT_SPAN
from cacheproof.conformance.result import LinkBasis

Relation = Literal["continues", "grows", "restarts", "summarises", "hands-off"]
"""What a request is to its parent:

- `continues`: the next step.
- `grows`: the next step of a history that is kept inside one text.
- `restarts`: the first step after a compaction.
- `summarises`: the call for a summary, made with a prompt of its own.
- `hands-off`: another agent's turn at the same history.
"""

_HAND_OFFS = 4
"""So many in a row are no pipeline of agents. Two suffice if their prompts share a long passage."""
_SUCCESSORS = 8
"""Of the requests that follow on from one, this many of the latest are remembered."""


class Link(Struct, frozen=True):
    parent: Sent
    relation: Relation
    basis: LinkBasis
    summaries: tuple[Sent, ...] = ()
    """Of a restart: the earlier calls that have now turned out to be its summary calls."""
    doubtful: bool = False
    """Of a restart and its summary calls: a new conversation behind a grader looks the same."""
    frame: int = 0
    """Of a hand-off: the characters that open or close both system texts, if more than a few."""
    is_view: bool = False
    """It is a side call's step, which shows a part of another agent's history."""
    by_usage: bool = False
    """It rests on an id and on token counts, because the log lacks the history."""

    @property
    def goes_on(self) -> bool:
        return self.relation in ("continues", "grows", "restarts")


class _Branch(Struct):
    root: Sent
    tip: Sent
    is_view: bool = False


class Window:
    def __init__(self) -> None:
        self.accounts: dict[Sent, Account] = {}
        self.links: dict[Sent, Link] = {}
        self._successors: dict[Sent, list[Sent]] = {}
        self._branches: dict[Sent, _Branch] = {}
        self._handed_to: dict[Sent, Sent] = {}
        self._routines = Routines()
        self.census = Census()

    def add(self, sent: Sent, account: Account, link: Link | None) -> None:
        self.accounts[sent] = account
        if link:
            self.links[sent] = link
        self.census.add(sent, account, self.parent(sent))
        if link and link.relation == "hands-off":
            self._handed_to[link.parent] = sent
        if link is None or not link.goes_on or sent.call.refusal:
            self._branches[sent] = _Branch(sent, sent)
            self._routines.add_start(sent)
            return
        parent = link.parent
        for summary in link.summaries:
            self.links[summary] = replace(link, relation="summarises")
        siblings = [each for each in self.successors(parent) if each not in link.summaries]
        self._successors[parent] = [*siblings[1 - _SUCCESSORS :], sent]
        branch = self._branches.get(parent)
        if branch is None or siblings:
            branch = _Branch(self.root(parent), sent)
        self._branches[sent], branch.tip = branch, sent
        branch.is_view |= link.is_view
        if link.doubtful:
            self._routines.add_restart(sent, link.summaries[0], parent, branch.root)
        for guess in map(self.links.get, siblings):
            if guess and guess.doubtful and _only_appends(sent, parent):
                self._routines.add_went_on(guess.summaries[0])

    def forget(self, before: int) -> None:
        """Forget the requests whose numbers are below `before`."""
        tables = self.accounts, self.links, self._successors, self._branches, self._handed_to
        for sent in [sent for sent in self.accounts if sent.number < before]:
            for table in tables:
                table.pop(sent, None)
        self._routines.forget(before)
        self.census = Census()
        for sent, account in self.accounts.items():
            self.census.add(sent, account, self.parent(sent))

    def link(self, sent: Sent) -> Link | None:
        """Its link, as the requests around it have shown it to be."""
        link = self.links.get(sent)
        if link and link.frame:
            return replace(link, relation="continues") if self._rewrites_prompt(sent) else link
        return None if link and link.doubtful and self._is_refuted(link) else link

    def _is_refuted(self, link: Link) -> bool:
        old, call = link.parent, link.summaries[0]
        if any(_only_appends(step, old) for step in self.successors(old)):
            return True
        # Under the agent's own prompt, any later conversation would count as a use of it.
        last_use = call if call.head == old.head else self._routines.last_use(call)
        return self._routines.is_routine(call, self.is_summary_call(last_use))

    def _rewrites_prompt(self, sent: Sent) -> bool:
        """It is one of several hand-offs in a row, to prompts that no other request has.

        Agents recur, so this is one agent that puts retrieved text into its system prompt.
        """
        needed = _HAND_OFFS if self.links[sent].frame < SHORT_SPAN else 2
        back = self._to_unique_prompts(sent, lambda each: self.links[each].parent, needed)
        ahead = self._to_unique_prompts(sent, self._handed_to.get, needed)
        return back + ahead > needed

    def _to_unique_prompts(
        self, sent: Sent | None, beside: Callable[[Sent], Sent | None], most: int
    ) -> int:
        """How many such hand-offs there are from `sent` on, in one direction."""
        for count in range(most):
            link = self.links.get(sent) if sent else None
            if not (sent and link and link.frame and self.census.has_unique_head(sent)):
                return count
            sent = beside(sent)
        return most

    def source_of(self, sent: Sent) -> Sent | None:
        """The earlier request that has the most in common with it, if `sent` is remembered."""
        account = self.accounts.get(sent)
        return account.overlap.source if account and account.overlap else None

    def is_view(self, sent: Sent) -> bool:
        """Its thread is a side call's, which is shown part of another agent's history."""
        return sent in self._branches and self._branches[sent].is_view

    def is_summary_call(self, sent: Sent) -> bool:
        return sent in self.links and self.links[sent].relation == "summarises"

    def parent(self, sent: Sent) -> Sent | None:
        """The step before it in its thread."""
        link = self.links.get(sent)
        return link.parent if link and link.goes_on else None

    def successors(self, sent: Sent) -> list[Sent]:
        return self._successors.get(sent, [])

    def next(self, sent: Sent) -> Sent | None:
        """The step after it in its thread."""
        for step in reversed(self.successors(sent)):
            if not self.forks(step):
                return step
        return None

    def root(self, sent: Sent) -> Sent:
        return self._branches[sent].root if sent in self._branches else sent

    def tip(self, sent: Sent) -> Sent:
        """The latest request on its branch."""
        return self._branches[sent].tip if sent in self._branches else sent

    def forks(self, sent: Sent) -> bool:
        """It left a thread that went on without it, or a header says that it is a sub-agent's."""
        if (parent := self.parent(sent)) is None:
            return False
        if sent.call.hints.sub_agent and not parent.call.hints.sub_agent and parent.call.headers:
            return True
        conversation = sent.call.hints.conversation
        has_parents_id = conversation and conversation == parent.call.hints.conversation
        for sibling in self.successors(parent):
            if has_parents_id and sibling.call.hints.conversation not in (None, conversation):
                continue  # Another conversation has opened with the same words.
            if sibling is sent or not _only_appends(sibling, parent):
                continue
            if _only_appends(sent, parent):
                if self.tip(sibling).number > self.tip(sent).number:
                    return True
            elif sibling.number > sent.number or self.successors(sibling):
                return True
        return False

    def is_one_off(self, sent: Sent) -> bool:
        """It stands alone, as most do that open with its tools and system text."""
        alone = not self.parent(sent) and not self.successors(sent)
        return alone and not self.census.opens_conversations(sent)


def _only_appends(sent: Sent, parent: Sent) -> bool:
    same = (sent.head, sent.setup) == (parent.head, parent.setup)
    return same and sent.begins_with(parent) and len(sent.history) > len(parent.history)
