"""Recognising a compaction by its shape or by a hint, whatever its words.

A thread drops its replies and opens with new text in their place. A call that quoted what was
dropped, just before and with a prompt of its own, was the call for the summary:

    agent:    task, reply 1, result 1, reply 2, result 2    the end of the thread
    summary:  "Sum up: task, reply 1, result 1, ..."        its summary call
    agent:    summary, reply 2, result 2                    the restart, which opens with `summary`
"""

from collections.abc import Sequence
from itertools import takewhile

from cacheproof.conformance.judge import text
from cacheproof.conformance.judge.links.quotes import (
    FEWEST_QUOTED,
    Quotes,
    is_quoted,
    quoted_in,
    quotes_of,
)
from cacheproof.conformance.judge.links.side_calls import SideCalls
from cacheproof.conformance.judge.links.steps import ids_differ, same_agent, same_id, same_template
from cacheproof.conformance.judge.sent import Sent, is_reply, size_of
from cacheproof.conformance.judge.window import Link, Window
from cacheproof.conformance.result import LinkBasis
from cacheproof.wire.formats.diagnostics import is_compaction
from cacheproof.wire.prompt.diff import difference_in
from cacheproof.wire.prompt.model import Block, Section

SHRINKS_TO = 0.6
"""A cut is large if it leaves no more than this share. Halving is common, and turns are uneven."""
QUIET_STEPS = 3
"""A cut is rare if no other lies within this many steps. More often is a window that jumps."""
_FEWEST_CUT = 3
"""Blocks. One image or one result may be most of a short history, so a cut takes several."""
_SAMPLED = 6
"""Blocks at each end of a history that a summary call is searched for."""


def restart_link(sent: Sent, tip: Sent, side_calls: SideCalls, window: Window) -> Link | None:
    """The link if `sent` restarts the thread that ends in `tip`."""
    end = tip
    summaries: list[Sent] = []
    while (parent := window.parent(end)) and _is_detour(parent, end, sent):
        end, summaries = parent, [end, *summaries]
    opening = _opening(end, sent)
    if not opening or not same_agent(end, sent):
        return None
    starts, basis = side_calls.about(end), None
    summaries = summaries or _summary_calls(end, sent, end, starts, window)
    if not summaries and not (basis := _evidence(end, sent, opening, window)):
        since = _last_dropped_step(end, sent, window)
        summaries = _summary_calls(end, sent, since, starts, window) if since is not end else []
    if summaries:
        if same_id(end, sent):
            return Link(end, "restarts", "declared", (*summaries,))
        keeps_nothing = not any(map(set(sent.history).__contains__, _answered(end)))
        is_announced = any(each.call.hints.compaction for each in summaries)
        return Link(end, "restarts", "guessed", (*summaries,), keeps_nothing and not is_announced)
    return Link(end, "restarts", basis) if basis else None


def _answered(sent: Sent) -> Sequence[int]:
    """Its history from the first reply on. What stands before may open any conversation."""
    return sent.history[len(list(takewhile(lambda b: not is_reply(b), sent.prompt.history))) :]


def _is_detour(before: Sent, step: Sent, after: Sent) -> bool:
    """`step` drops the tools or changes the system text, and `after` goes back to them."""
    if before.tool_names and after.tool_names and not step.tool_names:
        return True
    changed_back = before.head == after.head != step.head
    return changed_back and (same_id(before, after) or not same_template(before, step))


def _opening(old: Sent, new: Sent) -> list[Block]:
    """If `new` drops replies of `old`, the new blocks that stand before any that it keeps."""
    kept, known = set(new.history), set(old.history)
    if all(block.content_hash in kept for block in old.prompt.history if is_reply(block)):
        return []
    if new.history[0] in known and old.head != new.head and system_is_rebuilt(old, new):
        return new.prompt.system
    opening: list[Block] = []
    for block in new.prompt.history:
        if block.content_hash not in known:
            opening.append(block)
        elif block.content_hash == old.history[-1] or (opening and is_reply(block)):
            break
        elif block.kind == "call":
            return []  # A window has slid.
    is_next_step = new.replies > old.replies or (opening and opening[0].kind == "call")
    return [] if is_next_step else opening


def system_is_rebuilt(parent: Sent, sent: Sent) -> bool:
    """Some agents put the summary in the system prompt, or move context behind a kept message."""
    difference = difference_in(Section.SYSTEM, parent.prompt, sent.prompt)
    if difference is None:
        return False
    if difference.old and difference.old.content_hash in sent.history:
        return True
    spans = text.spans(text.joined(parent.prompt.system), text.joined(sent.prompt.system))
    return len(spans) == 1 and (not spans[0].old or len(spans[0].new) > text.SHORT_SPAN)


