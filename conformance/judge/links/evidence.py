"""Whether one request can be the next step of another, and on what evidence."""

from functools import lru_cache
from itertools import takewhile

from cacheproof.conformance.judge import text
from cacheproof.conformance.judge.cause import WORTH_CACHING
from cacheproof.conformance.judge.sent import Sent, is_reply, reply_before
from cacheproof.conformance.result import LinkBasis
from cacheproof.wire.codecs.json import text_of
from cacheproof.wire.prompt.model import Block
from cacheproof.wire.sequences import shared_end, shared_length

SHORTEST_PASSAGE = 20
"""The characters of a passage. Anything shorter is taken for a heading or a value."""


def same_agent(old: Sent, new: Sent) -> bool:
    """Whether two requests have the same tools, or system texts that are versions of one text."""
    if old.head == new.head or (old.tool_names and old.tool_names == new.tool_names):
        return True
    if not old.prompt.system and not new.prompt.system:
        return not old.tool_names.isdisjoint(new.tool_names)
    if old.tool_names == new.tool_names:
        return same_template(old, new)
    was, now = text.joined(old.prompt.system), text.joined(new.prompt.system)
    return was == now or (text.alike(was, now) and not _was_transferred(old, new))


def same_template(old: Sent, new: Sent) -> bool:
    """Whether the system texts are alike, or have the same instructions around retrieved text."""
    was, now = text.joined(old.prompt.system), text.joined(new.prompt.system)
    return text.differ_by_a_value(was, now) or _of_one_template(was, now, new.call.rules.text_chars)


@lru_cache(maxsize=32)  # The agents of a service are compared with each other again and again.
def _of_one_template(was: str, now: str, text_chars: float) -> bool:
    start = was[: shared_length(was, now)]
    same_first_line = "\n" in start[SHORTEST_PASSAGE:]
    if was == now or same_first_line or len(start) >= text.SHORTEST_RUN or text.alike(was, now):
        return True
    return text.size(text.shared_text(was, now)) >= WORTH_CACHING * text_chars


def shared_frame(old: Sent, new: Sent) -> int:
    """The length of a passage that begins or ends both system texts, under the same tools."""
    was, now = text.joined(old.prompt.system), text.joined(new.prompt.system)
    frame = max(shared_length(was, now), shared_end(was, now, len(now)))
    return frame if old.tool_names == new.tool_names and frame >= SHORTEST_PASSAGE else 0


def _was_transferred(old: Sent, new: Sent) -> bool:
    """Whether the model has just called a tool that is now gone, as it does to hand over."""
    called = text.joined(block for block in last_reply(new) if block.kind == "call")
    return any(f'"{name}"' in called for name in old.tool_names - new.tool_names)


def last_reply(sent: Sent) -> list[Block]:
    return sent.prompt.history[sent.last_reply.start : sent.last_reply.stop]


def sent_alike(old: Sent, new: Sent) -> bool:
    """Whether all that the cache goes by is the same in both, but for their histories."""
    return (old.head, old.setup) == (new.head, new.setup)


def same_id(old: Sent, new: Sent) -> bool:
    conversation = new.call.hints.conversation
    return conversation is not None and conversation == old.call.hints.conversation


def ids_differ(old: Sent, new: Sent) -> bool:
    """Whether both requests name a conversation, and not the same one."""
    return len({old.call.hints.conversation, new.call.hints.conversation} - {None}) == 2


def step_basis(old: Sent, new: Sent) -> LinkBasis | None:
    """The evidence that `new` continues `old`. None if they only open alike."""
    shared = shared_length(old.history, new.history)
    dropped, added = old.prompt.history[shared:], new.prompt.history[shared:]
    is_prefill = len(dropped) == 1 and is_reply(dropped[0])
    if not any(map(is_reply, added)):
        return _without_new_reply(old, new, dropped, added)
    if not dropped or is_prefill:
        return "exact"
    if _only_ends_alike(old, new, shared) and not same_id(old, new):
        return None
    return _after_an_edit(old, new)


def _after_an_edit(old: Sent, new: Sent) -> LinkBasis | None:
    """The evidence that `new` continues `old`, though it has changed the history."""
    kept, has_one_more = set(new.history), new.replies == old.replies + 1
    keeps_a_reply = any(is_reply(b) and b.content_hash in kept for b in old.prompt.history)
    last_kept = [block for block in last_reply(old) if block.content_hash in kept]
    # Worked examples recur in other questions too, but without the question that they led to.
    # A last message such as "Yes" shows nothing without the same reply before it, or one behind.
    is_answered = old.history[-1] in new.history[: new.last_reply.start]
    if keeps_a_reply and old.history[-1] in kept and (last_kept or is_answered):
        return "reply"
    if last_kept and (new.replies > old.replies or last_kept[-1].kind == "call"):
        return "reply"
    if _answers(old, new, loosely=bool(last_kept) or has_one_more):
        return None if ids_differ(old, new) else "guessed"
    return "declared" if same_id(old, new) and has_one_more else None


