"""Finds the secrets in a prompt by their names and shapes, and puts a hash in their place.

Equal prompts then stay equal, and different ones different.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator

from xxhash import xxh3_64_intdigest

# Each pattern starts with a fixed word, since one with alternatives is twenty times as slow.
_AFTER_NAME = rb"""(?x:
    # A field, in JSON that may itself stand in a string, as a tool call's arguments do.
    (?P<quote>\\*+"|')\s*:\s*(?P=quote)(?!masked-|(?P=quote))
    (?P<field>(?:[^"\\]|\\.)+?)(?=(?P=quote))
    # A variable, as in a .env file. In YAML, a digit sets its value apart from a word or a type.
    | (?:=|:\ (?=(?:\\*+"|')?[\w.~+/-]{0,99}\d))
    (?:\\*+"|')?(?!masked-)(?P<variable>[\w.~+/-]{8,}+)(?![(\[])
)"""
_NAME_ENDINGS = (b"key", b"token", b"secret", b"password", b"authorization")
_SECRET_NAME = re.compile(
    rb"(?i:(?:api|access|secret|private)[-_]?key|secret|password|authorization"
    rb"|(?:access|refresh|api|auth|authorization|bearer|session)[-_]?token)$|_(?:KEY|TOKEN)$"
)
_LONGEST_NAME = len("authorization_token")
# Secrets that need no name, by the word that they start with or follow.
_SHAPES = {
    b"sk-": rb"(sk-(?:(?<!\wsk-)|(?<=\\nsk-))[\w-]{32,})",
    b"ghp_": rb"(ghp_\w{32,})",
    b"github_pat_": rb"(github_pat_\w{32,})",
    b"Bearer ": rb"Bearer (?!masked-)(?=[\w.~+/-]{0,99}\d)([\w.~+/=-]{12,})",
    b"://": rb"://[\w.%-]*+:(?!masked-)([\w.~%!*+=-]++)@",
}

_BETWEEN_OBJECTS = re.compile(rb"\}, ?\{")
_PIECE_BYTES = 4096
_REMEMBERED_PIECES = 8192
_masked_pieces: dict[int, bytes | None] = {}


def stand_in(secret: bytes) -> bytes:
    return b"masked-" + hashlib.sha256(secret).hexdigest()[:8].encode()


def without_secrets(text: bytes) -> bytes:
    """Takes JSON text, and leaves what it has masked before as it is.

    A request repeats the one before it, so the text is cut into pieces, each searched only once.
    """
    pieces = list(_pieces(text))
    masked = list(map(_masked_once, pieces))
    if not any(masked):
        return text
    return b"".join(new or old for new, old in zip(masked, pieces, strict=True))


def _pieces(text: bytes) -> Iterator[memoryview]:
    view, start = memoryview(text), 0
    while cut := _BETWEEN_OBJECTS.search(text, start + _PIECE_BYTES):
        yield view[start : cut.end()]
        start = cut.end()
    yield view[start:]


def _masked_once(piece: memoryview) -> bytes | None:
    key = xxh3_64_intdigest(piece)
    try:
        return _masked_pieces[key]
    except KeyError:
        if len(_masked_pieces) > _REMEMBERED_PIECES:
            _masked_pieces.clear()
        masked = _masked_pieces[key] = _masked(bytes(piece))
        return masked


def _masked(text: bytes) -> bytes | None:
    """None if it holds no secret."""
    parts, done = [], 0
    for start, end in sorted(_secrets_in(text)):
        if start >= done:
            parts += [text[done:start], stand_in(text[start:end])]
        done = max(done, end)
    return b"".join([*parts, text[done:]]) if parts else None


def _secrets_in(text: bytes) -> Iterator[tuple[int, int]]:
    lowered = text.lower()
    for ending in _NAME_ENDINGS:
        for found in _matches(ending, ending + _AFTER_NAME, lowered):
            name_end = found.start() + len(ending)
            if _SECRET_NAME.search(text, max(name_end - _LONGEST_NAME, 0), name_end):
                yield found.span("field" if found["field"] else "variable")
    for word, pattern in _SHAPES.items():
        for found in _matches(word, pattern, text):
            yield found.span(1)


def _matches(word: bytes, pattern: bytes, text: bytes) -> Iterable[re.Match[bytes]]:
    """`find` tells where the pattern's word first stands several times as fast as the pattern."""
    at = text.find(word)
    return re.compile(pattern).finditer(text, at) if at >= 0 else ()
