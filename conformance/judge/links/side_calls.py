"""Calls that quote another agent's thread: for its summary, its grade or its next route."""

from collections import Counter, defaultdict

from cacheproof.conformance.judge.links import summaries
from cacheproof.conformance.judge.links.evidence import ids_differ
from cacheproof.conformance.judge.links.quotes import Quotes
from cacheproof.conformance.judge.step import HABIT, Step

_GOOD_SHARE = 0.25
"""Many of a router's calls quote too little to be known, but at least this share quotes enough."""


def mark_side_calls(steps: list[Step]) -> None:
    """Mark the side calls, and link those that may be for a summary to their threads."""
    starts = summaries.starts_in(steps)
    readers: summaries.Readers = defaultdict(list)
    for step, thread in _without_lookalikes(_quoting(steps)):
        readers[thread.first].append(step)
        step.is_side_call = True
        summaries.link_by_quotes(step, thread)
    _mark_whole_jobs(steps)
    summaries.link_summaries(steps, starts, readers)


def _mark_whole_jobs(steps: list[Step]) -> None:
    for job, count in Counter(step.job for step in steps if step.is_side_call).items():
        if count >= _GOOD_SHARE * len(job.steps):
            for step in job.steps:
                step.is_side_call = True


def _quoting(steps: list[Step]) -> list[tuple[Step, Step]]:
    """Each call that quotes another job's thread, with the last step that it quotes."""
    with_threads = {step.job for step in steps if step.successor}
    callers = [
        step
        for step in steps
        if (not step.sent.tool_names or step.is_one_off)
        and any(job is not step.job for job in with_threads)
    ]
    if not callers:
        return []
    quotes = Quotes(steps)
    return [
        (step, thread)
        for step in callers
        for thread in quotes.last_quoted_by(step.sent)
        if _is_about(step, thread)
    ]


def _without_lookalikes(quoting: list[tuple[Step, Step]]) -> list[tuple[Step, Step]]:
    """Leave out a thread that opens as another does, and then grows without quoting more of it."""
    lengths: defaultdict[tuple[Step, Step], set[int]] = defaultdict(set)
    for call, quoted in quoting:
        if call.sent.history[:1] == quoted.sent.history[:1]:
            lengths[call.first, quoted].add(len(call.sent.history))
    apart = {(own, quoted.first) for (own, quoted), seen in lengths.items() if len(seen) >= HABIT}
    return [(call, quoted) for call, quoted in quoting if (call.first, quoted.first) not in apart]


def _is_about(call: Step, thread: Step) -> bool:
    """Whether the call is about the thread whose messages it has, and not the other way round."""
    if thread.job is call.job or ids_differ(thread.sent, call.sent):
        return False
    if thread.previous is None or thread.sent.begins_with(thread.previous.sent):
        return True
    # Both rewrite the messages that they share, so the smaller is taken for the side call.
    return call.sent.call.usage.total < thread.sent.call.usage.total
