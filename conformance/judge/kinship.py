"""Whether one request can be the next step of another."""

from itertools import takewhile

from cacheproof.conformance.judge import likeness
from cacheproof.conformance.judge.threads import Node, replies_in
from cacheproof.wire.codecs.json import text_of
from cacheproof.wire.prompt.diff import shared_length
from cacheproof.wire.prompt.model import Prompt

_ENOUGH_KEPT = 0.4
"""The share of a history that must recur for two requests to be about one conversation."""


def same_system(one: Prompt, other: Prompt) -> bool:
    """The system texts are versions of one text."""
    if not one.system and not other.system:
        return same_tools(one, other) or not (one.tools or other.tools)
    return likeness.alike(likeness.joined(one.system), likeness.joined(other.system))


def same_tools(one: Prompt, other: Prompt) -> bool:
    """The tool lists are versions of one list."""
    ones, others = _tool_names(one), _tool_names(other)
    return bool(ones & others) and 2 * len(ones & others) >= min(len(ones), len(others))


def same_template(one: Prompt, other: Prompt) -> bool:
    """The same tools, and system texts that only a clock or an id tells apart."""
    ones, others = likeness.joined(one.system), likeness.joined(other.system)
    return _tool_names(one) == _tool_names(other) and likeness.same_but_for_stamps(ones, others)


def same_footing(one: Prompt, other: Prompt) -> bool:
    """The same model, and tools for both or for neither."""
    return one.model == other.model and bool(one.tools) == bool(other.tools)


def _tool_names(prompt: Prompt) -> set[str]:
    return {tool.name for tool in prompt.tools}


def same_agent(old: Node, node: Node) -> bool:
    was, now = old.prompt, node.prompt
    if old.head == node.head or same_system(was, now):
        return True
    if same_tools(was, now):
        return replies_in(now.history) > 0
    # With neither in common, only taking the whole conversation further is proof.
    goes_further = node.begins_with(old) and replies_in(now.history) > replies_in(was.history)
    if not goes_further or not same_footing(was, now):
        return False
    summarises = not now.tools and likeness.is_summary_call(now)
    return not (summarises or likeness.is_labelling_call(was) or likeness.is_labelling_call(now))


def is_side_call(node: Node, relatives: list[Node]) -> bool:
    """With a prompt of its own and no tools, it reads an agent's history. It stands alone."""
    agent = next((old for old in relatives if old.prompt.tools), None)
    if agent is None or same_system(agent.prompt, node.prompt):
        return False
    borrowed = set(agent.meanings).intersection(node.meanings)
    mostly_borrowed = len(borrowed) >= _ENOUGH_KEPT * len(node.meanings)
    return mostly_borrowed or likeness.is_labelling_call(node.prompt)


def carries_on(old: Node, node: Node) -> bool:
    """As opposed to asking something else after the same opening, or trying a turn again."""
    shared = shared_length(old.meanings, node.meanings)
    was, now = old.prompt.history[shared:], node.prompt.history[shared:]
    is_prefill = len(was) == 1 and was[0].role == "assistant"
    if not was or is_prefill:
        return True
    if not replies_in(now):
        # With no new reply it is the same request again, unless its last message holds the loop.
        return len(was) == len(now) == 1 and _grew(old, node)
    kept, history = set(node.meanings), old.prompt.history
    if replies_in(now) <= replies_in(was) and not any(block.content_hash in kept for block in was):
        return False
    last_reply = [block for block in history if block.role == "assistant"][-1:]
    same = [block for block in history if block.content_hash in kept]
    return (
        any(block.content_hash in kept for block in (history[-1], *last_reply))
        or len(same) >= _ENOUGH_KEPT * len(history)
        or sum(block.size for block in same) >= _ENOUGH_KEPT * sum(block.size for block in history)
    )


def rewrites_reply(old: Node, node: Node) -> bool:
    """`old` was answered long ago, and what followed now reads differently.

    A side branch looks the same, so it takes more: the request stands just where the thread's next
    step would, or it has left out the tool steps and kept the answer.
    """
    resent = old.parent and old.parent.heir is old and old.parent.meanings == old.meanings
    if old.heir is None or resent or not node.begins_with(old):
        return False
    first, tip, now = (replies_in(each.prompt.history) for each in (old, old.tip(), node))
    is_next_step = tip > first and now == tip + 1
    reply = len(old.meanings)
    skips_tool_steps = _reply_calls(old.heir, reply) and not _reply_calls(node, reply)
    return now > first and (is_next_step or skips_tool_steps)


def _reply_calls(node: Node, start: int) -> bool:
    reply = takewhile(lambda block: block.role == "assistant", node.prompt.history[start:])
    return any(block.kind == "call" for block in reply)


def rewrites_all(old: Node, node: Node) -> bool:
    """It shares no block with `old`, yet has just the one reply more that a next step would."""
    was, now = old.prompt, node.prompt
    if old.heir or not old.meanings or was.model != now.model:
        return False
    if len(old.meanings) == len(node.meanings) == 1:
        return old.head == node.head and _grew(old, node)
    one_reply_more = replies_in(now.history) == replies_in(was.history) + 1
    if not one_reply_more or now.history[-1].role == "assistant":
        return False
    just_begun = old.head == node.head and not replies_in(was.history)
    return just_begun or (_open_alike(was, now) and same_system(was, now))


def likelihood(old: Node, node: Node) -> tuple[bool, bool]:
    return old.head == node.head, _open_alike(old.prompt, node.prompt)


def _open_alike(one: Prompt, other: Prompt) -> bool:
    return likeness.alike(text_of(one.history[0].value), text_of(other.history[0].value))


def _grew(old: Node, node: Node) -> bool:
    was, now = (text_of(each.prompt.history[-1].value) for each in (old, node))
    return not likeness.is_labelling_call(node.prompt) and likeness.grew(was, now)
