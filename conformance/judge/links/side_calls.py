"""Which requests may be calls about a thread, such as for its summary or its title.

Such a call opens a thread of its own. In busy traffic it is found by a sentence or an id that it
has from the other thread. One that quotes only a few words is found while it is recent.
"""

from collections import deque
from collections.abc import Hashable

from cacheproof.conformance.judge import text
from cacheproof.conformance.judge.links.quotes import FEWEST_QUOTED, quoted_in, quotes_of
from cacheproof.conformance.judge.links.steps import ids_differ, same_agent
from cacheproof.conformance.judge.sent import Sent
from cacheproof.conformance.judge.window import Window

_RECENT = 64
"""Threads whose first requests may be about any other thread."""
_KEPT = 8
"""Calls remembered about one thread, and quoted threads that a new opening is tried on."""
_LATEST = 4
"""Blocks at the end of a history that a router is taken to see."""


class SideCalls:
    def __init__(self, window: Window) -> None:
        self._window = window
        self._recent: deque[Sent] = deque(maxlen=_RECENT)
        self._unindexed: list[Sent] = []
        self._steps: dict[Hashable, Sent] = {}
        """By its conversation's id, a block that it added, and the end of a sentence in that."""
        self._about: dict[Sent, deque[Sent]] = {}
        """By the first request of the thread that they quote."""
        self._quoted: dict[int, deque[Sent]] = {}
        """The ends of threads when they were quoted, by the hash of the tools and system text."""

    def add_step(self, sent: Sent) -> None:
        self._unindexed.append(sent)

    def _index(self) -> dict[Hashable, Sent]:
        """Steps are indexed only once a request may quote them, which in many traces none does."""
        for step in self._unindexed:
            history = step.prompt.history
            for place in (step.last_reply.start, -1) if history else ():
                endings = text.endings(text.start_of(history[place].value))
                self._steps.update(dict.fromkeys([step.history[place], *endings[:1]], step))
            if conversation := step.call.hints.conversation:
                self._steps[conversation] = step
        self._unindexed.clear()
        return self._steps

    def add_start(self, start: Sent, handed_over_by: Sent | None) -> None:
        self._recent.append(start)
        if not self._index():
            return
        same_id = self._steps.get(start.call.hints.conversation)
        steps = filter(None, [*self._quoted_by(start), same_id, handed_over_by])
        for root, step in {self._window.root(step): step for step in steps}.items():
            self._about.setdefault(root, deque(maxlen=_KEPT)).append(start)
            self._quoted.setdefault(step.head, deque()).appendleft(self._window.tip(step))

    def is_view(self, step: Sent, parent: Sent) -> bool:
        """Without tools, it rewrites its own part of a history that another agent keeps whole.

        That is what a router or a guard does.
        """
        if step.tool_names or step.begins_with(parent):
            return False
        for other in self._quoted_by(step):
            before = self._window.parent(other)
            if not (before and other.begins_with(before)) or ids_differ(other, step):
                continue
            latest = quotes_of(other.prompt.history[-_LATEST:])
            quoted = quoted_in(step, latest) | quoted_in(parent, latest)
            if len(quoted) >= FEWEST_QUOTED and not same_agent(other, step):
                return True
        return False

    def _quoted_by(self, sent: Sent) -> list[Sent]:
        keys = [*sent.history, *text.endings(text.joined(sent.prompt.history))]
        return list(dict.fromkeys(filter(None, map(self._index().get, keys))))

    def about(self, step: Sent) -> list[Sent]:
        """The requests that may be about its thread, the latest first."""
        found = {*self._recent, *self._about.get(self._window.root(step), ())}
        return sorted(found, key=lambda start: -start.number)

    def quoted_tips(self, head: int) -> list[Sent]:
        """The ends of the agent's threads that were quoted last, and have not gone on."""
        quoted, tips = self._quoted.get(head, deque()), list[Sent]()
        while quoted and len(tips) < _KEPT:
            if not self._window.successors(tip := quoted.popleft()):
                tips.append(tip)
        quoted.extendleft(reversed(tips))
        return tips

    def forget(self, before: int) -> None:
        """Forget the requests whose numbers are below `before`."""

        def kept(requests: deque[Sent]) -> deque[Sent]:
            return deque((sent for sent in requests if sent.number >= before), requests.maxlen)

        self._recent = kept(self._recent)
        self._unindexed = [step for step in self._unindexed if step.number >= before]
        self._steps = {key: step for key, step in self._steps.items() if step.number >= before}
        self._about = {root: left for root, old in self._about.items() if (left := kept(old))}
        self._quoted = {head: left for head, old in self._quoted.items() if (left := kept(old))}
