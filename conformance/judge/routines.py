"""Telling a grader or a title call from a summary call, where one request does not.

Both quote a thread, and a request with a new opening follows: a restart that keeps nothing, or
another conversation. All the uses of the call's prompt together show which:

1. It is a routine call if most threads that it quoted went on as before.
2. It is a summary call if most uses are followed by an opening as long as a summary.
3. Otherwise it is a routine call if no new opening followed its last use, or if it quoted short
   threads as well as long ones, whereas an agent compacts at one size.
"""

from msgspec import Struct

from cacheproof.conformance.judge import text
from cacheproof.conformance.judge.sent import Sent

SHORTEST_SUMMARY = 500
"""Bytes. A summary is also at least twice as long as the opening of the thread that it sums up."""
FAR_LONGER = 4
"""Threads that one agent compacts differ in size by less than this factor."""


class QuotedThread(Struct, frozen=True):
    size: int
    root: Sent


class Uses(Struct):
    """Of one prompt, by calls that a new opening followed."""

    last_quoting: Sent
    shortest: QuotedThread
    longest: QuotedThread
    count: int = 0
    went_on: int = 0
    long_openings: int = 0


class Routines:
    def __init__(self) -> None:
        self._latest: dict[tuple[int, str], Sent] = {}
        self._uses: dict[tuple[int, str], Uses] = {}
        self._latest_quote: dict[int, tuple[Uses, QuotedThread]] = {}
        """By the head of the agent that was quoted."""

    def add_start(self, sent: Sent) -> None:
        if not sent.call.failed:
            self._latest[_prompt_of(sent)] = sent
            self._add_opening(sent)

    def add_restart(self, restart: Sent, call: Sent, end: Sent, root: Sent) -> None:
        """`call` quoted the thread from `root` to `end`, and `restart` may have replaced it."""
        thread = QuotedThread(end.history_size, root)
        uses = self._uses.setdefault(_prompt_of(call), Uses(call, thread, thread))
        uses.last_quoting, uses.count = call, uses.count + 1
        uses.shortest = min(uses.shortest, thread, key=lambda each: each.size)
        uses.longest = max(uses.longest, thread, key=lambda each: each.size)
        self._latest_quote[restart.head] = uses, thread
        self._add_opening(restart)

    def _add_opening(self, sent: Sent) -> None:
        """Among many users, the true restart may come after the opening that was taken for it."""
        if sent.head in self._latest_quote:
            uses, thread = self._latest_quote[sent.head]
            if sent.history_size >= max(SHORTEST_SUMMARY, 2 * thread.root.history_size):
                uses.long_openings += 1

    def add_went_on(self, call: Sent) -> None:
        """The thread that it quoted has gone on with its history."""
        if uses := self._uses.get(_prompt_of(call)):
            uses.went_on += 1

    def last_use(self, call: Sent) -> Sent:
        return self._latest.get(_prompt_of(call), call)

    def is_routine(self, call: Sent, last_use_was_followed: bool) -> bool:
        uses = self._uses.get(_prompt_of(call))
        if uses is None:
            return False
        if 2 * uses.went_on >= uses.count:
            return True
        if 2 * uses.long_openings >= uses.count:
            return False
        short, long = uses.shortest, uses.longest
        varies = short.root is not long.root and long.size > FAR_LONGER * short.size
        return varies or not last_use_was_followed

    def forget(self, before: int) -> None:
        """Forget the requests whose numbers are below `before`."""
        self._latest = {key: sent for key, sent in self._latest.items() if sent.number >= before}
        self._uses = {k: u for k, u in self._uses.items() if u.last_quoting.number >= before}
        self._latest_quote = {
            head: quote
            for head, quote in self._latest_quote.items()
            if quote[0].last_quoting.number >= before
        }


def _prompt_of(sent: Sent) -> tuple[int, str]:
    """Its tools and system text, and its first words, which tell calls without those apart."""
    blocks = sent.prompt.blocks
    return sent.head, text.start_of(blocks[0].value)[: text.SHORTEST_SENTENCE] if blocks else ""
