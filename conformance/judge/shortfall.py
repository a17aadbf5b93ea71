"""Why a prefix that is intact was not read."""

from cacheproof.conformance.judge.changes import Loss
from cacheproof.conformance.judge.threads import Node
from cacheproof.fakes.cache.call import Call
from cacheproof.fakes.cache.tokens import Sizes
from cacheproof.wire.prompt.diff import Difference

_WORTH_CACHING = 1024
"""Tokens. A smaller loss is not worth a finding of its own."""
_NEARLY_ALL = 0.9
_LOOKAHEAD = 8
"""Requests through which a breakpoint that does not move is followed."""
_LARGEST_MINIMUM = 4096
"""A prompt above this is cacheable whatever an assumed minimum turns out to be."""


def shortfall(earlier: Call, node: Node) -> Loss | None:
    call = node.call
    rules, read = call.rules, call.predicted.read
    if rules.entries == "none":
        return None
    if earlier.predicted.total < rules.minimum:
        return Loss("below-minimum", detail=f"That is {rules.minimum:,} tokens.", tokens=0)
    loss = _unread_entry(earlier, call) or _no_entry(earlier, node)
    if call.reported is None:
        return loss
    if loss:
        # The provider's word outranks our rules: a gateway may add the markers, for one.
        return None if call.reported.read >= _NEARLY_ALL * earlier.predicted.total else loss
    # Hosts often read a little less than they could. Only a gross miss is worth a warning.
    sure = read >= _WORTH_CACHING or (read and rules.basis("minimum") != "assumed")
    gross_miss = call.reported.read <= max(min(read / 2, read - _WORTH_CACHING), 0)
    if sure and gross_miss:
        return Loss("provider-miss", tokens=read - call.reported.read)
    return None


def _unread_entry(earlier: Call, call: Call) -> Loss | None:
    left, found, rules = earlier.lookup, call.lookup, call.rules
    if found.read_to >= left.kept_to or left.kept_tokens <= call.predicted.read:
        return None
    if found.marked_to < left.kept_to and rules.entries != "prefix":
        return Loss("breakpoint-missing", detail="The previous request had one there.")
    if found.at >= left.expires:
        assumed = " The lifetime is assumed." * (rules.basis("lifetime_s") == "assumed")
        idle_s = call.seconds_since(earlier)
        wait = "" if idle_s is None else f"The wait was {idle_s / 60:,.1f} min."
        return Loss("cache-expired", detail=f"{wait}{assumed}".strip())
    if (
        left.fault.miss
        or found.fault.miss
        or left.fault.write_delay_s
        or found.fault.replica != left.fault.replica
    ):
        return Loss("provider-miss")
    if rules.entries == "prefix":
        return None  # The last block grew, and all of it that there was has been read.
    blocks = call.prompt.blocks
    if not blocks[left.kept_to - 1].closes:
        detail = "A part was added to the last message, whose end was the entry."
        return Loss("history-edited", blocks[left.kept_to].path, detail=detail)
    assumed_lookback = rules.basis("lookback") == "assumed"
    return Loss(
        "lookback-exceeded",
        detail=f"It is {found.marked_to - left.kept_to} blocks on, and the host tries "
        f"{rules.lookback} positions{' (assumed)' * assumed_lookback}.",
        severity="warning" if assumed_lookback else None,
    )


def _no_entry(earlier: Call, node: Node) -> Loss | None:
    """No breakpoint at all, or one that stays behind while the history grows."""
    call, read = node.call, node.call.predicted.read
    stuck = call.lookup.marked_to <= earlier.lookup.marked_to < len(earlier.prompt.blocks)
    if stuck and not call.prompt.resource and (not read or _stays_stuck(node)):
        return _uncached("breakpoint-missing", call, earlier.predicted.total - read)
    return None


def _stays_stuck(node: Node) -> bool:
    """Its last breakpoint stays where it is until what lies behind it is worth caching."""
    marked_to, step = node.call.lookup.marked_to, node
    for _ in range(_LOOKAHEAD):
        if not step.parent or step.call.lookup.marked_to != marked_to:
            break
        if step.parent.call.predicted.total - step.call.predicted.read >= _WORTH_CACHING:
            return True
        step = step.heir or step
    return False


def unmarked_opening(difference: Difference, call: Call) -> Loss | None:
    """Two questions open alike, and no breakpoint stands at the end of what they share."""
    rules, lookup = call.rules, call.lookup
    shared = Sizes(call.prompt, rules, call.reported).up_to(difference.position)
    unread = shared - max(call.predicted.read, call.reported.read if call.reported else 0)
    marked = any(lookup.read_to < n <= difference.position for n in call.prompt.marks())
    if rules.entries != "markers" or marked or unread < max(rules.minimum, _WORTH_CACHING):
        return None
    if lookup.marked_to > difference.position:
        return _uncached("breakpoint-volatile", call, unread, difference.path)
    return _uncached("breakpoint-missing", call, unread)


def _uncached(code: str, call: Call, tokens: int, path: str | None = None) -> Loss:
    rules = call.rules
    maybe_small = call.predicted.total < _LARGEST_MINIMUM and rules.basis("minimum") == "assumed"
    if maybe_small or rules.basis("entries") == "assumed":
        detail = "That this model could cache it is assumed."
        return Loss(code, path, detail=detail, severity="warning", tokens=tokens)
    return Loss(code, path, tokens=tokens)
