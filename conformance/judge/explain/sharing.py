"""What a request that opens a thread could have shared with the others of its job.

With `*` for a breakpoint, and capitals for the text that they have too:

    "You help Ann. RULES"*, question    system-changed
    "document RULES"*                   shared-text-late
    RULES, question*                    breakpoint-volatile
    RULES*, document*                   write-unread
"""

from collections.abc import Iterator

from msgspec.structs import replace

from cacheproof.conformance.judge import text
from cacheproof.conformance.judge.account import Overlap, last_entry
from cacheproof.conformance.judge.cause import SMALLEST_LOSS, WORTH_CACHING, Cause, cause_at
from cacheproof.conformance.judge.explain import edits, misses
from cacheproof.conformance.judge.explain.recurring import is_foreseeable, neighbours
from cacheproof.conformance.judge.links.evidence import same_template
from cacheproof.conformance.judge.sent import Sent, is_reply, size_of
from cacheproof.conformance.judge.step import HABIT, Step
from cacheproof.wire.prompt.diff import Difference, difference_in, first_difference
from cacheproof.wire.prompt.model import Located, Section

_RARELY = 30
"""A write is surely in vain if at most one opening in so many has a second step."""
_OF_HEAD = {
    "system-changed": ("system-first",),
    "tools-added": ("all-tools",),
    "tools-removed": ("all-tools",),
    "tools-reordered": ("sort-tools",),
    "tool-edited": ("job-tools",),
    "key-order-changed": ("job-tools",),
}
_MARK_SHARED = ("mark-shared", "mark-only-shared")


def of_opening(step: Step) -> Iterator[Cause]:
    """The causes of a request without a parent, held against the one that is most like it."""
    source, overlap, call = step.source, step.account.overlap, step.sent.call
    if source is None or overlap is None or step.sent.is_fragment or call.partial:
        return
    if _is_comparable(source, step, overlap) and not misses.was_read_anyway(call, overlap.tokens):
        yield from _setup_causes(source, step, overlap)
        yield from _text_causes(source, step, overlap)
    if step.is_one_off and step.account.tokens.expired >= WORTH_CACHING:
        yield replace(misses.expired(source.sent.call, call), grows=False)
    openings = step.job.openings
    if step.is_one_off and len(openings) >= HABIT and step is not openings[0]:
        yield from _unread_write(step, overlap)


def _is_comparable(source: Step, step: Step, overlap: Overlap) -> bool:
    """Whether one job sent both, under one tenant, and neither is a branch of the other."""
    old, new = source.sent.prompt, step.sent.prompt
    shared = old.blocks[old.start_of(Section.HISTORY) : overlap.blocks]
    opening = len(source.first.sent.history)
    same_tenant = old.settings.get("isolation") == new.settings.get("isolation")
    return source.job is step.job and same_tenant and not any(map(is_reply, shared[opening:]))


def _setup_causes(source: Step, step: Step, overlap: Overlap) -> Iterator[Cause]:
    """The causes for keys and settings that vary over one long text."""
    earlier, call = source.sent.call, step.sent.call
    if overlap.tokens < max(call.rules.minimum, WORTH_CACHING):
        return
    if cause := _key_cause(source, step):
        yield cause
    settings = {each.sent.settings for each in (step, *neighbours(step))}
    if len(settings) >= HABIT and overlap.intact - call.predicted.read >= WORTH_CACHING:
        for cause in edits.setting_changes(earlier, call):
            if cause.code != "cache-key-changed":
                yield replace(cause, repairs=("job-setting",))


def _key_cause(source: Step, step: Step) -> Cause | None:
    """A cause if their cache keys differ. It is certain only if each request has its own."""
    call, was, now = step.sent.call, _key(source), _key(step)
    if not was or not now or was.value == now.value:
        return None
    # A key for each conversation or user may be meant to keep them apart.
    is_random = step.is_one_off and source.is_one_off and now not in map(_key, neighbours(step))
    if call.rules.key_partitions:
        cause = edits.key_change(call, was, now)
        certain = cause.certain is not False and is_random and not call.hints.conversation
        return replace(cause, certain=certain, repairs=("job-key",))
    if is_random:
        fix = "Send one key for all requests that share this prompt."
        return replace(edits.between("affinity-changed", was, now), fix=fix)
    return None


def _key(step: Step) -> Located | None:
    return step.sent.prompt.settings.get("cache_key")


def _text_causes(source: Step, step: Step, overlap: Overlap) -> list[Cause]:
    """The causes for text that both have and the step does not read, if that is worth a finding."""
    old, new, call = source.sent, step.sent, step.sent.call
    if old.call.route.format != call.route.format:
        return []  # Each format spells a tool in its own way, and some logs rewrite the format.
    readable = _readable(new, overlap)
    lost = overlap.tokens - readable
    if lost < SMALLEST_LOSS:
        return []
    difference = first_difference(old.prompt, new.prompt)
    if lost < WORTH_CACHING and not _is_filled_in(new, difference, lost, overlap):
        is_too_early = 0 < call.lookup.marked_to <= overlap.blocks and not call.lookup.kept_to
        return [replace(misses.too_early(call), is_free=True, tokens=0)] if is_too_early else []
    if call.predicted.total < call.rules.minimum:
        return [misses.below_minimum(call)]
    return _layout_causes(source, step, overlap, readable, difference)


