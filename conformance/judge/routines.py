"""Telling a grader or a title call from a summary call, where one request does not.

Both quote a thread, and a request with a new opening follows: a restart that keeps nothing, or
another conversation. Other uses of the same prompt show which. It is a routine call, and none for
a summary, if:

- a thread that it quoted went on as before;
- it quoted short threads as well as long ones, whereas an agent compacts at one size; or
- no new opening followed its last use.
"""

from cacheproof.conformance.judge import text
from cacheproof.conformance.judge.sent import Sent

Job = tuple[int, str]
"""A side call's tools and system text, and its first words, for a call that has neither."""

FAR_LONGER = 4
"""Threads that one agent compacts differ in size by less than this factor."""


class Routines:
    def __init__(self) -> None:
        self._latest: dict[Job, Sent] = {}
        self._went_on: dict[Job, Sent] = {}
        self._shortest: dict[Job, tuple[Sent, Sent]] = {}
        self._longest: dict[Job, tuple[Sent, Sent]] = {}
        """Of the steps that a job has quoted, each with the first request of its thread."""

    def add_start(self, sent: Sent) -> None:
        self._latest[_job_of(sent)] = sent

    def add_quote(self, call: Sent, step: Sent, root: Sent) -> None:
        job, quoted = _job_of(call), (step, root)
        self._shortest[job] = min(quoted, self._shortest.get(job, quoted), key=_size)
        self._longest[job] = max(quoted, self._longest.get(job, quoted), key=_size)

    def add_went_on(self, call: Sent) -> None:
        """The thread that it quoted has gone on with its history."""
        self._went_on[_job_of(call)] = call

    def is_routine(self, call: Sent) -> bool:
        job = _job_of(call)
        short, long = self._shortest.get(job), self._longest.get(job)
        if short and long and short[1] is not long[1] and _size(long) > FAR_LONGER * _size(short):
            return True
        return job in self._went_on

    def last_use(self, call: Sent) -> Sent:
        return self._latest.get(_job_of(call), call)

    def forget(self, before: int) -> None:
        """Forget the requests whose numbers are below `before`."""
        self._latest = {job: s for job, s in self._latest.items() if s.number >= before}
        self._went_on = {job: s for job, s in self._went_on.items() if s.number >= before}
        self._shortest = {k: s for k, s in self._shortest.items() if s[0].number >= before}
        self._longest = {k: s for k, s in self._longest.items() if s[0].number >= before}


def _size(quoted: tuple[Sent, Sent]) -> int:
    return quoted[0].history_size


def _job_of(sent: Sent) -> Job:
    blocks = sent.prompt.blocks
    return sent.head, text.start_of(blocks[0].value)[: text.SHORTEST_SENTENCE] if blocks else ""
