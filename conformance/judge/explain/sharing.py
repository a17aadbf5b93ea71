"""What a request that opens a thread could have shared with other conversations and questions."""

from collections.abc import Iterator

from msgspec.structs import replace

from cacheproof.conformance.judge import text
from cacheproof.conformance.judge.account import Overlap, last_entry
from cacheproof.conformance.judge.explain import edits, misses
from cacheproof.conformance.judge.explain.chance import is_chance
from cacheproof.conformance.judge.links.steps import same_template
from cacheproof.conformance.judge.loss import WORTH_CACHING, Loss, loss_at
from cacheproof.conformance.judge.sent import Sent, is_reply, size_of
from cacheproof.conformance.judge.window import Window
from cacheproof.wire.prompt.diff import Difference, difference_in, first_difference
from cacheproof.wire.prompt.model import Section

SMALLEST_OPENING = 128
"""Tokens. Less than this is not worth moving, even from behind a value that never repeats."""
_SHARED_FIRST = "Put the text that all requests share first, and what varies behind it."
_MARK_SHARED = "Put a cache breakpoint where the shared text ends, and none on text that varies."
_ONE_KEY = "Send one key for all requests that share this prompt."
_ONE_SETTING = "Send one value with all requests that share this text. Ask for the rest in words."
_ONE_LIST = "Send one list of tools with all these requests, and name the right one in a message."
_FIXES = {"system-changed": _SHARED_FIRST, "tools-added": _ONE_LIST, "tools-removed": _ONE_LIST}
_GIVEN_ANYWAY = ("affinity-changed", "breakpoint-too-early")
"""Reported even if the replay saves nothing: it has no replicas, and a breakpoint that has no
effect is a mistake at any price."""


def sharing_losses(sent: Sent, overlap: Overlap, window: Window) -> Iterator[Loss]:
    """Why it did not read what it has in common with `overlap.source`. With `*` for a breakpoint:

    "You help Ann. RULES"*, question    system-changed
    "DOCUMENT RULES"*                   shared-text-late
    RULES, question*                    breakpoint-volatile
    RULES*, DOCUMENT*                   write-unread
    """
    source, call = overlap.source, sent.call
    losses = []
    if _same_job(sent, overlap, window) and not misses.was_read_anyway(call, overlap.tokens):
        finders = (_key_losses, _setting_losses, _text_losses)
        losses = [loss for find in finders for loss in find(sent, overlap, window)]
    for loss in losses:
        yield replace(loss, repair="share", if_it_saves=loss.code not in _GIVEN_ANYWAY)
    if losses:
        return
    if window.is_one_off(sent) and window.accounts[sent].tokens.expired >= WORTH_CACHING:
        yield misses.expired(source.call, call)
    if _writes_in_vain(sent, overlap, window) and _did_so_before(sent, overlap, window):
        path = sent.prompt.blocks[call.lookup.kept_to - 1].path
        yield Loss("write-unread", path, repair="unmark", if_it_saves=True, tokens=0)


def _same_job(sent: Sent, overlap: Overlap, window: Window) -> bool:
    """Whether both requests are built from one prompt template, and so ought to share it.

    Another agent's first request is not, and a branch of a conversation is judged as a fork.
    """
    source = overlap.source
    shared_history = source.prompt.blocks[source.prompt.start_of(Section.HISTORY) : overlap.blocks]
    opening = len(window.root(source).history)
    if sent.call.partial or any(map(is_reply, shared_history[opening:])):
        return False
    if sent.call.hints.sub_agent != source.call.hints.sub_agent:
        return False
    if source.head == sent.head:
        return True
    same_tools, alike = source.tool_names == sent.tool_names, same_template(source, sent)
    if same_tools and alike:
        return True
    if sent.prompt.system and source.system == sent.system and window.census.varies_tools(sent):
        return True
    one_offs = window.is_one_off(sent) and window.is_one_off(source)
    return (same_tools or alike) and one_offs and _is_one_of_several(sent, source, window)


def _is_one_of_several(sent: Sent, source: Sent, window: Window) -> bool:
    """It is the second or the third of three requests, each most like the one before."""
    return bool(window.census.repeater_of(sent) or window.source_of(source))


def _key_losses(sent: Sent, overlap: Overlap, window: Window) -> Iterator[Loss]:
    """A new cache key for each one-off request. A key for each conversation is no loss."""
    pair, rules = (overlap.source, sent), sent.call.rules
    was, now = (each.prompt.settings.get("cache_key") for each in pair)
    if not was or not now or overlap.tokens < max(rules.minimum, WORTH_CACHING):
        return
    if any(window.census.repeats_key(each) or not window.is_one_off(each) for each in pair):
        return
    code = "cache-key-changed" if rules.key_partitions else "affinity-changed"
    # Requests that name their conversations may be the first turns of as many.
    declared = all(each.call.hints.conversation for each in pair)
    yield replace(
        edits.between(code, was, now), fix=_ONE_KEY, severity="warning" if declared else None
    )


