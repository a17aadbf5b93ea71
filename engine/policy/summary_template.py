"""The template that gives every summary one shape."""

from cacheproof.wire.codecs.json import Json, dumps
from cacheproof.wire.routes import Format

_HEADING = "## Session digest (cache-stable continuation block)"
DIGEST = f"""\
{_HEADING}
- Goal:
- Decisions made:
- Pending:
- Active files:
"""

_PLACES: dict[Format, tuple[str, str, Json]] = {
    "anthropic-messages": ("messages", "content", {"type": "text"}),
    "openai-chat": ("messages", "content", {"type": "text"}),
    "openai-responses": ("input", "content", {"type": "input_text"}),
    "gemini": ("contents", "parts", {}),
    "bedrock-converse": ("messages", "content", {}),
}
"""The field of the history, the field of a message's content, and what else a text part has."""


def add_digest(body: Json, format: Format) -> bool:
    """Append the template to the user's closing words, unless it is there. True if it did."""
    history, content, part = _PLACES[format]
    match body.get(history):
        case str():
            holder, field = body, history
        case [*_, dict(last)] if last.get("role") == "user":
            holder, field = last, content
        case _:
            return False
    words = holder.get(field)
    if not isinstance(words, str | list) or _HEADING in dumps(words):
        return False
    holder[field] += f"\n\n{DIGEST}" if isinstance(words, str) else [part | {"text": DIGEST}]
    return True