def _layout_causes(
    source: Step, step: Step, overlap: Overlap, readable: int, difference: Difference | None
) -> list[Cause]:
    """Why the shared text beyond `readable` is lost: it follows a difference, or is not marked."""
    old, new, call = source.sent, step.sent, step.sent.call
    unmarked = misses.no_breakpoint(old.call, call)
    also = [replace(unmarked, repairs=_MARK_SHARED, grows=False)] if unmarked else []
    behind_difference = overlap.tokens - max(readable, overlap.intact)
    is_late = behind_difference >= (overlap.tokens - readable) / 2
    in_head = difference is not None and difference.section != Section.HISTORY
    if in_head and (is_late or call.lookup.marked_to > overlap.blocks):
        causes = _head_causes(source, step) + also
        # Prompts that share no text may be different jobs, which only read the same document.
        return causes if same_template(old, new) else _uncertain(causes)

    head_tokens = call.sizes().up_to(new.prompt.start_of(Section.HISTORY))
    certain = head_tokens - readable >= WORTH_CACHING or is_foreseeable(source, step)
    if certain is None:
        return []
    if difference and is_late:
        late = cause_at("shared-text-late", difference)
        causes = [replace(late, repairs=("shared-first",)), *also]
    else:
        causes = [_breakpoint_cause(step, overlap, difference)]
    return causes if certain else _uncertain(causes)


def _uncertain(causes: list[Cause]) -> list[Cause]:
    return [replace(cause, certain=False) for cause in causes]


def _head_causes(source: Step, step: Step) -> list[Cause]:
    """The first change in the tools, and the first in the system text."""
    causes = []
    for section in (Section.TOOLS, Section.SYSTEM):
        if difference := difference_in(section, source.sent.prompt, step.sent.prompt):
            causes += edits.head_causes(difference, step.sent.call)[:1]
    causes = [replace(cause, repairs=_OF_HEAD[cause.code]) for cause in causes]
    is_long = step.sent.history_size >= WORTH_CACHING * step.sent.call.rules.text_chars
    if causes and causes[-1].code == "system-changed" and is_long and is_foreseeable(source, step):
        causes[-1] = replace(causes[-1], repairs=("system-first", "shared-first"))
    return causes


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
    """Whether most of the head is lost to a short value, such as a name, or to the tools' order."""
    if difference is None or difference.section == Section.HISTORY:
        return False
    opening = size_of(sent.prompt.tools + sent.prompt.system) / sent.call.rules.text_chars
    if opening < SMALLEST_LOSS:
        return False  # As with several extractors on one short text.
    own = text.own_text(difference.was or "", difference.now or "")
    return len(own) <= text.SHORT_SPAN and lost >= overlap.tokens / 2


def _breakpoint_cause(step: Step, overlap: Overlap, difference: Difference | None) -> Cause:
    """The cause for a shared prefix that has no usable breakpoint at its end."""
    call = step.sent.call
    marks_shared = 0 < call.lookup.marked_to <= overlap.blocks
    if marks_shared and overlap.intact < call.rules.minimum:
        return replace(misses.too_early(call), repairs=("reach-minimum",), grows=True)
    cause = Cause("breakpoint-missing", difference.path if difference else None)
    if difference and call.lookup.marked_to > overlap.blocks and step.is_one_off:
        cause = cause_at("breakpoint-volatile", difference)
    return misses.hedged(replace(cause, repairs=_MARK_SHARED), call)


def _unread_write(step: Step, overlap: Overlap) -> Iterator[Cause]:
    """A cause if the request pays to cache text of its own. The replay shows who reads it."""
    call = step.sent.call
    if call.made and call.made[-1].reads == 1:
        detail = "It makes an explicit cache for this request alone."
        yield Cause("write-unread", "cachedContent", detail=detail, repairs=("implicit",), tokens=0)
        return
    asked = call.rules.entries == "markers" or call.lookup.kept_to in call.prompt.marks()
    unshared = min(call.predicted.write, call.lookup.kept_tokens - overlap.tokens)
    # The request that is most like it may be another job's, which shares its document and no more.
    shared = (call.prompt.outline.shared_with(x.sent.prompt.outline) for x in neighbours(step))
    is_own = max(shared, default=0) < call.lookup.kept_to
    if asked and unshared >= WORTH_CACHING and is_own and "markers" not in call.unrecorded:
        path = call.prompt.blocks[call.lookup.kept_to - 1].path
        # It may be the first turn of a conversation that is yet to go on.
        job = step.job
        certain = not call.hints.conversation and _RARELY * job.continued <= len(job.openings)
        yield Cause("write-unread", path, certain=certain, repairs=("unmark",), tokens=0)
