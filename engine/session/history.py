"""The few things that may be done to a history. Pruning and dropping end the shared prefix."""

from collections.abc import Callable, Iterable
from functools import reduce

from msgspec.structs import replace

from cacheproof.wire.formats.messages import (
    Conversation,
    Message,
    MessagePart,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
)

History = tuple[Message, ...]

PRUNED = "[This old result was removed. Call the tool again if you need it.]"
_SPARED_TURNS = 2
_SPARED_TOKENS = 40_000
_WORTH_PRUNING = 20_000
_CHARS_PER_TOKEN = 4


def appended(history: History, message: Message) -> History:
    """Neighbours of one role become one message, as Anthropic sees them."""
    if not message.parts:
        return history
    if history and history[-1].role == message.role:
        return (*history[:-1], Message(message.role, history[-1].parts + message.parts))
    return (*history, message)


def mended(history: History) -> History:
    """The history with a result for each tool call that an interrupted turn left open.

    Hosts refuse a call that has no result.
    """
    calls = [part for last in history[-1:] for part in last.parts if isinstance(part, ToolCall)]
    results = (ToolResult(call.id, call.name, "The call was interrupted.") for call in calls)
    return appended(history, Message("user", tuple(results)))


def extends(request: Conversation, earlier: Conversation) -> bool:
    """Whether `request` starts with all of `earlier`."""
    new, old = ([part for m in each.messages for part in m.parts] for each in (request, earlier))
    return _same_head(request, earlier) and new[: len(old)] == old


def _same_head(request: Conversation, earlier: Conversation) -> bool:
    return (request.tools, request.system) == (earlier.tools, earlier.system)


def said(*texts: str) -> Message:
    return Message("user", tuple(Text(text) for text in texts))


def text_in(parts: Iterable[MessagePart]) -> str:
    return "".join(part.text for part in parts if isinstance(part, Text))


def estimate(parts: Iterable[MessagePart]) -> int:
    """Tokens, until a reply reports them."""
    texts = (part.arguments_text if isinstance(part, ToolCall) else part.text for part in parts)
    return sum(map(len, texts)) // _CHARS_PER_TOKEN


def without_signed_reasoning(history: History) -> History:
    """The history without reasoning that has both text and a signature.

    A bare signature stays: dropping it saves no tokens, and Gemini needs it on a tool call.
    """
    return _without(history, lambda thought: bool(thought.signature and thought.text))


def without_reasoning(history: History) -> History:
    return _without(history, lambda _: True)


def without_bound_reasoning(request: Conversation, earlier: Conversation) -> History:
    """The request's history, less the reasoning after the place where it departs from `earlier`."""
    if extends(request, earlier):
        return request.messages
    pairs = zip(request.messages, earlier.messages, strict=False)
    changed = (at for at, (new, old) in enumerate(pairs) if new != old)
    same = next(changed, len(request.messages)) if _same_head(request, earlier) else 0
    return reduce(appended, without_reasoning(request.messages[same:]), request.messages[:same])


def _without(history: History, unwanted: Callable[[Reasoning], bool]) -> History:
    kept: History = ()
    for message in history:
        parts = (p for p in message.parts if not (isinstance(p, Reasoning) and unwanted(p)))
        kept = appended(kept, Message(message.role, tuple(parts)))
    return kept


def pruned(history: History) -> tuple[History, int]:
    """The history with old tool results cleared, and the tokens that this saves.

    If it would save too few, the history is returned unchanged, with 0.
    """
    turns = [at for at, m in enumerate(history) if m.role == "user" and text_in(m.parts)]
    older = history[: min(turns[-_SPARED_TURNS:], default=0)]
    seen = saved = 0
    doomed = set()
    for at, message in reversed(list(enumerate(older))):
        for place, part in reversed(list(enumerate(message.parts))):
            if isinstance(part, ToolResult) and len(part.text) > len(PRUNED):
                seen += (size := estimate([part]))
                if seen > _SPARED_TOKENS:
                    doomed.add((at, place))
                    saved += size
    if saved <= _WORTH_PRUNING:
        return history, 0

    def cut(at: int, message: Message) -> Message:
        parts = enumerate(message.parts)
        new = (replace(p, text=PRUNED) if (at, place) in doomed else p for place, p in parts)
        return Message(message.role, tuple(new))

    return tuple(cut(*each) for each in enumerate(history)), saved
