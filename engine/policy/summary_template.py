"""The template that gives every summary one shape, and the guard that inserts it once."""

DIGEST = """\
## Session digest (cache-stable continuation block)
- Goal:
- Decisions made:
- Pending:
- Active files:
"""


class DigestGuard:
    """One session's guard. Whoever builds the summary request owns it: the policy adds no text."""

    def __init__(self, enabled: bool = True) -> None:
        self._enabled = enabled
        self._taken = False

    def take(self) -> str:
        """The template at the first call of a compaction, and nothing at later ones."""
        first, self._taken = not self._taken, True
        return DIGEST if first and self._enabled else ""

    def reopen(self) -> None:
        """The compaction is over. Call it after a failed one too, so that the retry is served."""
        self._taken = False
