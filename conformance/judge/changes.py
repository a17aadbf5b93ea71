"""What a request changed in the one that it continues, and the code for that."""

from collections.abc import Iterator
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.conformance.judge import likeness
from cacheproof.conformance.result import Severity
from cacheproof.fakes.cache.call import Call
from cacheproof.wire.codecs.json import text_of
from cacheproof.wire.prompt.diff import Difference, excerpt, first_difference
from cacheproof.wire.prompt.model import Block, Located, Prompt, Section

_SETTING_CODES = {
    "cache_key": "cache-key-changed",
    "effort": "effort-changed",
    "thinking": "effort-changed",
    "thinking_budget": "effort-changed",
    "tool_choice": "tool-choice-changed",
}
_TOOL_SETTINGS = ("tool_choice", "parallel_tools")
_TOOL_CODES = {"added": "tools-added", "removed": "tools-removed", "moved": "tools-reordered"}


class Loss(Struct, frozen=True):
    """One cause, at one request."""

    code: str
    path: str | None = None
    before: str | None = None
    after: str | None = None
    offset: int | None = None
    detail: str = ""
    severity: Severity | None = None
    """Where it is not the code's own."""
    tokens: int | None = None
    """Where they are not those that the earlier request left and this one did not read."""


def loss_at(code: str, difference: Difference) -> Loss:
    was, now, offset = difference.was, difference.now, difference.offset
    loss = Loss(code, difference.path, difference.before, difference.after, offset)
    if difference.change != "edited" or not was or not now or offset is None:
        return loss
    kind = likeness.volatile_kind(was, now, offset)
    return replace(loss, detail=f"The difference looks like {kind}.") if kind else loss


def changes(earlier: Call, call: Call) -> Iterator[Loss]:
    """The causes in cache order, up to the first that is the client's fault."""
    if loss := scope_change(earlier, call):
        yield loss
        if loss.severity != "warning":
            return
    old, new = earlier.prompt, call.prompt
    difference = first_difference(old, new)
    # A harmless difference must not hide a harmful one behind it.
    while difference and (code := _excuse(difference, call)):
        yield loss_at(code, difference)
        old, new = _plain(old, code), _plain(new, code)
        difference = first_difference(old, new)
    if difference and _only_grew(difference, earlier, call):
        difference = None
    intact_to = difference.section if difference else Section.HISTORY
    if loss := _setting_change(earlier, call, intact_to):
        yield loss
    elif difference:
        yield loss_at(code_of(difference, earlier, call), difference)
    elif "media" in new.settings and "media" not in old.settings:
        yield Loss("first-image", new.settings["media"].path)


def scope_change(earlier: Call, call: Call) -> Loss | None:
    if earlier.prompt.model != call.prompt.model:
        return Loss("model-changed", "model", earlier.prompt.model, call.prompt.model)
    if earlier.rules.provider != call.rules.provider:
        return Loss("provider-changed", "url", earlier.rules.provider, call.rules.provider)
    if earlier.host != call.host:
        detail = "Regions and resources are taken to have caches of their own."
        loss = Loss("provider-changed", "url", earlier.host, call.host)
        return replace(loss, detail=detail, severity="warning")
    return None


def affinity_change(earlier: Call, call: Call) -> Loss | None:
    was, now = earlier.steering(), call.steering()
    either = [found for found in (was, now) if found]
    if was == now:
        return None
    if call.rules.key_partitions and either[0].path == "prompt_cache_key":
        return None  # That is reported as `cache-key-changed`.
    by_header = any(found.path.startswith("headers.") for found in either)
    in_both = was and now and was.path == now.path
    if by_header and not in_both:
        return None  # Recorders drop headers, so a missing one proves nothing.
    return replace(_between("affinity-changed", was, now), tokens=0)


def _setting_change(earlier: Call, call: Call, up_to: Section) -> Loss | None:
    old, new = earlier.prompt, call.prompt
    reach = {"cache_key": "tools"} if call.rules.key_partitions else {}
    for name, section in (reach | dict(call.rules.settings)).items():
        was, now = old.settings.get(name), new.settings.get(name)
        moot = name == "media" or (name in _TOOL_SETTINGS and not (old.tools and new.tools))
        changed = text_of(was and was.value) != text_of(now and now.value)
        if changed and not moot and Section[section.upper()] <= up_to:
            return _between(_SETTING_CODES.get(name, "setting-changed"), was, now)
    return None


