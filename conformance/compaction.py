"""Recognising a compaction: a thread restarts shorter, with new text in place of what went."""

from collections.abc import Sequence

from cacheproof.conformance import likeness
from cacheproof.conformance.threads import Node, replies_in, same_system, same_tools
from cacheproof.wire.difference import shared_length, text_of

_SHRINKS_TO = 0.6
_SHORTEST_SUMMARY = 200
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
    return (
        len(node.meanings) < len(old.meanings)
        # An heir with the same prompt is the thread going on. Any other may be the summary call.
        and not (old.heir and old.heir.head == old.head and old.heir.prompt.model == was.model)
        and (was.model, bool(was.tools)) == (now.model, bool(now.tools))
        and replies_in(was.history) > 0
        and (
            old.head == node.head
            or same_system(was, now)
            or (not was.system and same_tools(was, now))
        )
    )


def _new_opening(old: Node, node: Node) -> str:
    """The new text that stands before whatever is left of the old thread's end."""
    known, found = set(old.meanings), []
    for block in node.prompt.history:
        if block.meaning == old.meanings[-1] or (
            block.meaning in known and block.role == "assistant"
        ):
            break
        if block.meaning not in known and block.kind in ("text", "other"):
            found.append(text_of(block.value))
    was, now = likeness.joined(old.prompt.system), likeness.joined(node.prompt.system)
    return "\n".join(
        [now[max(shared_length(was, now) - 100, 0) :], *found]
        if likeness.gained_summary(was, now)
        else found
    )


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
    keeps_end = old.meanings[-1] in node.meanings
    if likeness.asks_for_summary(old.prompt) or likeness.is_summary(text):
        return old.head == node.head or not set(old.meanings).isdisjoint(node.meanings)
    was, now = (sum(block.size for block in each.prompt.history) for each in (old, node))
    return keeps_end and len(text) >= _SHORTEST_SUMMARY and now <= _SHRINKS_TO * was
