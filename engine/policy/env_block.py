"""The `<env>` block, which holds the date and so changes while the text around it stays."""

_OPEN, _CLOSE = "<env>", "</env>"
_SENTENCE = "You are powered by the model named "


def relocate_env(text: str) -> str:
    """Move the block, unchanged, to the end of a system prompt. In any doubt, move nothing."""
    span = _find_block(text)
    if span is None:
        return text
    start, end = span
    if not text[end:].strip():
        return text
    rest = text[:start] + text[end:]
    return rest + ("" if rest.endswith("\n") else "\n") + text[start:end]


def trailing_env(text: str) -> int | None:
    """Where the block starts, if it is the last thing in the text."""
    span = _find_block(text) if text.rstrip().endswith(_CLOSE) else None
    return span[0] if span else None


def _find_block(text: str) -> tuple[int, int] | None:
    if text.count(_OPEN) != 1 or text.count(_CLOSE) != 1:
        return None
    opening, closing = text.index(_OPEN), text.index(_CLOSE)
    if closing < opening:
        return None
    end = closing + len(_CLOSE)

    if text.count(_SENTENCE) == 1:
        start = text.index(_SENTENCE)
        if start > opening:
            return None
        # `_SENTENCE` and one line of introduction are part of the block. Any more lines are
        # instructions, which must keep their place.
        between = [line.strip() for line in text[start:opening].splitlines()[1:] if line.strip()]
        if not between or (len(between) == 1 and between[0].endswith(":")):
            return start, end

    # Without `_SENTENCE`, only the usual fields tell this block from someone else's tags.
    lines = [line.strip() for line in text[opening + len(_OPEN) : closing].strip().split("\n")]
    has_platform = any(line.startswith("Platform:") for line in lines)
    return (opening, end) if lines[0].startswith("Working directory:") and has_platform else None