def _between(code: str, was: Located | None, now: Located | None) -> Loss:
    path = next(found.path for found in (now, was) if found)
    before, after = (excerpt(text_of(found.value)) if found else None for found in (was, now))
    return Loss(code, path, before, after)


def _excuse(difference: Difference, call: Call) -> str | None:
    if difference.change == "signature":
        return "signature-changed"
    was_reasoning = difference.old and difference.old.kind == "reasoning"
    in_earlier_turn = difference.position <= _history_start(call) + call.prompt.turn_start()
    if call.strips_reasoning and was_reasoning and in_earlier_turn:
        return "reasoning-stripped"
    return None


def _plain(prompt: Prompt, excuse: str) -> Prompt:
    """The prompt without what has been excused."""
    if excuse == "reasoning-stripped":
        return replace(prompt, history=[b for b in prompt.history if b.kind != "reasoning"])

    def unsigned(blocks: list[Block]) -> list[Block]:
        return [replace(block, cache_hash=block.content_hash, signature=None) for block in blocks]

    return replace(prompt, system=unsigned(prompt.system), history=unsigned(prompt.history))


def _only_grew(difference: Difference, earlier: Call, call: Call) -> bool:
    """Text added to the very end of a prompt costs nothing where entries are everywhere."""
    at_the_end = all(
        each.prompt.history[-1:] == [block]
        for each, block in ((earlier, difference.old), (call, difference.new))
    )
    appended = difference.change == "edited" and difference.offset == len(difference.was or "")
    return call.rules.entries == "prefix" and at_the_end and appended


def code_of(difference: Difference, earlier: Call, call: Call) -> str:
    if difference.change in ("keys-reordered", "respaced") and difference.section != Section.SYSTEM:
        return "key-order-changed"
    if difference.section == Section.TOOLS:
        return _TOOL_CODES.get(difference.change, "tool-edited")
    if difference.section == Section.SYSTEM:
        return "system-changed"
    return _history_code(difference, earlier, call)


def _history_code(difference: Difference, earlier: Call, call: Call) -> str:
    rest = difference.rest
    old, removed = rest[0], difference.change == "removed"
    if removed and _lost_whole_messages(rest, call, difference.position == _history_start(earlier)):
        return "history-windowed"
    if removed and old.kind == "reasoning":
        return "reasoning-dropped"
    shrank = removed or len(difference.now or "") < len(difference.was or "")
    if shrank and old.kind in ("result", "media"):
        return "history-pruned"
    return _tail_code(difference, earlier, call) or "history-edited"


def _tail_code(difference: Difference, earlier: Call, call: Call) -> str | None:
    """A change at the very end is free behind the last breakpoint, and wastes one that is on it."""
    rest, old = difference.rest, difference.rest[0]
    marked_to = earlier.lookup.marked_to if earlier.rules.entries == "markers" else None
    is_prefill = len(rest) == 1 and (old.role, old.kind) == ("assistant", "text")
    if is_prefill and (marked_to or 0) <= difference.position:
        return "volatile-tail"
    if marked_to is not None and all(block.role != "assistant" for block in rest):
        if old.kind == "text" and marked_to == difference.position > _history_start(earlier):
            return "volatile-tail"
        if marked_to > difference.position > call.lookup.read_to:
            return "breakpoint-volatile"
    return None


def _lost_whole_messages(rest: list[Block], call: Call, from_the_start: bool) -> bool:
    """The first message or a reply is gone, and the end of the history is still there."""
    kept = {block.content_hash for block in call.prompt.history}
    gone = list(takewhile(lambda block: block.content_hash not in kept, rest))
    lost_reply = any(block.role == "assistant" and block.kind != "reasoning" for block in gone)
    first_kept = rest[len(gone) :][:1]
    whole_first = from_the_start and any(block.role == "assistant" for block in first_kept)
    return rest[-1].content_hash in kept and (lost_reply or whole_first)


def _history_start(call: Call) -> int:
    return call.prompt.start_of(Section.HISTORY)
