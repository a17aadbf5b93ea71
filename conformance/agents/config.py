"""The agent file, which says how to drive an agent. The built-in ones are in `builtin`."""

import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from cacheproof.conformance.scenarios.steps import Words
from cacheproof.wire.codecs.json import Json, dumps
from cacheproof.wire.errors import InputError
from cacheproof.wire.toml import reading_toml

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("builtin").glob("*.toml"))}
MODE = "{mode}"
"""The argument that stands for the current mode's arguments."""

Command = Annotated[tuple[str, ...], Meta(min_length=1)]

# Only a bare word in braces is a placeholder, so JSON, code and ${VARIABLES} need no escaping.
_PLACEHOLDER = re.compile(r"\{(\{\w+\})\}|(?<!\$)\{(\w+)\}")
_EVERYWHERE = ("url", "here", "home", "project", "session")


class AgentTool(Struct, frozen=True, forbid_unknown_fields=True):
    """The one tool that the host may call. The agent really runs it."""

    name: Words
    arguments: Json | str = {}
    namespace: str | None = None
    returns: Words | None = None
    """Text that its result holds, if that is not the content of `{file}`."""


class Modes(Struct, frozen=True, forbid_unknown_fields=True):
    plan: tuple[str, ...]
    build: tuple[str, ...] = ()


class CompactionOptions(Struct, frozen=True, forbid_unknown_fields=True):
    input_tokens: Annotated[int, Meta(ge=1)] | None = None
    """The largest prompt size to report: one at which the agent compacts, and does not give up."""
    summary_tag: Annotated[str, Meta(pattern=r"^[\w-]+\Z")] | None = None
    """The agent accepts a summary only between XML tags of this name."""


class Agent(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Words
    start: Command
    resume: Command
    version: Command | None = None
    install: str | None = None
    instructions: str | None = None
    tool: AgentTool | None = None
    modes: Modes | None = None
    compaction: CompactionOptions = CompactionOptions()
    env: dict[Annotated[str, Meta(pattern=r"^[^=]+$")], str] = {}
    pass_env: tuple[str, ...] = ()
    files: dict[str, str] = {}

    def __post_init__(self) -> None:
        if r"\u0000" in dumps(self).replace(r"\\", ""):
            raise ValueError("it holds a NUL character, which no command or path can")
        for key, command in {"start": self.start, "resume": self.resume}.items():
            words = [word for word in command if word != MODE]
            if "prompt" not in _placeholders(key, words, "prompt"):
                raise ValueError(f"`{key}` needs {{prompt}}, where the user's words go")
            if (MODE in command) != bool(self.modes):
                raise ValueError(f'`[modes]` and an argument "{MODE}" in `{key}` need each other')
        for key in ("version", "modes", "env", "files"):
            _placeholders(key, msgspec.to_builtins(getattr(self, key)))
        if self.tool:
            used = _placeholders("tool.arguments", self.tool.arguments, "file")
            if "file" not in used and not self.tool.returns:
                raise ValueError("a tool that reads no {file} needs `returns`: text in its result")
        for path in (*self.files, self.instructions):
            if path is not None:
                _check_inside(path)


def load_agent(name: str) -> tuple[Agent, Path]:
    """A built-in agent or a file's, and the folder that `{here}` stands for."""
    path = BUILT_IN.get(name, Path(name))
    if not path.is_file():
        raise InputError(f"{name} is no agent file, nor one of {', '.join(BUILT_IN)}")
    with reading_toml(path) as table:
        return msgspec.convert({"name": path.stem} | table, Agent), path.resolve().parent


def fill(value: Any, words: Mapping[str, str]) -> Any:
    """A copy with the placeholders in its texts replaced. `{{word}}` gives `{word}`."""
    if isinstance(value, str):
        return _PLACEHOLDER.sub(lambda found: found[1] or words[found[2]], value)
    if isinstance(value, dict):
        return {key: fill(inner, words) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [fill(inner, words) for inner in value]
    return value


def _placeholders(key: str, value: Any, *also: str) -> set[str]:
    """The placeholders that `value` uses. An unknown one is an error."""
    known = (*also, *_EVERYWHERE)
    used = {name for _, name in _PLACEHOLDER.findall(repr(value)) if name}
    if name := min(used.difference(known), default=None):
        raise ValueError(
            f"unknown placeholder {{{name}}} in `{key}`: choose from {', '.join(known)},"
            f" or write {{{{{name}}}}} to keep the braces"
        )
    return used


def _check_inside(path: str) -> None:
    # Read as Windows would, which knows both separators and has drives.
    inner = PureWindowsPath(path.removeprefix("~/"))
    if inner.anchor or not inner.parts or ".." in inner.parts or "{" in path:
        raise ValueError(
            f"{path!r} is outside the scratch folders:"
            " give a path in the project, or one that starts with ~/"
        )
