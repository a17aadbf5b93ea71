"""Explain: name every cause of loss in a step. `_RULES` has the rule for each relation."""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from cacheproof.conformance.judge.cause import WORTH_CACHING, Cause, cause_at
from cacheproof.conformance.judge.explain import edits, misses, reported
from cacheproof.conformance.judge.explain.changes import changes, with_repairs
from cacheproof.conformance.judge.explain.sharing import of_opening
from cacheproof.conformance.judge.links import compaction
from cacheproof.conformance.judge.step import Relation, Step
from cacheproof.wire.prompt.diff import difference_in, first_difference
from cacheproof.wire.prompt.model import Section

_OF_THE_HISTORY = ("history-", "breakpoint-", "shared-text-late", "write-unread", "lookback-")
"""The codes that may be meant in a side call, which is shown the history as its job needs."""
_OF_THE_ROUTE = ("provider-changed", "model-changed", "account-changed")


def explain(step: Step) -> list[Cause]:
    """The causes, each with its tokens. Those that overlap share what was paid for again."""
    call, parent = step.sent.call, step.parent
    causes = list(_RULES[step.relation](parent, step) if parent else of_opening(step))
    if call.refusal:
        refusal = Cause("request-refused", call.refusal.param, detail=call.refusal.message)
        causes.insert(0, replace(refusal, tokens=0))
    elif all(cause.code != "affinity-changed" for cause in causes):
        is_intact = step.relation == "continues" and not causes
        if miss := reported.of_usage(step, is_intact):
            causes.append(miss)
    if step.is_side_call:
        causes = [_as_meant(cause) for cause in causes]
    if step.is_failover or (parent and parent.is_failover):
        causes = [_as_failover(cause) for cause in causes]
    if call.follows_by_guess:
        causes = [replace(cause, certain=False) for cause in causes]
    return _with_tokens(causes, step) if causes else []


def _as_meant(cause: Cause) -> Cause:
    """The cause as it stands in a side call, where it may be intended."""
    if cause.code.startswith(_OF_THE_HISTORY):
        return replace(cause, certain=False, grows=False)
    return cause


def _as_failover(cause: Cause) -> Cause:
    """The cause as it stands after an error, when the client goes elsewhere or comes back."""
    if cause.code not in _OF_THE_ROUTE:
        return cause
    fix = "None: it moved because a request had failed."
    return replace(cause, certain=False, repairs=(), fix=fix, label="failover")


def _with_tokens(causes: list[Cause], step: Step) -> list[Cause]:
    """The causes, with the step's loss shared among those that have no count: errors, if any."""
    call = step.sent.call
    unclaimed = step.account.tokens.paid_again - sum(cause.tokens or 0 for cause in causes)
    if call.predicted.total < call.rules.minimum or call.rules.entries == "none":
        unclaimed = 0
    sharing = [cause for cause in causes if cause.tokens is None]
    culprits = [cause for cause in sharing if cause.level == "error"] or sharing
    share = max(unclaimed, 0) // max(len(culprits), 1)
    return [
        replace(cause, tokens=share if cause in culprits else 0) if cause.tokens is None else cause
        for cause in causes
    ]


def _of_next_step(parent: Step, step: Step) -> list[Cause]:
    """What the step has changed, and what else keeps it from reading its parent."""
    earlier, call = parent.sent.call, step.sent.call
    changed = changes(parent, step)
    if call.refusal or call.rules.entries == "none":
        return changed
    miss = _miss(parent, step, changed)
    affinity = edits.affinity_change(earlier, call, step.account.tokens.unexplained)
    return changed + [cause for cause in (miss, affinity) if cause]


