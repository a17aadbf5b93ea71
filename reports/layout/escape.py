"""Showing other people's text, which may hold anything, as nothing but text."""

import re


def visible(text: str) -> str:
    """One line, with control codes and invisible characters spelt as escapes such as `\\n`."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def defused(log: str) -> str:
    """`log` without anything that a CI runner would take for a command.

    GitHub obeys a line that starts with `::`, and `##[` anywhere. Azure obeys `##vso[`.
    """
    log = re.sub(r"(?m)^( *):(?=:)", r"\1\\x3a", log)
    return re.sub(r"#(?=#(?:vso)?\[)", r"\\x23", log)
