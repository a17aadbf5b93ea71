"""The replies that a host is told to give, in order.

Agents also make side calls, for a title, a route or a summary, and those must not use up replies
meant for the main loop. A side call is one without tools, from an agent that has them.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from cacheproof.wire.codecs.json import Json, parse
from cacheproof.wire.formats.messages import ToolCall
from cacheproof.wire.prompt.model import Prompt
from cacheproof.wire.toml import reading_toml


class Step(Struct, frozen=True, forbid_unknown_fields=True):
    """One reply. What it leaves out, the host fills in as it would without a script."""

    text: str | None = None
    calls: Sequence[ToolCall] = ()
    reasoning: str | None = None
    input_tokens: Annotated[int, Meta(ge=0)] | None = None
    """A prompt size to report in place of the true one. A large one makes an agent compact."""


class Script:
    def __init__(self, steps: Iterable[Step] = ()) -> None:
        self._steps = list(steps)
        self._used = 0
        self._seen_tools = False

    @property
    def remaining(self) -> int:
        return len(self._steps) - self._used

    def add(self, *steps: Step) -> None:
        self._steps, self._used = [*self._steps[self._used :], *steps], 0

    def next_for(self, prompt: Prompt) -> Step | None:
        """Use up and return the step that answers `prompt`; None for a side call, or at the end."""
        has_tools = bool(prompt.tools) or any(block.kind == "tool" for block in prompt.history)
        if has_tools and not self._seen_tools:
            # Only now is it clear that the earlier requests were side calls.
            self._seen_tools, self._used = True, 0
        if not self.remaining or not self._suits(self._steps[self._used], prompt, has_tools):
            return None
        self._used += 1
        return self._steps[self._used - 1]

    def _suits(self, step: Step, prompt: Prompt, has_tools: bool) -> bool:
        if has_tools:
            return not (step.calls and prompt.reply_options.forbids_tools)
        if self._seen_tools or any(later.calls for later in self._steps):
            return False
        return prompt.reply_options.schema is None or step.text is None or _is_json(step.text)


def _is_json(text: str) -> bool:
    try:
        parse(text.encode())
    except msgspec.DecodeError:
        return False
    return True


class _CallEntry(Struct, forbid_unknown_fields=True):
    name: str
    arguments: Json | str = {}
    namespace: str | None = None
    search: bool = False


class _ReplyEntry(Step, frozen=True, forbid_unknown_fields=True):
    calls: list[_CallEntry] = []  # type: ignore[assignment]


class _File(Struct, forbid_unknown_fields=True):
    reply: list[_ReplyEntry]


def load_script(path: Path) -> Script:
    with reading_toml(path) as table:
        entries = msgspec.convert(table, _File).reply
    return Script(msgspec.convert(entries, list[Step], from_attributes=True))


def step_from(entry: Json) -> Step:
    """The reply that one table of a script file would give."""
    return msgspec.convert(msgspec.convert(entry, _ReplyEntry), Step, from_attributes=True)