def _miss(parent: Step, step: Step, changed: list[Cause]) -> Cause | None:
    """Why the host's rules keep the parent from being read, whatever the step has `changed`."""
    earlier, call = parent.sent.call, step.sent.call
    same_setup = parent.sent.setup == step.sent.setup
    is_intact = same_setup and all(cause.code == "volatile-tail" for cause in changed)
    if earlier.predicted.total < call.rules.minimum:
        return misses.below_minimum(call) if is_intact else None
    if misses.was_read_anyway(call, earlier.predicted.total):
        return None
    if cause := misses.no_breakpoint(earlier, call):
        return cause
    if not is_intact:
        return None if step.relation == "grows" else misses.unmarked_history(parent, step)
    if not changed and (cause := misses.unread_entry(parent, step)):
        return cause
    if cause := misses.stuck_breakpoint(parent, step):
        return cause
    return misses.expired(earlier, call) if step.account.tokens.expired else None


def _of_restart(parent: Step, step: Step) -> Iterator[Cause]:
    """A note on the compaction or the cut, and a cause for each change in the head."""
    old, new = parent.sent, step.sent
    # An agent that logs its compactions gathers its standing instructions anew at each.
    moved = "compaction" in new.call.context.events or compaction.system_is_rebuilt(old, new)
    for cause in edits.head_changes(old.call, new.call):
        if not (moved and cause.code == "system-changed"):
            # The history is lost anyway, so only the head is at stake.
            yield replace(with_repairs(cause), grows=False)
    code = "compaction" if step.relation == "restarts" else "history-cut"
    difference = difference_in(Section.SYSTEM if moved else Section.HISTORY, old.prompt, new.prompt)
    yield cause_at(code, difference) if difference else Cause(code)


def _of_fork(parent: Step, step: Step) -> Iterator[Cause]:
    """Causes only where a fork pays again for a long history, as it may change what it likes."""
    lost = min(_history_tokens(parent, step), step.account.tokens.paid_again)
    if lost < WORTH_CACHING or parent.sent.prompt.model != step.sent.prompt.model:
        return
    if step.account.tokens.expired >= WORTH_CACHING:
        yield replace(misses.expired(parent.sent.call, step.sent.call), grows=False)
    if first := next((cause for cause in changes(parent, step) if cause.repairs), None):
        where = first.path, first.before, first.after, first.offset
        yield Cause("fork-unshared", *where, repairs=("repeat-parent",))
    elif unmarked := misses.unmarked_history(parent, step):
        yield unmarked


def _of_summary_call(parent: Step, step: Step) -> Iterator[Cause]:
    """The one cause of a summary call, at the place where it first differs from its thread."""
    earlier, call = parent.sent.call, step.sent.call
    tools, tokens = earlier.prompt.tools, None
    if cause := edits.scope_change(earlier, call):
        # A transcript counts as new text at another model, which has never been sent its parts.
        quoted = min(_history_tokens(parent, step), call.usage.total - call.usage.read)
        tokens = max(quoted, step.account.tokens.paid_again)
    elif tools and not call.prompt.tools:
        cause = Cause("", tools[0].path.rpartition("[")[0], f"{len(tools)} tools", "none")
    else:
        difference = first_difference(earlier.prompt, call.prompt)
        cause = cause_at("", difference) if difference else Cause("")
    yield replace(
        cause,
        code="compaction-unshared",
        detail="Nothing shows that it is no grader." if step.is_side_call else "",
        certain=not step.is_side_call,
        repairs=("repeat-parent",),
        grows=True,
        tokens=tokens,
    )


def _history_tokens(parent: Step, step: Step) -> int:
    """The size of the shorter of their histories."""
    size = min(parent.sent.history_size, step.sent.history_size)
    return int(size / step.sent.call.rules.text_chars)


_RULES: dict[Relation, Callable[[Step, Step], Iterable[Cause]]] = {
    "continues": _of_next_step,
    "grows": _of_next_step,
    "cuts": _of_restart,
    "restarts": _of_restart,
    "forks": _of_fork,
    "hands-off": _of_fork,
    "summarises": _of_summary_call,
}
