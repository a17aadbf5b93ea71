"""Pieces of GitHub-flavoured Markdown, in which other people's text stays text."""

import re
from collections.abc import Iterable, Sequence

from cacheproof.reports.layout.escape import visible

_MARKUP = re.compile(r"[\\`*_\[\]<>&~$#@]|:(?=//|\w+:)|(?<=www)\.", re.IGNORECASE)


def prose(text: str) -> str:
    """Any text, for use anywhere but at the start of a line."""
    return _MARKUP.sub(r"\\\g<0>", visible(text))


def code(text: str) -> str:
    """Any text as a code span, inside which nothing is markup, a link or a mention."""
    text = visible(text)
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence, space = "`" * (longest + 1), " " if longest else ""
    return f"{fence}{space}{text}{space}{fence}" if text else ""


def table(heading: Sequence[str], rows: Iterable[Sequence[str]], numbers: int = 0) -> str:
    """A table of cells that are Markdown already. The last `numbers` columns are flush right."""
    rule = ["---"] * (len(heading) - numbers) + ["--:"] * numbers
    lines = ([cell.replace("|", r"\|") for cell in row] for row in (heading, rule, *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
