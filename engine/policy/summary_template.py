"""The template that gives every summary one shape."""

from cacheproof.wire.codecs.json import Json, dumps
from cacheproof.wire.routes import Format

DIGEST = """\
## Session digest (cache-stable continuation block)
- Goal:
- Decisions made:
- Pending:
- Active files:
"""
_IN_JSON = dumps(DIGEST.strip()).strip('"')
"""The heading alone would also match an earlier summary that the message quotes."""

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
    if not isinstance(words, str | list) or _IN_JSON in dumps(words):
        return False
    if isinstance(words, str):
        holder[field] = f"{words}\n\n{DIGEST}"
    else:
        words.append(part | {"text": DIGEST})
    return True
