"""Whether text that two openings share recurs in their job, or is there by chance."""

from bisect import bisect_left

from cacheproof.conformance.judge import text
from cacheproof.conformance.judge.cause import NEARLY_ALL, WORTH_CACHING
from cacheproof.conformance.judge.step import Step
from cacheproof.wire.sequences import shared_end, shared_length

_NEIGHBOURS = 4
"""Openings on each side of one, which show what its job usually sends."""
_MOST = 0.75
"""The share of its neighbours that must have a text for that to be their job's."""
_DOCUMENT = 0.75
"""A passage that is this share of a request's messages is its document."""


def is_foreseeable(source: Step, step: Step) -> bool | None:
    """Whether the client can know which text of its messages will recur, and so can repair it.

    True for a text that most of its job has, or that three requests have in one piece. False if
    only two do, unless such pairs are usual in the job. None for passages that two searches have
    found by chance.
    """
    own, others = _messages(step), [each for each in neighbours(step) if each is not source]
    shared = text.shared_text(_messages(source), own)
    worth = WORTH_CACHING * step.sent.call.rules.text_chars
    enough = NEARLY_ALL * min(worth, text.size(shared))
    if not enough:
        return None
    for third in {source.source, source.repeater, step.repeater} - {step}:
        if third and _in_one_piece(own, _messages(source), _messages(third)) >= enough:
            return True
    having = sum(text.size(text.shared_text(_messages(each), shared)) >= enough for each in others)
    if having >= _MOST * len(others):
        return True
    if _in_one_piece(own, _messages(source)) >= text.size(own) / 2:
        return step.job.repeats_its_texts
    return None


def _in_one_piece(own: str, *others: str) -> int:
    """The bytes that all the texts begin with, or end with, or have as most of `own`."""
    longest = min(max(run.length for run in text.shared_runs(each, own)) for each in others)
    if longest >= _DOCUMENT * len(own):
        return text.size(own) * longest // max(len(own), 1)
    start = min(shared_length(own, each) for each in others)
    end = min(shared_end(own, each, len(own)) for each in others)
    return max(text.size(own[:start]), text.size(own[len(own) - end :]))


def _messages(step: Step) -> str:
    return text.joined(step.sent.prompt.history)


def neighbours(step: Step) -> list[Step]:
    """The openings of its job just before and after the step."""
    openings = step.job.openings
    place = bisect_left(openings, step.sent.number, key=lambda each: each.sent.number)
    return (
        openings[max(place - _NEIGHBOURS, 0) : place]
        + openings[place + 1 : place + 1 + _NEIGHBOURS]
    )
