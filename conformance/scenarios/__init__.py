"""Multi-turn scenarios, one TOML file each in this folder, named by the file."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from cacheproof.conformance.scenarios.steps import OutsideStep, Step, Words
from cacheproof.wire.errors import InputError

FOLDER = Path(__file__).parent


class Scenario(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str
    about: Words
    steps: Annotated[tuple[Step, ...], Meta(min_length=1, max_length=1_000)]
    any_agent: bool = False
    """Any agent can be put through it, and not only the reference engine."""

    def __post_init__(self) -> None:
        if self.any_agent and not all(isinstance(step, OutsideStep) for step in self.steps):
            raise ValueError("`any_agent` is set, but a step reaches into the reference engine")


def load_scenario(path: Path) -> Scenario:
    try:
        table = msgspec.toml.decode(path.read_text("utf-8-sig"))
        return msgspec.convert({"name": path.stem} | table, Scenario)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {error}") from None


def load_scenarios(wanted: Sequence[str] = ()) -> list[Scenario]:
    """The scenarios that these names, globs or paths of files select. With none, all built in."""
    built_in = sorted(FOLDER.glob("*.toml"))
    paths = [] if wanted else built_in
    for pattern in wanted:
        if pattern.endswith(".toml"):
            paths.append(Path(pattern))
        elif matches := [path for path in built_in if fnmatchcase(path.stem, pattern)]:
            paths += matches
        else:
            names = ", ".join(path.stem for path in built_in)
            raise InputError(f"no scenario is called {pattern!r}: choose from {names}")
    return [load_scenario(path) for path in dict.fromkeys(paths)]
