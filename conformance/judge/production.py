"""What a repair would save in production, where a test is too short to show it."""

from collections import Counter
from itertools import islice

from msgspec.structs import replace

from cacheproof.conformance.judge.cause import NEARLY_ALL
from cacheproof.conformance.judge.claims import Causes, Claim
from cacheproof.conformance.judge.plays import Play
from cacheproof.conformance.judge.pricing import Cost, cost_of, total
from cacheproof.conformance.judge.step import HABIT, Job, Step
from cacheproof.wire.cost import Prices
from cacheproof.wire.prompt.model import Section

HISTORY_TOKENS, STEPS = 20_000, 30
"""The size of a conversation in production. One with fewer tokens and steps is short."""


def jobs_with_a_window(causes: Causes) -> set[Job]:
    """The jobs whose histories would be no longer in production."""
    slides = Counter(
        step.job
        for step, own in causes.items()
        for cause in own
        if cause.code == "history-windowed" and not cause.grows
    )
    return {job for job, count in slides.items() if count >= HABIT}


def saving_at_length(claim: Claim, before: Play, after: Play, prices: Prices) -> Cost | None:
    """The mean saving at the steps that the cause hits, if each had a production's history."""
    hits = [step for step, cause in claim.hits.items() if cause.grows and _is_short(step)]
    if not claim.grows or not any(_is_mended(step, before, after) for step in hits):
        return None
    saving = total([_saving(step, before, after, prices) for step in hits])
    if saving.weight <= 0:
        return None
    count = len(hits)
    return Cost(saving.unread // count, saving.usd and saving.usd / count, saving.weight / count)


def _is_short(step: Step) -> bool:
    has_few_threads = len(step.job.openings) < STEPS
    if step.parent is None:
        return has_few_threads
    is_lone_follow_up = step.job.is_one_offs and not (step.parent.previous or step.successor)
    if is_lone_follow_up:
        return has_few_threads
    sent, opening = step.parent.sent, step.parent.first
    is_small = sent.history_size < HISTORY_TOKENS * sent.call.rules.text_chars
    return is_small and next(islice(opening.onwards(), STEPS, None), None) is None


def _is_mended(step: Step, before: Play, after: Play) -> bool:
    """Whether the repaired step reads its parent, as far as the host reads so short a prompt."""
    reads_more = after.read(step) > before.read(step)
    if step.parent is None:
        return reads_more
    rules, sent = step.sent.call.rules, after.usages[step.parent].total
    reads_all = after.read(step) + rules.step + rules.unread_tail >= NEARLY_ALL * sent
    return rules.entries != "none" and (reads_more or reads_all or sent < rules.minimum)


def _saving(step: Step, before: Play, after: Play, prices: Prices) -> Cost:
    """The saving at one step, with a production's history that the repaired request reads."""
    was, now = before.usages[step], after.usages[step]
    more = HISTORY_TOKENS if step.parent else 0
    if step.parent and _reads_most_history(step.parent, was.read):
        was = replace(was, total=was.total + more, read=was.read + more)
    else:
        was = replace(was, total=was.total + more, write=was.write and was.write + more)
    now = replace(now, total=now.total + more, read=now.read + more)
    return cost_of(before.calls[step], was, prices) - cost_of(after.calls[step], now, prices)


def _reads_most_history(parent: Step, read: int) -> bool:
    """Whether `read` covers most of the history, as on a return to a model or an account."""
    call = parent.sent.call
    head = call.sizes().up_to(call.prompt.start_of(Section.HISTORY)) + call.rules.tools_overhead
    return parent.previous is not None and 2 * (read - head) > call.usage.total - head > 0
