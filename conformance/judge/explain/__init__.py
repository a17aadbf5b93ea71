"""Stage 3, explain: name every cause of loss in a request, given its place in a thread."""

from collections.abc import Iterator

from msgspec.structs import replace

from cacheproof.conformance.judge.explain import edits, misses
from cacheproof.conformance.judge.explain.sharing import sharing_losses
from cacheproof.conformance.judge.explain.tails import tail_code
from cacheproof.conformance.judge.explain.usage_only import losses_by_usage
from cacheproof.conformance.judge.links import compaction, steps
from cacheproof.conformance.judge.loss import WORTH_CACHING, Loss, loss_at
from cacheproof.conformance.judge.sent import Sent, is_reply
from cacheproof.conformance.judge.window import Window
from cacheproof.wire.prompt.diff import Difference, difference_in, first_difference
from cacheproof.wire.prompt.model import Section

_AS_MESSAGES = "Send each step as a message or a block of its own, behind all that was sent before."
_IN_CALL_ORDER = "Send parallel tool results in the order of their calls, the first time too."
_OF_REASONING = ("reasoning-dropped", "signature-changed")
_OF_TEXT = ("system-changed", "history-edited")
_NO_FAULT = ("volatile-tail", "first-image", "reasoning-stripped", "signature-changed")
"""Changes that have no repair."""


def explain(sent: Sent, window: Window) -> list[Loss]:
    """The losses, each with its tokens. Causes that overlap share what was paid for again."""
    losses = list(_losses(sent, window))
    if not losses:
        return []
    if "affinity-changed" in [loss.code for loss in losses]:
        losses = [loss for loss in losses if loss.code != "provider-miss"]
    sharing = [loss for loss in losses if loss.tokens is None]
    claimed = sum([loss.tokens or 0 for loss in losses])
    unclaimed = max(window.accounts[sent].tokens.paid_again - claimed, 0)
    if sent.call.predicted.total < sent.call.rules.minimum or sent.call.rules.entries == "none":
        unclaimed = 0
    culprits = [loss for loss in sharing if loss.level == "error"] or sharing
    share = unclaimed // max(len(culprits), 1)
    return [
        replace(loss, tokens=share if loss in culprits else 0) if loss in sharing else loss
        for loss in losses
    ]


def _losses(sent: Sent, window: Window) -> Iterator[Loss]:
    call, link, overlap = sent.call, window.link(sent), window.accounts[sent].overlap
    if call.refusal:
        yield Loss("request-refused", call.refusal.param, detail=call.refusal.message, tokens=0)
    if link is None:
        if sent.is_fragment:
            return  # What it shares with other requests lies in the part that is not logged.
        if overlap:
            yield from sharing_losses(sent, overlap, window)
    elif link.by_usage:
        yield from losses_by_usage(link.parent, sent, window)
        return
    elif link.relation == "summarises":
        yield _of_summary_call(link.parent, sent, window)
    elif link.relation == "hands-off" or window.forks(sent):
        yield from _of_fork(link.parent, sent, window)
    elif link.relation == "restarts" or compaction.is_rare_cut(sent, window):
        yield from _of_restart(link.parent, sent, link.relation == "restarts")
    elif window.is_view(sent):
        yield from _of_view(link.parent, sent, window)
    else:
        yield from _of_next_step(link.parent, sent, window)
    earlier = link.parent if link and link.goes_on else overlap and overlap.source
    if earlier and not call.refusal and (loss := misses.reported_miss(earlier, sent, window)):
        yield loss


def _of_next_step(parent: Sent, sent: Sent, window: Window) -> Iterator[Loss]:
    earlier, call = parent.call, sent.call
    if _is_one_small_addition(parent, sent, window):
        return
    changes = _changes(parent, sent, window)
    yield from changes
    if call.refusal or call.rules.entries == "none":
        return
    intact = parent.setup == sent.setup and all(loss.code == "volatile-tail" for loss in changes)
    if earlier.predicted.total < call.rules.minimum:
        if intact:
            yield Loss("below-minimum", detail=f"That is {call.rules.minimum:,} tokens.", tokens=0)
    elif not misses.was_read_anyway(call, earlier.predicted.total):
        loss = misses.no_breakpoint(earlier, call)
        if not loss and intact:
            unread = misses.unread_entry(earlier, call) if not changes else None
            loss = unread or misses.stuck_breakpoint(parent, sent, window)
            if not loss and window.accounts[sent].tokens.expired:
                loss = misses.expired(earlier, call)
        if loss:
            yield loss
    missed = window.accounts[sent].tokens.unexplained
    if not edits.scope_change(earlier, call) and (
        loss := edits.affinity_change(earlier, call, missed)
    ):
        yield loss


def _of_view(parent: Sent, sent: Sent, window: Window) -> Iterator[Loss]:
    """A router's window is meant. Its other losses need not grow, so their fixes have to save."""
    losses = list(_of_next_step(parent, sent, window))
    if all(loss.code != "history-windowed" for loss in losses):
        yield from (replace(loss, if_it_saves=True) for loss in losses)


def _is_one_small_addition(parent: Sent, sent: Sent, window: Window) -> bool:
    """A question is asked once more with a short hint added, behind the last breakpoint."""
    unmarked = len(parent.prompt.blocks) not in parent.prompt.marks() and not parent.prompt.mark
    alone = not window.parent(parent) and not window.next(sent)
    small = window.accounts[sent].tokens.paid_again < WORTH_CACHING
    return window.links[sent].relation == "grows" and unmarked and alone and small


