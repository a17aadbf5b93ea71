"""Recognising a compaction: a thread restarts shorter, with new text in place of what went."""

from collections.abc import Sequence

from cacheproof.conformance.judge import likeness
from cacheproof.conformance.judge.kinship import same_footing, same_system, same_tools
from cacheproof.conformance.judge.threads import Node, replies_in
from cacheproof.wire.codecs.json import text_of
from cacheproof.wire.formats.fields import dig

_SHRINKS_TO = 0.6
"""A history that falls to this share of its size may be compacted, whatever its words."""
_TAIL = 5
"""Blocks at the end of a history, among which a compaction usually keeps some."""
_SHORTEST_SUMMARY = 100
"""Characters. Anything shorter is more likely a mark that messages were dropped."""


def find_restart(node: Node, recent: Sequence[Node]) -> tuple[Node, list[Node]] | None:
    """The request that `node` restarts, and the separate calls that summarised it."""
    kept = set(node.meanings)
    threads = [old for old in reversed(recent) if _could_restart(old, node)]
    # A sub-agent may resemble its parent, so a thread with the very same head goes first.
    threads = [old for old in threads if old.head == node.head] or threads
    threads.sort(key=lambda old: -len(kept.intersection(old.meanings)))
    fresh = {old: text for old in threads if (text := _new_opening(old, node))}
    for old, text in fresh.items():
        evident = likeness.is_summary(text) or old.meanings[-1] in kept
        readers = [call for call in recent if _reads_whole(call, old)]
        summaries = [call for call in readers if likeness.is_summary_call(call.prompt)]
        if summaries or (evident and readers):
            return old, summaries or readers[-1:]
    for old, text in fresh.items():
        if old.heir is None and _was_compacted(old, node, text):
            return old, []
    return None


def _could_restart(old: Node, node: Node) -> bool:
    was, now = old.prompt, node.prompt
    # An heir with the same prompt is the thread going on. Any other may be the summary call.
    went_on = old.heir and (old.heir.head, old.heir.prompt.model) == (old.head, was.model)
    if went_on or old.relation == "summarises" or not same_footing(was, now):
        return False
    if len(node.meanings) < len(old.meanings) and replies_in(was.history):
        return (
            old.head == node.head
            or same_system(was, now)
            or (not was.system and same_tools(was, now))
        )
    # A summary of few blocks leaves a thread no shorter.
    opens_anew = old.head == node.head and node.meanings[0] not in old.meanings
    return opens_anew and likeness.names_summary(text_of(now.history[0].value))


def _new_opening(old: Node, node: Node) -> str:
    """The new text that stands before whatever is left of the old thread's end."""
    known = set(old.meanings)
    was, now = likeness.joined(old.prompt.system), likeness.joined(node.prompt.system)
    found = [summary] if (summary := likeness.gained_summary(was, now)) else []
    for block in node.prompt.history:
        if block.content_hash not in known:
            if block.kind in ("text", "other"):
                # A provider's own summary is opaque, and only its type says what it is.
                found += [text_of(dig(block.value, "type") or block.value)]
        elif block.role == "assistant" or block.content_hash == old.meanings[-1]:
            break
    return "\n".join(found)


def _reads_whole(call: Node, old: Node) -> bool:
    """It has a prompt of its own, and is no step of any other thread."""
    prompt = call.prompt
    if call.call.index <= old.call.index or call.relation in ("summarises", "restarts"):
        return False
    if call.head == old.head and prompt.model == old.prompt.model:
        return False
    if prompt.tools:
        return old.heir is call and call.heir is None and likeness.asks_for_summary(prompt)
    return (
        not likeness.is_labelling_call(prompt)
        and (call.heir is None or bool(old.prompt.tools))
        and (old.heir is call or (old.heir is None and likeness.quotes(prompt, old.prompt)))
    )


def _was_compacted(old: Node, node: Node, text: str) -> bool:
    """With no summary call of its own to go by."""
    if old.relation == "restarts":
        return False  # A summary that is rewritten at every step is an edit.
    kept, long = set(node.meanings), len(text) >= _SHORTEST_SUMMARY
    replies = [block.content_hash for block in old.prompt.history if block.role == "assistant"]
    if len(node.meanings) >= len(old.meanings) and not kept.isdisjoint(replies):
        return False
    related = old.head == node.head or not kept.isdisjoint(old.meanings)
    # The call for a summary is no part of what follows it.
    last_dropped = old.meanings[-1] not in kept and old.prompt.history[-1].kind != "result"
    if last_dropped and likeness.asks_for_summary(old.prompt):
        return related or long or likeness.is_summary(text)
    if likeness.names_summary(text) or (long and likeness.is_summary(text)):
        return related
    was, now = (sum(block.size for block in each.prompt.history) for each in (old, node))
    keeps_tail = not kept.isdisjoint(old.meanings[-_TAIL:][1:])
    return long and keeps_tail and (last_dropped or now <= _SHRINKS_TO * was)
