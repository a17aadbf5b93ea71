"""What a request lost, given its place in a thread."""

from collections.abc import Iterator

from msgspec.structs import replace

from cacheproof.conformance import changes, likeness
from cacheproof.conformance.changes import Loss, loss_at
from cacheproof.conformance.kinship import same_template
from cacheproof.conformance.threads import Node
from cacheproof.fakes.call import Call
from cacheproof.fakes.tokens import Sizes
from cacheproof.wire.difference import Difference, first_difference
from cacheproof.wire.prompt import Section

_WORTH_CACHING = 1024
_LOOKAHEAD = 8
_LARGEST_MINIMUM = 4096
"""A prompt above this is cacheable whatever an assumed minimum turns out to be."""


def losses_of(node: Node) -> Iterator[Loss]:
    call, parent = node.call, node.parent
    if call.refusal:
        yield Loss("request-refused", call.refusal.param, detail=call.refusal.message, tokens=0)
    if parent is None or node.forks:
        return
    if node.relation == "continues":
        yield from _of_next_step(parent.call, call, _stays_stuck(node))
    elif node.relation == "summarises":
        yield _of_summary_call(parent.call, call)
    elif node.relation == "restarts":
        yield from _of_restart(parent.call, call)
    elif not (call.refusal or node.heir or parent.heir):
        # Conversations may differ as they like. Single questions have only their opening to share.
        yield from _of_another_question(parent.call, call)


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


def _of_next_step(earlier: Call, call: Call, stays_stuck: bool) -> Iterator[Loss]:
    changed = list(changes.changes(earlier, call))
    yield from changed
    if call.refusal:
        return
    if all(loss.code == "volatile-tail" for loss in changed):
        yield from filter(None, [_shortfall(earlier, call, stays_stuck)])
    if not changes.scope_change(earlier, call):
        yield from filter(None, [changes.affinity_change(earlier, call)])


def _shortfall(earlier: Call, call: Call, stays_stuck: bool) -> Loss | None:
    """Why an intact prefix was not read, if it was not."""
    rules, read = call.rules, call.predicted.read
    if rules.entries == "none":
        return None
    if earlier.predicted.total < rules.minimum:
        return Loss("below-minimum", detail=f"That is {rules.minimum:,} tokens.", tokens=0)
    loss = _unread_entry(earlier, call) or _no_entry(earlier, call, stays_stuck)
    if call.reported is None:
        return loss
    if loss:
        return None if call.reported.read >= 0.9 * earlier.predicted.total else loss
    sure = read >= _WORTH_CACHING or (read and rules.basis("minimum") != "assumed")
    if sure and call.reported.read <= max(min(read / 2, read - _WORTH_CACHING), 0):
        return Loss("provider-miss", tokens=read - call.reported.read)
    return None


def _unread_entry(earlier: Call, call: Call) -> Loss | None:
    left, found, rules = earlier.lookup, call.lookup, call.rules
    if found.read_to >= left.kept_to or left.kept_tokens <= call.predicted.read:
        return None
    if found.marked_to < left.kept_to and rules.entries != "prefix":
        return Loss("breakpoint-missing", detail="The previous request had one there.")
    if call.ts is not None and call.ts >= left.expires:
        assumed = " The lifetime is assumed." * (rules.basis("lifetime_s") == "assumed")
        idle = (call.ts - (earlier.ts or call.ts)) / 60
        return Loss("cache-expired", detail=f"The wait was {idle:,.1f} min.{assumed}")
    if left.unlucky or found.unlucky:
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


def _no_entry(earlier: Call, call: Call, stays_stuck: bool) -> Loss | None:
    """No breakpoint at all, or one that stays behind while the history grows."""
    read = call.predicted.read
    stuck = call.lookup.marked_to <= earlier.lookup.marked_to < len(earlier.prompt.blocks)
    if stuck and not call.prompt.resource and (stays_stuck or not read):
        return _uncached("breakpoint-missing", call, earlier.predicted.total - read)
    return None


def _uncached(code: str, call: Call, tokens: int, path: str | None = None) -> Loss:
    rules, near_minimum = call.rules, call.predicted.total < _LARGEST_MINIMUM
    if rules.basis("entries") == "assumed" or (
        near_minimum and rules.basis("minimum") == "assumed"
    ):
        detail = "That this model could cache it is assumed."
        return Loss(code, path, detail=detail, severity="warning", tokens=tokens)
    return Loss(code, path, tokens=tokens)


def _of_summary_call(earlier: Call, call: Call) -> Loss:
    code, tools = "compaction-unshared", earlier.prompt.tools
    if tools and not call.prompt.tools and not changes.scope_change(earlier, call):
        return Loss(code, tools[0].path.rpartition("[")[0], f"{len(tools)} tools", "none")
    return replace(next(changes.changes(earlier, call), Loss(code)), code=code, severity=None)


def _of_restart(earlier: Call, call: Call) -> Iterator[Loss]:
    """The history is rebuilt, but the tools and the system prompt must still be read."""
    difference = first_difference(earlier.prompt, call.prompt)
    if difference and _is_rebuild(difference, call):
        yield replace(loss_at("compaction", difference), detail="")
    elif difference:
        yield loss_at(changes.code_of(difference, earlier, call), difference)
        yield Loss("compaction")


def _is_rebuild(difference: Difference, call: Call) -> bool:
    """Some agents put the summary in the system prompt, or move context behind a kept message."""
    if difference.section != Section.SYSTEM:
        return difference.section == Section.HISTORY
    if difference.old and difference.old.meaning in (b.meaning for b in call.prompt.history):
        return True
    was, now = (likeness.without_clocks(text or "") for text in (difference.was, difference.now))
    return bool(likeness.gained_summary(was, now))


def _of_another_question(earlier: Call, call: Call) -> Iterator[Loss]:
    difference = first_difference(earlier.prompt, call.prompt)
    if difference is None or changes.scope_change(earlier, call):
        return
    if difference.section == Section.HISTORY:
        yield from filter(None, [_unmarked_opening(difference, call)])
    elif same_template(earlier.prompt, call.prompt):
        code = changes.code_of(difference, earlier, call)
        # Two agents may describe one tool differently, and a clock may follow the breakpoint.
        set_apart = (
            difference.section == Section.SYSTEM and difference.position in call.prompt.marks()
        )
        if code != "tool-edited" and not (set_apart and call.predicted.read):
            yield loss_at(code, difference)


def _unmarked_opening(difference: Difference, call: Call) -> Loss | None:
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
