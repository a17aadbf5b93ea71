"""The requests that the judge remembers, each with its account and its place in a thread."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.conformance.judge.account import Account
from cacheproof.conformance.judge.census import Census
from cacheproof.conformance.judge.routines import Routines
from cacheproof.conformance.judge.sent import Sent
from cacheproof.conformance.result import LinkBasis

Relation = Literal["continues", "grows", "restarts", "summarises", "hands-off"]
"""What a request is to its parent:

- `continues`: the next step.
- `grows`: the next step of a history that is kept inside one text.
- `restarts`: the first step after a compaction.
- `summarises`: the call for a summary, made with a prompt of its own.
- `hands-off`: another agent's turn at the same history.
"""

_SUCCESSORS = 8
"""Of the requests that follow on from one, this many of the latest are remembered."""


class Link(Struct, frozen=True):
    parent: Sent
    relation: Relation
    basis: LinkBasis
    summaries: tuple[Sent, ...] = ()
    """Of a restart: the earlier calls that have now turned out to be its summary calls."""
    doubtful: bool = False
    """Later requests may show it to be something else, which `Window.link` then gives."""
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
        self._count(sent)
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
        if link.doubtful:
            self._routines.add_quote(link.summaries[0], parent, branch.root)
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
        for sent in self.accounts:
            self._count(sent)

    def _count(self, sent: Sent) -> None:
        link = self.links.get(sent)
        self.census.add(sent, self.accounts[sent], self.parent(sent), bool(link and link.is_view))

    def link(self, sent: Sent) -> Link | None:
        """Its link, as the requests around it have shown it to be."""
        link = self.links.get(sent)
        if link is None or not link.doubtful:
            return link
        if link.relation == "hands-off":
            return replace(link, relation="continues") if self._rewrites_prompt(sent) else link
        call = link.summaries[0]
        # Under the agent's own prompt, any later conversation would count as a use of it.
        last_use = call if call.head == link.parent.head else self._routines.last_use(call)
        stands = self.is_summary_call(last_use) and not self._routines.is_routine(call)
        return link if stands else None

    def _rewrites_prompt(self, sent: Sent) -> bool:
        """It is one of two hand-offs in a row, to prompts that no other request has.

        Agents recur, so this is one agent that puts retrieved text into its system prompt.
        """
        beside = self.links[sent].parent, self._handed_to.get(sent)
        return self._is_to_unique_prompt(sent) and any(map(self._is_to_unique_prompt, beside))

    def _is_to_unique_prompt(self, sent: Sent | None) -> bool:
        link = self.links.get(sent) if sent else None
        if sent is None or link is None or link.relation != "hands-off":
            return False
        return link.doubtful and self.census.has_unique_head(sent)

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
