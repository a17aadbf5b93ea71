"""What can happen in a scenario. In a file, `do` names the step and other keys are its fields."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Words = Annotated[str, Meta(pattern=r"\S")]


class _Step(Struct, frozen=True, forbid_unknown_fields=True, tag_field="do"):
    pass


class Say(_Step, frozen=True, tag="say"):
    """One turn: the user speaks, and the model calls a read-only tool before it answers."""

    text: Words
    tool_steps: Annotated[int, Meta(ge=0, le=100)] = 0
    """How many replies call the tool."""
    parallel: Annotated[int, Meta(ge=1, le=100)] = 1
    """How many calls each of those replies makes."""
    reasoning: bool = False
    """Every reply of the turn starts with reasoning."""
    input_tokens: Annotated[int, Meta(ge=0)] | None = None
    """The prompt size that the answer reports. A large one makes an agent compact."""


class Restart(_Step, frozen=True, tag="restart"):
    """The agent's process ends, and a new one resumes the stored session."""


class NextDay(_Step, frozen=True, tag="next-day"):
    """The agent's date changes. No time passes for the cache, as at midnight."""


class EditInstructions(_Step, frozen=True, tag="edit-instructions"):
    """A line is appended to the project's instruction file, such as AGENTS.md."""

    text: Words


class AddFile(_Step, frozen=True, tag="add-file"):
    """A file appears at the top of the project."""

    name: Annotated[str, Meta(pattern=r"^\w[\w.-]*\Z")]
    text: str = ""


class SwitchMode(_Step, frozen=True, tag="switch-mode"):
    """The turns that follow only plan, or may build again. An agent starts in `build`."""

    to: Literal["plan", "build"]


class Wait(_Step, frozen=True, tag="wait"):
    """Nothing is sent while the host's clock moves on."""

    minutes: Annotated[float, Meta(gt=0, le=525_600)]


OutsideStep = Say | Restart | NextDay | EditInstructions | AddFile | SwitchMode | Wait
"""What can be done to any agent, without reaching into it."""

Step = OutsideStep
