"""Showing other people's text, which may hold anything, as nothing but text."""

import re
from itertools import takewhile

# CI runners obey `##[command]` and `##vso[command]` anywhere in a line of their log.
_LOG_COMMAND = re.compile(r"(?<=#)#(?=(?:vso)?\[)")


def visible(text: str) -> str:
    """One line, with control codes and invisible characters spelt as escapes such as `\\n`."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    return _LOG_COMMAND.sub(r"\\x23", text)


def split_change(before: str, after: str) -> tuple[str, str, str, str]:
    """What both start with, what only `before` has, what only `after` has, and their common end."""
    start = _common_start(before, after)
    old, new = before[len(start) :], after[len(start) :]
    end = _common_start(old[::-1], new[::-1])[::-1]
    return start, old.removesuffix(end), new.removesuffix(end), end


def _common_start(one: str, other: str) -> str:
    pairs = zip(one, other, strict=False)
    return "".join(same for same, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
