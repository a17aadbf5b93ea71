"""Where each mode puts Anthropic's breakpoints."""

from msgspec.structs import replace

from cacheproof.engine.session.settings import Mode
from cacheproof.wire.formats.messages import BreakpointOptions, Conversation


def marked(conversation: Conversation, mode: Mode, ttl: str | None = None) -> Conversation:
    """`legacy` marks the system prompt and the last user message.

    `smart` adds the last tool, and the user message before the last. That is where the previous
    request ended, which a wide step may have left further back than the host looks.
    """
    if mode == "off":
        return conversation
    marker, smart = BreakpointOptions(ttl), mode == "smart"
    tools, messages = list(conversation.tools), list(conversation.messages)
    if smart and tools:
        tools[-1] = replace(tools[-1], marker=marker)
    users = [at for at, message in enumerate(messages) if message.role == "user"]
    for at in users[-2 if smart else -1 :]:
        messages[at] = replace(messages[at], marker=marker)
    return replace(
        conversation,
        tools=tuple(tools),
        system_marker=marker if conversation.system.strip() else None,
        messages=tuple(messages),
    )
