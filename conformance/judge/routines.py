"""Telling a grader or a title call from a summary call, where one request does not.

Both quote a thread, and a request with a new opening follows: a restart that keeps nothing, or
another conversation. Other uses of the same prompt show which. It is a routine call, and none for
a summary, if:

- a thread that it quoted went on as before;
- it quoted a thread far shorter than others of that agent, which size cannot have ended; or
- no new opening followed its last use.
"""

from cacheproof.conformance.judge import text
from cacheproof.conformance.judge.sent import Sent

Job = tuple[int, str]
"""A side call's tools and system text, and its first words, for a call that has neither."""

FAR_LONGER = 2
"""An agent compacts at one size, which a single long step may pass by this much."""


class Routines:
    def __init__(self) -> None:
        self._latest: dict[Job, Sent] = {}
        self._went_on: dict[Job, Sent] = {}
        self._shortest: dict[Job, tuple[Sent, Sent]] = {}
        self._longest: dict[int, tuple[Sent, Sent]] = {}
        """Steps with their roots: the shortest that a job quoted, and the longest of an agent."""

    def add_start(self, sent: Sent) -> None:
        self._latest[_job_of(sent)] = sent

    def add_step(self, step: Sent, root: Sent) -> None:
        longest, _ = self._longest.get(step.head, (step, root))
        if step.history_size >= longest.history_size:
            self._longest[step.head] = step, root

    def add_quote(self, call: Sent, step: Sent, root: Sent) -> None:
        shortest, _ = self._shortest.get(_job_of(call), (step, root))
        if step.history_size <= shortest.history_size:
            self._shortest[_job_of(call)] = step, root

    def add_went_on(self, call: Sent) -> None:
        """The thread that it quoted has gone on with its history."""
        self._went_on[_job_of(call)] = call

    def is_routine(self, call: Sent) -> bool:
        job = _job_of(call)
        if job in self._went_on or job not in self._shortest:
            return job in self._went_on
        quoted, root = self._shortest[job]
        longest, other = self._longest.get(quoted.head, (quoted, root))
        return other is not root and longest.history_size > FAR_LONGER * quoted.history_size

    def last_use(self, call: Sent) -> Sent:
        return self._latest.get(_job_of(call), call)

    def forget(self, before: int) -> None:
        """Forget the requests whose numbers are below `before`."""
        self._latest = {job: s for job, s in self._latest.items() if s.number >= before}
        self._went_on = {job: s for job, s in self._went_on.items() if s.number >= before}
        self._shortest = {k: s for k, s in self._shortest.items() if s[0].number >= before}
        self._longest = {k: s for k, s in self._longest.items() if s[0].number >= before}


def _job_of(sent: Sent) -> Job:
    blocks = sent.prompt.blocks
    return sent.head, text.start_of(blocks[0].value)[: text.SHORTEST_SENTENCE] if blocks else ""
