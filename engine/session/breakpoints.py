"""Where each mode puts its breakpoints."""

from msgspec.structs import replace

from cacheproof.engine.session.endpoint import Endpoint
from cacheproof.engine.session.keys import Purpose
from cacheproof.engine.session.settings import Mode
from cacheproof.wire.formats.messages import BreakpointOptions, Conversation


def marked(
    conversation: Conversation,
    endpoint: Endpoint,
    mode: Mode,
    ttl: str | None = None,
    purpose: Purpose = "turn",
) -> Conversation:
    """`legacy` marks the system prompt and the last user message.

    `smart` adds the last tool, and the user message before the last. That is where the previous
    request ended, which a wide step may have left further back than the host looks.

    `strict` marks as `smart` does, but not what only a call for a summary sends: a write costs
    extra, and nothing would read that one.
    """
    if mode == "off" or endpoint.breakpoints is None:
        return conversation
    if mode == "strict" and purpose == "separate-summary":
        return conversation
    marker = BreakpointOptions(ttl)
    if endpoint.breakpoints == "request":
        return replace(conversation, marker=marker)
    tools, messages = list(conversation.tools), list(conversation.messages)
    if tools and mode != "legacy":
        tools[-1] = replace(tools[-1], marker=marker)
    users = [at for at, message in enumerate(messages) if message.role == "user"]
    ends = users[-1:] if mode == "legacy" else users[-2:]
    if mode == "strict" and purpose == "summary":
        ends = ends[:-1]
    for at in ends:
        messages[at] = replace(messages[at], marker=marker)
    return replace(
        conversation,
        tools=tuple(tools),
        system_marker=marker if conversation.system.strip() else None,
        messages=tuple(messages),
    )