def _only_ends_alike(old: Sent, new: Sent, shared: int) -> bool:
    """Whether other questions lead to the same last reply, such as "{" or a canned greeting."""
    ending = shared_length(old.history[::-1], new.history[::-1])
    asked = range(reply_before(new.prompt.history, new.last_reply.start).stop, new.last_reply.start)
    last_own = len(new.history) - ending - 1
    if last_own not in asked or new.replies > old.replies:
        return False
    was, now = old.history[shared:-ending], new.history[shared:-ending]
    return new.prompt.history[last_own].kind != "result" and set(was).isdisjoint(now)


def _without_new_reply(
    old: Sent, new: Sent, dropped: list[Block], added: list[Block]
) -> LinkBasis | None:
    """The evidence that `new` is `old` again, or with more parts. An equal question is none."""
    if not dropped and old.replies and old.prompt.model == new.prompt.model:
        return None if ids_differ(old, new) else "exact"
    parts = {block.content_hash for block in added}
    gained = len(added) > len(dropped) and all(block.content_hash in parts for block in dropped)
    if gained and old.head == new.head and not ids_differ(old, new):
        return "guessed" if dropped else "exact"
    return None


def _answers(old: Sent, new: Sent, loosely: bool) -> bool:
    """Whether the last reply of `new` answers the last turn of `old`, or one `loosely` like it."""
    history, end = new.prompt.history, new.last_reply.start
    turn = history[reply_before(history, end).stop : end]
    asked = old.prompt.history[old.last_reply.stop :]
    if {block.content_hash for block in turn} & {block.content_hash for block in asked}:
        return True
    return loosely and text.alike(text.joined(asked), text.joined(turn))


def grew(old: Sent, new: Sent) -> bool:
    """Whether a history inside one text has grown: "Q1 A1" has become "Q1 A1 Q2 A2"."""
    if len(old.history) != len(new.history) or not new.history or ids_differ(old, new):
        return False
    pairs = zip(old.prompt.history, new.prompt.history, strict=True)
    changed = [(was, now) for was, now in pairs if was.content_hash != now.content_hash]
    if len(changed) == 1:
        was, now = (text_of(block.value) for block in changed[0])
        # Neighbouring chunks of a document overlap too, but by less than half.
        if _gained(was, now) and text.alike(was, now):
            return True
    return grew_in_system(old, new)


def retells(old: Sent, new: Sent) -> bool:
    """Whether `new` holds all that `old` asked, spelled anew, inside a longer first message."""
    if new.last_reply or old.head != new.head or ids_differ(old, new):
        return False
    was = text.joined(takewhile(lambda block: not is_reply(block), old.prompt.history))
    now = text.joined(new.prompt.history)
    start = shared_length(was, now)
    own = was[start : len(was) - shared_end(was, now, len(was) - start)]
    if len(now) < len(was) + text.SHORT_SPAN or len(own) < text.SHORT_SPAN:
        return False
    letters = text.letters(now)
    said = [each for each in text.sentences(own)[1:] if len(each) >= SHORTEST_PASSAGE]
    return bool(said) and all(text.letters(each.decode()) in letters for each in reversed(said))


def grew_in_system(old: Sent, new: Sent) -> bool:
    """Whether the history is kept in the system text, which has gained the last question."""
    if old.head == new.head:
        return False
    # Two customers' system texts may differ by a paragraph too, but it will not quote a question.
    question = text_of(old.prompt.history[-1].value)[:SHORTEST_PASSAGE]
    was, now = text.joined(old.prompt.system), text.joined(new.prompt.system)
    return question in now and question in _gained(was, now)


def _gained(old: str, new: str) -> str:
    """The passage that `new` has behind all that it keeps of `old`."""
    spans = text.spans(old, new)
    if not spans or spans[-1].old or len(spans[-1].new) < SHORTEST_PASSAGE:
        return ""
    # Two searches may find the same passages too, but seldom in the same order.
    places = [run.old for run in text.shared_runs(old, new)]
    return spans[-1].new if places == sorted(places) else ""
