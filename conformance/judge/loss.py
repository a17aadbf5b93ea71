"""One cause of loss at one request, and the repair that answers it."""

import re
from functools import lru_cache
from typing import Literal

from msgspec import Struct
from xxhash import xxh3_64_hexdigest

from cacheproof.conformance.codes import CODES
from cacheproof.conformance.result import Severity
from cacheproof.wire.prompt.diff import Difference
from cacheproof.wire.prompt.excerpt import Excerpt

WORTH_CACHING = 1024
"""Tokens. A smaller loss that does not grow with the conversation is not worth a finding."""

Repair = Literal["append", "share", "unmark", "resend", "hour"]
"""What the replay does about a loss:

- `append`: repeat the parent unchanged, add what is new behind it, and mark the end.
- `share`: put the text that other requests have too in front, and mark where it ends.
- `unmark`: write nothing behind the tools and the system text.
- `resend`: send the same request, to a host that keeps its rules and has finished writing.
- `hour`: ask for a lifetime of one hour.
"""

_MESSAGE = re.compile(r"^(messages|input|contents)\[\d+\].*")


class Loss(Struct, frozen=True):
    code: str
    path: str | None = None
    before: Excerpt | str | None = None
    after: Excerpt | str | None = None
    """A plain string is no part of the prompt, such as a model's name."""
    offset: int | None = None
    label: str = ""
    """Tells it from other causes at the same path. It is prompt text, and is never shown."""
    detail: str = ""
    fix: str | None = None
    severity: Severity | None = None
    """These two are set where they are not the code's own."""
    repair: Repair | None = None
    if_it_saves: bool = False
    """It is only a note unless the replay shows a saving."""
    tail: int = 0
    """How many blocks at the end of the request before the client means not to repeat."""
    tokens: int | None = None
    """None stands for an equal share of what the request paid for again."""

    @property
    def level(self) -> Severity:
        return self.severity or CODES[self.code].severity

    @property
    def cause_id(self) -> str:
        """A short hash for the cause, which stays the same as it moves along a history."""
        return _cause_id(self.code, self.level, self.path or "", self.label)


@lru_cache(maxsize=1024)
def _cause_id(code: str, level: Severity, path: str, label: str) -> str:
    if code.startswith("tools-"):
        path = ""
    elif code != "system-changed":
        path = _MESSAGE.sub("", path)
    return xxh3_64_hexdigest(f"{code} {level} {path} {label}".encode())[:6]


def loss_at(code: str, difference: Difference) -> Loss:
    return Loss(code, difference.path, difference.before, difference.after, difference.offset)
