"""When a history gives way to a summary, and the two requests that can ask for one."""

from collections.abc import Iterator

from msgspec.structs import replace

from cacheproof.engine.session.endpoint import Endpoint
from cacheproof.engine.session.history import History, appended, extends, said
from cacheproof.engine.session.settings import Settings
from cacheproof.wire.formats.messages import Conversation, Text, ToolCall, ToolResult

ASK = "Write a summary of this conversation from which the work can go on. Call no tool."
OPENING = "This is a summary of the conversation so far:\n\n"
PRUNE_FROM = 0.8
"""The share of the compaction point below which no earlier message is ever edited."""

_SUMMARIZER = "You write summaries of conversations between a user and a coding agent."
_UNKNOWN_WINDOW_POINT = 160_000
_RESERVE = 20_000
_SUMMARY_ROOM = 16_000
_QUOTED_CHARS = 2_000


def point(endpoint: Endpoint, settings: Settings) -> int:
    """The size of context, in tokens, at which a session compacts."""
    limit = endpoint.input_limit or endpoint.window
    if limit is None:
        return _UNKNOWN_WINDOW_POINT
    if settings.compact_at:
        return int(limit * settings.compact_at)
    return min(int(limit * 0.9), limit - _room(endpoint, _RESERVE))


def fits(endpoint: Endpoint, tokens: int) -> bool:
    """Whether a summary request of this size leaves room for its answer."""
    limit = endpoint.input_limit or endpoint.window
    return limit is None or tokens <= limit - _room(endpoint, _SUMMARY_ROOM)


def _room(endpoint: Endpoint, wanted: int) -> int:
    """Tokens to keep free for output. 0 under an input limit, which already leaves room."""
    if endpoint.input_limit or endpoint.window is None:
        return 0
    # A small window would otherwise be all reserve, and be compacted at every call.
    return min(wanted, endpoint.output_limit or wanted, endpoint.window // 2)


def repeating(last: Conversation, history: History, ask: str) -> Conversation | None:
    """A summary request that extends `last`, and so reads its cache.

    None if the history has been edited since.
    """
    request = replace(last, messages=appended(history, said(ask)))
    return request if extends(request, last) else None


def separate(model: str, history: History, ask: str) -> Conversation:
    """A summary request with a prompt of its own, which reads nothing from the cache.

    It declares no tools, so it quotes the history as text.
    """
    quoted = "\n\n".join(_quotations(history))
    return Conversation(model=model, system=_SUMMARIZER, messages=(said(quoted, ask),))


def _quotations(history: History) -> Iterator[str]:
    for message in history:
        for part in message.parts:
            match part:
                case Text():
                    yield f"[{message.role}] {part.text}"
                case ToolCall():
                    yield f"[call] {part.name} {part.arguments_text[:_QUOTED_CHARS]}"
                case ToolResult():
                    yield f"[result] {part.text[:_QUOTED_CHARS]}"


def summary_in(history: History) -> str | None:
    first = history[0].parts[0] if history else None
    return first.text if isinstance(first, Text) and first.text.startswith(OPENING) else None