def _evidence(old: Sent, new: Sent, opening: list[Block], window: Window) -> LinkBasis | None:
    """What shows a compaction that has no summary call with a prompt of its own."""
    call, link = old.call, window.links.get(old)
    if call.hints.compaction or call.prompt.reply_options.compaction or is_compaction(opening[0]):
        return "declared"
    # A call for a summary ends with words that are no part of what follows it.
    may_have_asked = old.prompt.history[-1].kind == "text" and old.history[-1] not in new.history
    if not may_have_asked or (link and link.relation == "restarts"):
        return None
    if is_quoted(call.reply_text, opening):
        return "reply"
    if new.replies >= old.replies:
        return None
    history, known = new.prompt.history, set(old.history)
    kept = [n for n, block in enumerate(history) if is_reply(block) and block.content_hash in known]
    if kept:
        return "reply" if opening[0] in new.prompt.system + history[: kept[0]] else None
    return "declared" if same_id(old, new) and not _is_transcript(opening, old) else None


def _is_transcript(opening: list[Block], old: Sent) -> bool:
    """The opening quotes the history at nearly full length, so it is a request for a summary."""
    history = old.prompt.history
    if size_of(opening) <= SHRINKS_TO * size_of(history):
        return False
    return any(is_quoted(history[place].value, opening) for place in old.last_reply)


def _summary_calls(
    old: Sent, new: Sent, since: Sent, starts: list[Sent], window: Window
) -> list[Sent]:
    """Those that came after the step `since`. `starts` open other threads, the latest first."""
    kept = set(new.history)
    dropped = [block for block in old.prompt.history if block.content_hash not in kept]
    quotes = quotes_of(dropped[:_SAMPLED] + dropped[_SAMPLED:][-_SAMPLED:])
    found: list[Sent] = []
    for start in takewhile(lambda start: start.number > since.number, starts):
        calls = [start, *window.successors(start)]
        # An id counts once it has repeated, since some clients send a new one each time.
        has_id = same_id(old, start) or same_id(old, window.parent(old) or start)
        moved_on = has_id and ids_differ(old, new) and kept.isdisjoint(old.history)
        if moved_on or window.tip(start) not in calls:
            continue
        quoted = quoted_in(start, quotes)
        if quoted and start.tool_names == old.tool_names and same_agent(old, start):
            quoted -= set(start.history)  # The agent's conversations may all open alike.
        reads = len(quoted) >= FEWEST_QUOTED
        if start.number < old.number:  # It could have been for a title, which needs only the start.
            reads = reads and len(quoted) >= _FEWEST_CUT and not quoted.isdisjoint([*quotes][-2:])
        announced = start.call.hints.compaction and not ids_differ(old, start)
        if (reads or announced) and not _is_routine(start, old, quotes, starts, window):
            found = calls + found
    return found


def _last_dropped_step(end: Sent, new: Sent, window: Window) -> Sent:
    """The thread may have gone on while its summary was written. The restart keeps those steps."""
    kept = set(new.history)
    while end.history[-1] in kept and (parent := window.parent(end)) and parent.history:
        end = parent
    return end


def _is_routine(call: Sent, end: Sent, quotes: Quotes, starts: list[Sent], window: Window) -> bool:
    """The same prompt quoted the thread before and nothing was compacted, as by a router."""
    during = range(window.root(end).number + 1, end.number)
    earlier = [x for x in starts if x.head == call.head and x.number in during and x is not call]
    return any(quoted_in(each, quotes) and not window.is_summary_call(each) for each in earlier)


def is_rare_cut(sent: Sent, window: Window) -> bool:
    """Most of the history went at once, and the steps around it only append."""
    parent = window.parent(sent)
    if parent is None or sent.begins_with(parent) or not _is_large_cut(parent, sent):
        return False
    before: Sent | None = parent
    after: Sent | None = sent
    for _ in range(QUIET_STEPS):
        before_that, after_that = before and window.parent(before), after and window.next(after)
        if _changes_past(before_that, before) or _changes_past(after, after_that):
            return False
        before, after = before_that, after_that
    return True


def _is_large_cut(old: Sent, new: Sent) -> bool:
    was, now, kept = old.prompt.history, new.prompt.history, set(new.history)
    gone = [
        place
        for place, block in enumerate(was)
        if block.content_hash not in kept and block.kind != "reasoning"
    ]
    is_new_step = new.last_reply and new.history[new.last_reply.start] not in old.history
    before_the_step = now[: new.last_reply.start] if is_new_step else now
    if len(gone) < _FEWEST_CUT or size_of(before_the_step) > SHRINKS_TO * size_of(was):
        return False
    keeps_the_end = any(block in kept for block in old.history[gone[0] :])
    return keeps_the_end or not is_reply(now[min(gone[0], len(now) - 1)])


def _changes_past(old: Sent | None, new: Sent | None) -> bool:
    """`new` does not repeat `old` unchanged up to the end of its last reply."""
    if old is None or new is None:
        return False
    answered = old.last_reply.stop
    return new.history[:answered] != old.history[:answered]


def summary_in_place(old: Sent, new: Sent) -> bool:
    """New text stands where the dropped replies were, which makes it a compaction, not a cut."""
    return bool(_opening(old, new))
