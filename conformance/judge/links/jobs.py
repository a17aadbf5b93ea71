"""Which threads one prompt template has built, so that they ought to share their opening."""

from collections import defaultdict

from cacheproof.conformance.judge.cause import WORTH_CACHING
from cacheproof.conformance.judge.links.evidence import same_template
from cacheproof.conformance.judge.sent import Sent
from cacheproof.conformance.judge.step import HABIT, Job, Step

_MOST = 0.75


def assign_jobs(steps: list[Step]) -> None:
    """Give each step the job of its thread. A thread joins the job of a request like its first."""
    by_head: dict[int, Job] = {}
    latest: dict[frozenset[str], Step] = {}
    tool_lists: defaultdict[int, set[frozenset[str]]] = defaultdict(set)
    for step in steps:
        tool_lists[step.sent.system].add(step.sent.tool_names)
    for step in steps:
        sent, source = step.sent, step.source
        if source is None and sent.last_reply:  # The start of its thread has been forgotten.
            source = latest.get(sent.tool_names)
        if previous := step.previous:
            step.job = previous.job
        elif sent.head in by_head:
            step.job = by_head[sent.head]
        elif source and not step.parent and _is_kin(source, step, len(tool_lists[sent.system])):
            step.job = source.job
        else:
            step.job = Job()
        by_head.setdefault(sent.head, step.job)
        latest[sent.tool_names] = step
    _fill_jobs(steps)


def _fill_jobs(steps: list[Step]) -> None:
    """Enter each step in its job's lists and counts."""
    grown: set[Step] = set()
    growing = {step.first for step in steps if step.relation == "grows"}
    for step in steps:
        job, grows, has_grown = step.job, step.relation == "grows", step.previous in grown
        job.steps.append(step)
        if grows or has_grown:
            grown.add(step)
        if grows and has_grown and not step.is_side_call and _keeps_most(step):
            job.grown += 1
        if previous := step.previous:
            job.turns += step.first in growing and _adds_a_turn(previous.sent, step.sent)
        else:
            job.openings.append(step)
            job.repeats += _is_mostly_behind_a_change(step)
            if step.successor:
                job.continued += 1


def _is_kin(source: Step, step: Step, tool_lists: int) -> bool:
    """Whether two requests with different heads are built from one template."""
    old, new = source.sent, step.sent
    if old.call.hints.sub_agent != new.call.hints.sub_agent:
        return False
    if new.prompt.system and old.system == new.system and tool_lists >= HABIT:
        return True
    same_tools, alike = old.tool_names == new.tool_names, same_template(old, new)
    if same_tools and alike:
        return True
    if not (same_tools or alike) or not source.stands_alone or step.successor:
        return False
    overlap = step.account.overlap
    shares_much = overlap is not None and overlap.tokens >= WORTH_CACHING
    is_one_of_three = bool(step.repeater or (step.source and step.source.source))
    return shares_much and is_one_of_three


def _adds_a_turn(old: Sent, new: Sent) -> bool:
    return new.last_reply.stop > len(old.history) and new.prompt.history[-1].kind == "text"


def _is_mostly_behind_a_change(step: Step) -> bool:
    tokens = step.account.tokens
    return 2 * tokens.behind_change > tokens.total


def _keeps_most(step: Step) -> bool:
    """Whether the step keeps most of its source. A router's view gains text, but drops as much."""
    overlap = step.account.overlap
    return overlap is not None and overlap.tokens >= _MOST * overlap.source.call.usage.total
