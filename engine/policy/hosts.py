"""How each host wants to be told what to cache. Both layers of the engine go by this."""

from typing import Literal

from cacheproof.engine.policy.resolver import Resolution
from cacheproof.wire.routes import Format

_MARK_BLOCKS = ("anthropic-messages", "openai-chat", "bedrock-converse")
_KIMI = ("kimi", "moonshot", "moonshotai")
_GROK = ("grok", "xai")
_TAKE_A_KEY = ("openai", "azure", "chatgpt", "openrouter", *_KIMI, *_GROK)
_KEY_HEADERS = {
    ("chatgpt", "openai-responses"): "session-id",
    ("grok", "openai-chat"): "x-grok-conv-id",
    ("xai", "openai-chat"): "x-grok-conv-id",
}
_ROUTE_BY_PROMPT = ("openai", "azure", "openrouter")


def needs_breakpoints(model: Resolution, format: Format) -> Literal["blocks", "request"] | None:
    """Where a breakpoint must stand for anything to be cached. None if none is needed."""
    if model.provider in _KIMI and format == "anthropic-messages":
        return "request"
    # OpenRouter translates the breakpoints of Responses, which other gateways are not known to do.
    if model.family.name == "claude" and (format in _MARK_BLOCKS or model.provider == "openrouter"):
        return "blocks"
    return None


def takes_key(provider: str, format: Format) -> bool:
    """Whether the host is known to accept `prompt_cache_key`."""
    return provider in _TAKE_A_KEY and format.startswith("openai-")


def key_header(provider: str, format: Format) -> str | None:
    """The header that chooses the replica, where the body's key alone does not."""
    return _KEY_HEADERS.get((provider, format))


def routes_by_prompt(provider: str) -> bool:
    """Whether requests that open alike reach one replica even without a key."""
    return provider in _ROUTE_BY_PROMPT
