"""The second pass: what each request is to its parent, now that the later ones are known too."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from msgspec import Struct

from cacheproof.conformance.judge.account import Account
from cacheproof.conformance.judge.links import compaction
from cacheproof.conformance.judge.links.evidence import (
    ids_differ,
    same_id,
    sent_alike,
    shared_frame,
)
from cacheproof.conformance.judge.links.jobs import assign_jobs
from cacheproof.conformance.judge.links.parents import Link
from cacheproof.conformance.judge.links.side_calls import mark_side_calls
from cacheproof.conformance.judge.sent import Sent, digest
from cacheproof.conformance.judge.step import Job, Step
from cacheproof.conformance.judge.text import SHORT_SPAN
from cacheproof.conformance.result import TokenClasses

QUIET_STEPS = 3
"""A cut is rare if no other lies within this many steps. More often is a window that jumps."""
_HAND_OFFS, _ALIKE_HAND_OFFS = 4, 2
"""Hand-offs in a row that are no pipeline of agents. Fewer do if the prompts share a passage."""
_SIBLINGS = 8
"""How many of a request's latest children may show another child to be a fork."""


class Linked(Struct, frozen=True):
    """What is known of a request when it arrives."""

    sent: Sent
    account: Account
    link: Link | None


def steps_of(requests: Iterable[Linked]) -> list[Step]:
    """A step for each request, in order, and for each forgotten parent before its child."""
    every = _with_parents(requests)
    # A call that was never served opens no thread. Its retry would look like a second opening.
    steps = [step for step in every if step.parent or _was_served(step.sent)]
    _find_failovers(every)
    _join_rewritten_prompts(steps)
    _find_forks(steps)
    _thread(steps)
    _find_cuts(steps)
    assign_jobs(steps)
    mark_side_calls(steps)
    # Side calls are found by their jobs, and finding them changes threads and so jobs.
    if any(step.is_side_call or step.relation == "summarises" for step in steps):
        _thread(steps)
        assign_jobs(steps)
    return every


def _was_served(sent: Sent) -> bool:
    return not (sent.call.refusal or sent.call.failed)


def _with_parents(requests: Iterable[Linked]) -> list[Step]:
    steps: dict[Sent, Step] = {}
    unassigned = Job()
    for request in requests:
        sent, link, overlap = request.sent, request.link, request.account.overlap
        step = Step(sent, request.account, unassigned)
        if link:
            if link.parent not in steps:
                steps[link.parent] = Step(link.parent, Account(TokenClasses()), unassigned)
            step.parent, step.relation, step.basis = steps[link.parent], link.relation, link.basis
        if overlap:
            step.source = steps.get(overlap.source)
        if step.source and not link:
            step.source.repeater = step
        steps[sent] = step
    return sorted(steps.values(), key=lambda step: step.sent.number)


def _find_failovers(steps: list[Step]) -> None:
    """Mark the steps that went elsewhere after an attempt at them had failed."""
    attempts: dict[int, Sent] = {}
    for step in steps:
        sent = step.sent
        if sent.call.failed and not sent.call.refusal:
            attempts[_asked(sent)] = sent
        elif attempts:
            attempt = attempts.pop(_asked(sent), None)
            if attempt is None and step.parent:
                # In another format it has other blocks, but still the same parent.
                attempt = attempts.pop(digest(step.parent.sent.history), None)
            step.is_failover = attempt is not None and attempt.call.scope != sent.call.scope


def _asked(sent: Sent) -> int:
    """A hash of the history before the last reply, or of all of it if there is none."""
    return digest(sent.history[: sent.last_reply.start] or sent.history)


def _join_rewritten_prompts(steps: list[Step]) -> None:
    """Make a thread of several hand-offs in a row, to prompts that no other request has.

    Agents recur, so that is one agent which puts retrieved text into its system prompt.
    """
    heads = Counter(step.sent.head for step in steps)
    runs: dict[Step, list[Step]] = {}
    for step in steps:
        parent = step.parent
        if step.relation != "hands-off" or not parent or heads[step.sent.head] > 1:
            continue
        frame = shared_frame(parent.sent, step.sent)
        if frame or (same_id(parent.sent, step.sent) and not step.sent.tool_names):
            run = runs[step] = [*runs.get(parent, ())[-_HAND_OFFS:], step]
            if len(run) >= (_HAND_OFFS if frame < SHORT_SPAN else _ALIKE_HAND_OFFS):
                for each in run:
                    each.relation = "continues"


def _find_forks(steps: list[Step]) -> None:
    """Mark the steps that branch off, while their parent's thread goes on with another."""
    children: defaultdict[Step, list[Step]] = defaultdict(list)
    last: dict[Step, int] = {}  # The number of the last request that descends from each.
    for step in reversed(steps):
        end = last.setdefault(step, step.sent.number)
        if (previous := step.previous) and not step.sent.call.refusal:
            children[previous].append(step)
            last[previous] = max(last.get(previous, end), end)
    for parent, siblings in children.items():
        for step in siblings:
            rivals = [each for each in siblings[:_SIBLINGS] if each is not step]
            is_left = any(_goes_on_instead(parent.sent, rival, step, last) for rival in rivals)
            if is_left or _is_sub_agent(parent.sent, step.sent):
                step.relation = "forks"


def _is_sub_agent(parent: Sent, sent: Sent) -> bool:
    was, now = parent.call.hints.sub_agent, sent.call.hints.sub_agent
    return now and not was and bool(parent.call.headers)


def _goes_on_instead(parent: Sent, rival: Step, step: Step, last: dict[Step, int]) -> bool:
    """Whether the parent's thread went on with `rival`, and not with `step`."""
    if same_id(parent, step.sent) and ids_differ(rival.sent, step.sent):
        return False  # Another conversation has opened with the same words.
    if not _only_appends(rival.sent, parent):
        return False
    if _only_appends(step.sent, parent):
        return last[rival] > last[step]
    return last[rival] > min(step.sent.number, rival.sent.number)


def _only_appends(sent: Sent, parent: Sent) -> bool:
    is_longer = len(sent.history) > len(parent.history)
    return sent_alike(parent, sent) and sent.begins_with(parent) and is_longer


def _thread(steps: list[Step]) -> None:
    """Give each step its opening and its successor, by the relations as they stand."""
    for step in steps:
        step.successor = step.opening = None
        if previous := step.previous:
            step.opening = previous.first
            if not step.sent.call.refusal:
                previous.successor = step


def _find_cuts(steps: list[Step]) -> None:
    """Mark the steps that drop most of the history at once, while those around them only append."""
    changing = {
        step
        for step in steps
        if step.previous
        and step.basis != "exact"
        and compaction.changes_past(step.previous.sent, step.sent)
    }
    for step in changing:
        previous = step.previous
        if not previous or step.relation != "continues" or not changing.isdisjoint(_around(step)):
            continue
        if compaction.is_deep_cut(previous.sent, step.sent):
            is_summary = compaction.summary_in(previous.sent, step.sent)
            step.relation = "restarts" if is_summary else "cuts"


def _around(step: Step) -> list[Step | None]:
    """The steps of the thread within `QUIET_STEPS` on each side, with None past its ends."""
    near: list[Step | None] = []
    before, after = step.previous, step.successor
    for _ in range(QUIET_STEPS):
        near += before, after
        before, after = before and before.previous, after and after.successor
    return near
