"""Why the provider's rules keep an intact prefix from being read."""

from msgspec.structs import replace

from cacheproof.conformance.judge import wording
from cacheproof.conformance.judge.cause import (
    NEARLY_ALL,
    SMALLEST_LOSS,
    WORTH_CACHING,
    Cause,
    is_surely_cacheable,
)
from cacheproof.conformance.judge.step import Step
from cacheproof.fakes.cache.call import Call
from cacheproof.wire.prompt.model import Section

_MARK_LAST = Cause("breakpoint-missing", repairs=("mark-last",), grows=True)


def below_minimum(call: Call) -> Cause:
    return Cause("below-minimum", detail=_minimum(call), tokens=0)


def too_early(call: Call) -> Cause:
    return Cause("breakpoint-too-early", detail=_minimum(call))


def _minimum(call: Call) -> str:
    return f"That is {call.rules.minimum:,} tokens."


def no_breakpoint(earlier: Call, call: Call) -> Cause | None:
    """A cause if the host needs a breakpoint and neither request has one."""
    rules = call.rules
    needed = rules.entries in ("markers", "boundaries") or rules.needs_marker_to_write
    if not needed or earlier.lookup.marked_to or call.lookup.marked_to:
        return None
    return hedged(_MARK_LAST, call)


def unmarked_history(parent: Step, step: Step) -> Cause | None:
    """A cause if the step marks only its head. It would remain once the prefix is intact."""
    earlier, call = parent.sent.call, step.sent.call
    if call.rules.entries != "markers" or not earlier.prompt.history:
        return None
    if call.lookup.marked_to > call.prompt.start_of(Section.HISTORY):
        return None
    if call.counted and 2 * call.usage.uncached < call.predicted.uncached:
        return None  # The provider cached the history, so the log lacks a breakpoint that it saw.
    return hedged(replace(_MARK_LAST, tokens=step.account.tokens.unmarked), call)


def unread_entry(parent: Step, step: Step) -> Cause | None:
    """A cause if the parent left an entry, and the step repeats it and does not read it."""
    earlier, call = parent.sent.call, step.sent.call
    left, found, rules = earlier.lookup, call.lookup, call.rules
    if found.read_to >= left.kept_to or left.kept_tokens <= call.predicted.read:
        return None
    if found.marked_to < left.kept_to and rules.entries != "prefix":
        # A call for a summary may mark one step earlier, so as not to write what it will drop.
        in_history = found.marked_to > call.prompt.start_of(Section.HISTORY)
        if in_history and left.kept_tokens - call.predicted.read < WORTH_CACHING:
            return None
        return replace(_MARK_LAST, detail="The previous request had one there.")
    if found.at >= left.expires:
        return expired(earlier, call)
    was_unlucky = found.fault.miss or found.fault.replica != left.fault.replica
    if was_unlucky or left.fault.write_delay_s:
        return None  # The usage shows that, and `reported` names it.
    if rules.entries == "prefix" or call.prompt.resource or earlier.prompt.resource:
        return None
    return _out_of_reach(left.kept_to, call)


def _out_of_reach(entry: int, call: Call) -> Cause:
    """The cause for a live entry, at this position, which the host does not look for."""
    blocks, rules = call.prompt.blocks, call.rules
    if not blocks[entry - 1].closes:
        detail = "A part was added to the last message, whose end was the entry."
        path = blocks[entry].path
        return Cause("history-edited", path, detail=detail, repairs=("mark-previous",), grows=True)
    assumed = rules.basis("lookback") == "assumed"
    return Cause(
        "lookback-exceeded",
        detail=f"It is {call.lookup.marked_to - entry} blocks on, and the host tries "
        f"{rules.lookback} positions{' (assumed)' if assumed else ''}.",
        certain=not assumed,
        repairs=("mark-previous",),
        grows=True,
    )


def expired(earlier: Call, call: Call) -> Cause:
    """The cause for an entry that has expired, with a repair if a longer lifetime covers that."""
    rules, wait_s = call.rules, call.seconds_since(earlier)
    cause = Cause("cache-expired", detail=wording.expiry(wait_s, rules))
    longest_s = max(rules.ttls.values(), default=0)
    if longest_s <= max(rules.lifetime_s, wait_s or 0):
        fix = "No lifetime covers such a wait. Shorten the conversation before a long pause."
        return replace(cause, label="no lifetime covers the wait", fix=fix)
    return replace(cause, repairs=("longest-lifetime",), grows=True)


def stuck_breakpoint(parent: Step, step: Step) -> Cause | None:
    """A cause if the last breakpoint, or an explicit cache, stays behind as the history grows."""
    if not _stays(parent, step):
        return None
    call = step.sent.call
    grows, is_large = _falls_behind(parent, step), step.account.tokens.unmarked >= WORTH_CACHING
    if call.prompt.resource:
        if not is_large:
            return None
        return Cause("explicit-cache-stale", certain=not _is_renewed(step), repairs=("implicit",))
    if call.rules.entries == "prefix" or not (grows or is_large):
        return None
    if not call.lookup.kept_to:
        cause = replace(too_early(call), certain=True, repairs=("mark-last",), grows=grows)
        return hedged(cause, call)
    return hedged(replace(_MARK_LAST, grows=grows), call)


def _falls_behind(parent: Step, step: Step) -> bool:
    """Whether the breakpoint is to stay where it is, and does not just wait for one step."""
    call, before, after = step.sent.call, parent.previous, step.successor
    in_history = call.lookup.marked_to > call.prompt.start_of(Section.HISTORY)
    if in_history and step.account.tokens.unmarked < SMALLEST_LOSS:
        return False  # The client marks its history, and may do so again when that is worth it.
    return not after or _stays(step, after) or bool(before and _stays(before, parent))


def _stays(parent: Step, step: Step) -> bool:
    """Whether the last breakpoint stood short of the parent's end, and has not moved on."""
    earlier = parent.sent.call
    return step.sent.call.lookup.marked_to <= earlier.lookup.marked_to < len(earlier.prompt.blocks)


def _is_renewed(step: Step) -> bool:
    """Whether the agent later names another explicit cache."""
    return any(each.sent.prompt.resource != step.sent.prompt.resource for each in step.onwards())


def hedged(cause: Cause, call: Call) -> Cause:
    """The cause, made uncertain where it is only assumed that the prompt could be cached."""
    if is_surely_cacheable(call.predicted.total, call.rules):
        return cause
    return replace(cause, detail="That this model could cache it is assumed.", certain=False)


def was_read_anyway(call: Call, tokens: int) -> bool:
    """Whether the provider reports reading about `tokens`, although the rules predict far fewer.

    That happens where a gateway adds breakpoints, or where two keys belong to one account.
    """
    read = call.usage.read
    return call.counted and read >= NEARLY_ALL * tokens and 2 * read > tokens + call.predicted.read
