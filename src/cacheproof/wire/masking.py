"""Finds the secrets in a prompt by their names and shapes, and puts a hash in their place.

Equal prompts then stay equal, and different ones different.
"""

import re
from collections.abc import Iterator
from operator import itemgetter

from xxhash import xxh3_64_intdigest

# These patterns are slow to compile, and most runs need none of them.
_AFTER_NAME = rb"""(?xi)
    # A field, in JSON that may itself stand in a string, as a tool call's arguments do.
    (?P<quote>\\*+"|')\s*:\s*\[?(?P=quote)(?!masked-|(?P=quote))
    (?P<field>(?:[^"\\]|\\.)+?)(?=(?P=quote))
    # A string in code or TOML, or the credentials of a header.
    | (?:\ ?=\ ?(?:\\*+"|')|:\ (?:basic|bearer)\ )(?!masked-|[,:\]}])
    (?P<string>[^\s"'\\]{8,}+)
    # A variable, as in a .env file. In YAML, a digit sets its value apart from a word or a type.
    | (?:=|:\ (?=(?:\\*+"|')?[^\s"'\\]{0,99}\d))
    (?:\\*+"|')?(?!masked-|:)(?P<variable>[^\s"'\\,;()\[\]{}]{8,}+)
    # Behind these, that was an expression and no secret.
    (?P<expression>[(\[])?
"""
_NAME_ENDINGS = (b"key", b"token", b"secret", b"password", b"authorization")
_SECRET_NAME = (
    rb"(?i:(?:api|access|secret|private)[-_]?key|secret|password|authorization"
    rb"|(?:access|refresh|api|auth|authorization|bearer|session)[-_]?token)$|_(?:KEY|TOKEN)$"
)
_LONGEST_NAME = len("authorization_token")
# Secrets that need no name, by the word that they start with or follow.
_SHAPES = {
    b"sk-": rb"(sk-(?:(?<!\wsk-)|(?<=\\[nrt]sk-))[\w-]{32,})",
    b"ghp_": rb"(ghp_\w{32,})",
    b"github_pat_": rb"(github_pat_\w{32,})",
    b"Bearer ": rb"Bearer (?!masked-)(?=[\w.~+/-]{0,99}\d)([\w.~+/=-]{12,})",
    b"://": rb"://[\w.%-]*+:(?!masked-)([^\s\"'\\/@]++)@",
}

Lead = tuple[int, re.Pattern[bytes]]
"""Where a secret may begin, and the pattern that tells."""

_CUT = re.compile(rb"[,.]")
"""No name and no word of a shape holds one of these."""
_PIECE_BYTES = 2048
_REMEMBERED_PIECES = 16_384
_leads_by_piece: dict[int, list[Lead]] = {}


def stand_in(secret: bytes) -> bytes:
    return b"masked-" + short_hash(secret).encode()


def short_hash(secret: bytes) -> str:
    from hashlib import sha256  # It loads OpenSSL, and most traces hold no secret.

    return sha256(secret).hexdigest()[:8]


def without_secrets(text: bytes) -> bytes:
    """Takes JSON text, and leaves what it has masked before as it is."""
    parts, done = [], 0
    for start, end in sorted(_secrets_in(text)):
        if start >= done:
            parts += [text[done:start], stand_in(text[start:end])]
        done = max(done, end)
    return b"".join([*parts, text[done:]]) if parts else text


def _secrets_in(text: bytes) -> Iterator[tuple[int, int]]:
    ends: dict[re.Pattern[bytes], int] = {}  # No pattern reads its own match twice.
    for at, pattern in _leads(text):
        if at >= ends.get(pattern, 0) and (found := pattern.match(text, at)):
            ends[pattern] = found.end()
            if found.lastgroup != "expression":
                yield found.span(found.lastindex or 0)


def _leads(text: bytes) -> Iterator[Lead]:
    """A request repeats the one before it, so its text is cut into pieces, each searched once."""
    start = 0
    while start < len(text):
        cut = _CUT.search(text, start + _PIECE_BYTES)
        piece = text[start : cut.end() if cut else None]
        key = xxh3_64_intdigest(piece)
        if (leads := _leads_by_piece.get(key)) is None:
            if len(_leads_by_piece) > _REMEMBERED_PIECES:
                _leads_by_piece.clear()
            leads = _leads_by_piece[key] = _leads_in(piece)
        for at, pattern in leads:
            yield start + at, pattern
        start += len(piece)


def _leads_in(piece: bytes) -> list[Lead]:
    """`find` looks for a fixed word twenty times as fast as a pattern with alternatives."""
    leads, lowered = [], piece.lower()
    for ending in _NAME_ENDINGS:
        end = 0
        while (at := lowered.find(ending, end)) >= 0:
            end = at + len(ending)
            if re.compile(_SECRET_NAME).search(piece, max(end - _LONGEST_NAME, 0), end):
                leads.append((end, re.compile(_AFTER_NAME)))
    for word, pattern in _SHAPES.items():
        at = -1
        while (at := piece.find(word, at + 1)) >= 0:
            leads.append((at, re.compile(pattern)))
    return sorted(leads, key=itemgetter(0))
