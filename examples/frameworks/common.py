"""What the three agents share. Each adds only its framework's own ways to cache and to resume."""

from pathlib import Path

SESSION = Path.home() / "session"
# Long enough to be cached, as a real agent's instructions are.
INSTRUCTIONS = "You look after a code base.\n" + "\n".join(
    f"Team {n % 9 + 1} reviews every change to package {n}." for n in range(300)
)


def read_file(path: str) -> str:
    """Read a file of the project."""
    return Path(path).read_text()
