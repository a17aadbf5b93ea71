"""Repairs that move breakpoints. Each keeps the lifetimes that the client asks for."""

from msgspec.structs import replace

from cacheproof.conformance.judge import text
from cacheproof.conformance.judge.repairs.draft import Draft, message
from cacheproof.conformance.judge.sent import is_reply
from cacheproof.conformance.judge.step import Step
from cacheproof.fakes.cache.breakpoints import block_marks, last_markable
from cacheproof.fakes.cache.call import Call
from cacheproof.wire.codecs.json import text_of
from cacheproof.wire.prompt.elements import Block, Breakpoint
from cacheproof.wire.prompt.model import Section
from cacheproof.wire.sequences import shared_length


def with_marks(call: Call, positions: set[int], last: int | None = None) -> Call:
    """The request with breakpoints at these positions too, and with none behind `last`."""
    prompt, rules = call.prompt, call.rules
    if rules.needs_marker_to_write and not prompt.mark:
        return replace(call, prompt=prompt.with_same_blocks(mark=Breakpoint("", "")))
    if rules.entries == "prefix" or not rules.marker_fields:
        return call
    marks = _marks(call, positions - {0}, last)
    explicit_only = prompt.explicit_only or last is not None
    prompt = prompt.with_same_blocks(moved_marks=marks, mark=None, explicit_only=explicit_only)
    return replace(call, prompt=prompt)


def _marks(call: Call, positions: set[int], last: int | None) -> dict[int, Breakpoint]:
    """The breakpoints for `with_marks`, in order, and no more than the host takes."""
    prompt, rules = call.prompt, call.rules
    own, field = block_marks(prompt, rules), rules.marker_fields[0]
    if prompt.mark:
        own.setdefault(last_markable(prompt), Breakpoint(field, field, prompt.mark.ttl))
    marks = {position: mark for position, mark in own.items() if last is None or position <= last}
    for position in positions - marks.keys():
        # A longer lifetime may not follow a shorter one, so a new breakpoint is like the next.
        like = min((each for each in own if each > position), default=max(own, default=None))
        marks[position] = Breakpoint(field, field, own[like].ttl if like else None)
    head = prompt.start_of(Section.HISTORY)
    # The new ones matter most, then the last, then those in the head, and then the latest.
    ranked = sorted(marks, key=lambda n: (n in positions, n == max(marks), n <= head, n))
    return {position: marks[position] for position in sorted(ranked[-rules.max_markers :])}


def with_tail(call: Call, blocks: int) -> Call:
    """The request with its last breakpoint before so many blocks, if it marks its history."""
    prompt = call.prompt
    marks_history = max(prompt.marks(), default=0) > prompt.start_of(Section.HISTORY)
    if not (marks_history or prompt.mark or call.rules.entries == "boundaries"):
        return call
    end = len(prompt.blocks) - blocks
    return with_marks(call, {end}, last=end)


def mark_last(step: Step, draft: Draft) -> Call:
    call = draft.given(step)
    head = call.prompt.start_of(Section.HISTORY)
    return with_marks(call, {head, max(last_markable(call.prompt) - draft.tail(step), head)})


def mark_previous(step: Step, draft: Draft) -> Call:
    call, parent = draft.given(step), draft.before(step)
    if parent is None:
        return call
    end = min(len(draft.repaired[parent].prompt.blocks), len(call.prompt.blocks))
    return with_marks(call, {end})


def mark_stable(step: Step, draft: Draft) -> Call:
    """The request with its last breakpoint where the next step stops repeating it."""
    call, history = draft.given(step), draft.given(step).prompt.history
    if step.successor:
        following = draft.given(step.successor).prompt.history
        stable = shared_length(_contents(history), _contents(following))
    else:
        following, stable = [], max(len(history) - _removed_tail(step, draft), 0)
    if stable >= len(history) or any(map(is_reply, history[stable:])):
        return call
    if stable < len(following) and (pieces := _split(history[stable], following[stable])):
        call = draft.rebuilt(step, history=history[:stable] + pieces + history[stable + 1 :])
        stable += 1
    end = call.prompt.start_of(Section.HISTORY) + stable
    return with_marks(call, {end}, last=end)


def _contents(blocks: list[Block]) -> list[int]:
    return [block.content_hash for block in blocks]


def _split(whole: Block, repeated: Block) -> list[Block]:
    """A block as its `repeated` part and the rest. Empty if that is no version of the block."""
    if is_reply(repeated) or not text.alike(text_of(whole.value), text_of(repeated.value)):
        return []
    rest = message(f"changing part of {whole.path}", text.added([repeated], [whole]))
    return [replace(repeated, path=f"stable part of {whole.path}"), *rest]


def _removed_tail(step: Step, draft: Draft) -> int:
    """The blocks that the last step of a thread would lose, if its job drops whole ones."""
    cause = draft.hits.get(step) or next(iter(draft.hits.values()))
    return cause.tail if cause.after is None else 0


def unmark(step: Step, draft: Draft) -> Call:
    """The request without its last breakpoint. If that was in the history, the head gets one."""
    call = draft.given(step)
    prompt, head = call.prompt, call.prompt.start_of(Section.HISTORY)
    last = last_markable(prompt) if prompt.mark else max(prompt.marks(), default=0)
    if not step.stands_alone or not last:
        return call
    return with_marks(call, {head} if head < last else set(), last=last - 1)


def with_lifetime(call: Call, ttl: str) -> Call:
    """The request with this lifetime at every breakpoint, if its host offers that."""
    prompt, rules = call.prompt, call.rules
    if ttl not in rules.ttls:
        return call
    marks = {position: replace(mark, ttl=ttl) for position, mark in prompt.marks().items()}
    mark = prompt.mark and replace(prompt.mark, ttl=ttl)
    return replace(call, prompt=prompt.with_same_blocks(moved_marks=marks, mark=mark, ttl=ttl))


def longest_lifetime(step: Step, draft: Draft) -> Call:
    call = draft.given(step)
    return with_lifetime(call, max(call.rules.ttls, key=call.rules.lifetime_of, default=""))