def _changes(parent: Sent, sent: Sent, window: Window) -> list[Loss]:
    """Every independent change, in cache order, with the harmless ones."""
    earlier, call = parent.call, sent.call
    changes: list[Loss] = []
    if parent.setup != sent.setup:
        scope = edits.scope_change(earlier, call)
        same_model = (earlier.rules.provider, earlier.prompt.model) == (
            call.rules.provider,
            call.prompt.model,
        )
        if not (same_model and misses.was_read_anyway(call, earlier.predicted.total)):
            changes += [scope] if scope else edits.setting_changes(earlier, call)
    # Another provider takes the same content in other words.
    if (earlier.rules.provider, earlier.route.format) == (call.rules.provider, call.route.format):
        if parent.head != sent.head:
            changes += edits.head_changes(earlier, call)
        # Reasoning is bound to its model, and if signed to its prompt, and goes with them.
        in_history = list(_history_changes(parent, sent, window))
        same_model = parent.prompt.model == sent.prompt.model
        if in_history and (not same_model or (changes and edits.is_signed(parent.prompt))):
            in_history = [loss for loss in in_history if loss.code not in _OF_REASONING]
        changes += in_history
    if window.links[sent].relation == "grows":
        changes = [replace(x, fix=_AS_MESSAGES) if x.code in _OF_TEXT else x for x in changes]
    return [x if x.code in _NO_FAULT else replace(x, repair="append") for x in changes]


def _history_changes(parent: Sent, sent: Sent, window: Window) -> Iterator[Loss]:
    earlier, call = parent.call, sent.call
    if window.links[sent].relation == "grows" and steps.grew_in_system(parent, sent):
        return  # The messages hold only the latest question.
    overlap = window.accounts[sent].overlap
    repeats = overlap and overlap.source is parent and overlap.blocks == len(parent.prompt.blocks)
    harmless, difference = ([], None) if repeats else edits.history_change(earlier, call)
    yield from harmless
    if difference is None:
        if "media" in call.prompt.settings and "media" not in earlier.prompt.settings:
            yield Loss("first-image", call.prompt.settings["media"].path)
        return
    first = _history_loss(difference, parent, sent, window)
    if first.code == "volatile-tail":
        only_grew = difference.change == "edited" and difference.offset == len(difference.was or "")
        yield from [] if only_grew else [replace(first, tokens=0)]
        return
    losses = {first.code: first}
    if any(map(is_reply, difference.rest)):  # Otherwise it is in the last turn, and so is the rest.
        for later in edits.harmful_differences(earlier, call):
            loss = _history_loss(later, parent, sent, window)
            losses.setdefault(loss.code, loss)
    yield from (loss for loss in losses.values() if loss.code != "volatile-tail")


def _history_loss(difference: Difference, parent: Sent, sent: Sent, window: Window) -> Loss:
    if edits.results_moved(difference, sent.call):
        return replace(loss_at("history-edited", difference), fix=_IN_CALL_ORDER)
    code = edits.history_code(difference, parent.call, sent.call)
    if code == "history-edited" and (of_tail := tail_code(difference, parent, sent, window)):
        return replace(loss_at(of_tail, difference), tail=len(difference.rest))
    return loss_at(code, difference)


def _of_summary_call(parent: Sent, sent: Sent, window: Window) -> Loss:
    earlier, call, tools = parent.call, sent.call, parent.prompt.tools
    loss = edits.scope_change(earlier, call)
    if loss:
        # A transcript counts as new text at another model, which has never been sent its parts.
        quoted = min(_history_tokens(parent, sent), call.usage.total - call.usage.read)
        loss = replace(loss, tokens=max(quoted, window.accounts[sent].tokens.paid_again))
    elif tools and not sent.prompt.tools:
        loss = Loss("", tools[0].path.rpartition("[")[0], f"{len(tools)} tools", "none")
    else:
        difference = first_difference(parent.prompt, sent.prompt)
        loss = loss_at("", difference) if difference else Loss("")
    return replace(loss, code="compaction-unshared", severity=None, detail="", repair="append")


def _history_tokens(parent: Sent, sent: Sent) -> int:
    """The size of the shorter of their histories."""
    size = min(parent.history_size, sent.history_size)
    return int(size / sent.call.rules.text_chars)


def _of_fork(parent: Sent, sent: Sent, window: Window) -> Iterator[Loss]:
    """A fork may change what it likes, so it gets a finding only if it pays for a long history."""
    history, lost = _history_tokens(parent, sent), window.accounts[sent].tokens.paid_again
    if min(history, lost) < WORTH_CACHING or parent.prompt.model != sent.prompt.model:
        return
    if first := next((loss for loss in _changes(parent, sent, window) if loss.repair), None):
        yield replace(
            first, code="fork-unshared", label="", fix=None, severity=None, if_it_saves=True
        )


def _of_restart(parent: Sent, sent: Sent, summarised: bool) -> Iterator[Loss]:
    """After a compaction or a cut, a new history is a note. A changed head is still an error."""
    moved = compaction.system_is_rebuilt(parent, sent)
    for loss in edits.head_changes(parent.call, sent.call):
        if not (moved and loss.code == "system-changed"):
            yield replace(loss, repair="append")
    section = Section.SYSTEM if moved else Section.HISTORY
    code = (
        "compaction" if summarised or compaction.summary_in_place(parent, sent) else "history-cut"
    )
    difference = difference_in(section, parent.prompt, sent.prompt)
    yield loss_at(code, difference) if difference else Loss(code)