def _setting_losses(sent: Sent, overlap: Overlap, window: Window) -> list[Loss]:
    """Settings that vary over one long text, such as a new output schema for each step."""
    lost = overlap.intact - sent.call.predicted.read
    if lost < WORTH_CACHING or not window.census.varies_settings(sent):
        return []
    changes = edits.setting_changes(overlap.source.call, sent.call)
    return [replace(x, fix=_ONE_SETTING) for x in changes if x.code != "cache-key-changed"]


def _text_losses(sent: Sent, overlap: Overlap, window: Window) -> list[Loss]:
    call, source = sent.call, overlap.source
    if source.call.route.format != call.route.format:
        return []  # Each format spells a tool in its own way, and some logs rewrite the format.
    readable = _readable(sent, overlap)
    behind = overlap.tokens - max(readable, overlap.intact)
    lost = overlap.tokens - readable
    if lost < SMALLEST_OPENING:
        return []
    difference = first_difference(source.prompt, sent.prompt)
    if lost < WORTH_CACHING and not _is_filled_in(sent, difference, lost, overlap):
        return []
    in_head = difference is not None and difference.section != Section.HISTORY
    marked_behind = call.lookup.marked_to > overlap.blocks
    if difference and in_head and (marked_behind or 2 * behind >= lost):
        return _head_losses(source, sent) + _unmarked(sent, source)
    if is_chance(sent, overlap, readable, window):
        return []
    if difference and 2 * behind >= lost:
        return [loss_at("shared-text-late", difference), *_unmarked(sent, source)]
    return [_breakpoint_loss(sent, overlap, difference, window)]


def _head_losses(source: Sent, sent: Sent) -> list[Loss]:
    """The first change in the tools, and the first in the system text."""
    losses = []
    for section in (Section.TOOLS, Section.SYSTEM):
        if difference := difference_in(section, source.prompt, sent.prompt):
            losses += edits.head_losses(difference, sent.call)[:1]
    return [replace(loss, fix=_FIXES.get(loss.code)) for loss in losses]


def _readable(sent: Sent, overlap: Overlap) -> int:
    """The shared tokens that would be read as things stand, with a live entry and the same key."""
    call = sent.call
    if call.rules.entries in ("prefix", "none") or call.prompt.resource:
        return max(overlap.intact, call.predicted.read)
    if call.lookup.read_to >= overlap.blocks:
        return call.predicted.read
    entry = call.sizes().up_to(last_entry(overlap.source.call, overlap.blocks))
    reached = entry >= call.rules.minimum and call.lookup.marked_to
    return max(entry if reached else 0, call.predicted.read)


def _is_filled_in(sent: Sent, difference: Difference | None, lost: int, overlap: Overlap) -> bool:
    """Most of the head is lost to a short value, such as a name, or to the order of its tools."""
    if difference is None or difference.section == Section.HISTORY:
        return False
    opening = size_of(sent.prompt.tools + sent.prompt.system) / sent.call.rules.text_chars
    if opening < SMALLEST_OPENING:
        return False  # As with several extractors on one short text.
    own = text.own_text(difference.was or "", difference.now or "")
    return len(own) <= text.SHORT_SPAN and lost >= overlap.tokens / 2


def _unmarked(sent: Sent, source: Sent) -> list[Loss]:
    loss = misses.no_breakpoint(source.call, sent.call)
    return [replace(loss, fix=_MARK_SHARED)] if loss else []


def _breakpoint_loss(
    sent: Sent, overlap: Overlap, difference: Difference | None, window: Window
) -> Loss:
    call = sent.call
    marks_shared = 0 < call.lookup.marked_to <= overlap.blocks
    if marks_shared and overlap.intact < call.rules.minimum <= call.predicted.total:
        return Loss("breakpoint-too-early", detail=f"That is {call.rules.minimum:,} tokens.")
    loss = Loss("breakpoint-missing", difference.path if difference else None, fix=_MARK_SHARED)
    if difference and call.lookup.marked_to > overlap.blocks and window.is_one_off(sent):
        loss = replace(loss_at("breakpoint-volatile", difference), fix=_MARK_SHARED)
    return misses.hedged(loss, call)


def _writes_in_vain(sent: Sent, overlap: Overlap, window: Window) -> bool:
    """The request pays to cache text that no other request has, and nothing reads it."""
    call = sent.call
    asked = call.rules.entries == "markers" or call.lookup.kept_to in sent.prompt.marks()
    unshared = min(call.predicted.write, call.lookup.kept_tokens - overlap.intact)
    if not asked or unshared < WORTH_CACHING or "markers" in call.unrecorded:
        return False
    return window.is_one_off(sent) and not window.census.was_read(sent)


def _did_so_before(sent: Sent, overlap: Overlap, window: Window) -> bool:
    """An earlier request with this prompt wrote in vain too. One write alone may be read later."""
    earlier, source = window.census.previous_of_habit(sent), overlap.source
    if not earlier and same_template(source, sent) and _is_one_of_several(sent, source, window):
        earlier = source
    return earlier is not None and _writes_in_vain(earlier, overlap, window)
