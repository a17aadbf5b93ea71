"""Agents that are the reference engine but for one fault each, which the judge must catch.

Each alters the request after the session layer has built it and before it is written.
"""

from collections.abc import Callable
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.conformance.reference.runner import Moment, Variant
from cacheproof.engine.session import Settings, history, prompt
from cacheproof.wire.formats.messages import (
    BreakpointOptions,
    Conversation,
    Message,
    MessagePart,
    Reply,
    Text,
    ToolCall,
    ToolResult,
)
from cacheproof.wire.usage import Usage

Sends = Callable[[Conversation, Moment], Conversation]


class BrokenAgent(Struct, frozen=True):
    about: str
    code: str
    """The finding that must catch it."""
    scenario: str
    subject: str
    """`scenario` and `subject` name a case that shows the fault."""
    variant: Variant


FAULTS: dict[str, BrokenAgent] = {}


def _fault(code: str, scenario: str, subject: str = "claude smart") -> Callable[[Sends], Sends]:
    """Register a function under its own name, with its docstring."""

    def register(sends: Sends) -> Sends:
        name, about = sends.__name__.replace("_", "-"), sends.__doc__ or ""
        FAULTS[name] = BrokenAgent(about, code, scenario, subject, Variant(sends=sends))
        return sends

    return register


def _opening_with(line: str, request: Conversation) -> Conversation:
    return replace(request, system=f"{line}\n{request.system}")


def _with_parts(
    request: Conversation, change: Callable[[int, MessagePart], MessagePart]
) -> Conversation:
    """`change` is also told how many messages follow the part's own."""
    last = len(request.messages) - 1
    messages = (
        replace(message, parts=tuple(change(last - at, part) for part in message.parts))
        for at, message in enumerate(request.messages)
    )
    return replace(request, messages=tuple(messages))


def _with_markers(request: Conversation, marker: BreakpointOptions | None) -> Conversation:
    """The request with each of its breakpoints replaced by `marker`, or removed for None."""
    return replace(
        request,
        tools=tuple(replace(tool, marker=tool.marker and marker) for tool in request.tools),
        marker=request.marker and marker,
        system_marker=request.system_marker and marker,
        messages=tuple(replace(each, marker=each.marker and marker) for each in request.messages),
    )


@_fault("system-changed", "tool-loop")
def clock_in_system(request: Conversation, moment: Moment) -> Conversation:
    """The system prompt tells the time."""
    time = datetime.fromtimestamp(moment.now, UTC)
    return _opening_with(f"Current time: {time:%Y-%m-%d %H:%M:%S}", request)


@_fault("system-changed", "new-date", "deepseek smart")
def date_in_system(request: Conversation, moment: Moment) -> Conversation:
    """The system prompt tells the date."""
    return _opening_with(f"Today is {moment.situation.date}.", request)


@_fault("system-changed", "new-file", "gemini smart")
def files_in_system(request: Conversation, moment: Moment) -> Conversation:
    """The system prompt lists the project's files."""
    return _opening_with(f"Files: {', '.join(moment.situation.files)}", request)


@_fault("system-changed", "edited-instructions", "gpt smart")
def instructions_reloaded(request: Conversation, moment: Moment) -> Conversation:
    """The instruction file is read into the system prompt at every turn."""
    return replace(request, system=prompt.system_prompt(Settings(), moment.situation, ()))


@_fault("system-changed", "prompt-focus")
def memories_by_rank(request: Conversation, moment: Moment) -> Conversation:
    """Memories stand in the order of their latest ranking."""
    situation = moment.situation
    return replace(request, system=prompt.system_prompt(Settings(), situation, situation.memories))


@_fault("tools-reordered", "resume")
def tools_unsorted(request: Conversation, moment: Moment) -> Conversation:
    """Tools come in another order after a restart."""
    order = request.tools[::-1] if moment.restarts else request.tools
    places = zip(order, request.tools, strict=True)
    return replace(request, tools=tuple(replace(new, marker=old.marker) for new, old in places))


@_fault("tools-added", "mode-switch", "gpt smart")
def plan_hides_tools(request: Conversation, moment: Moment) -> Conversation:
    """Plan mode takes the writing tool off the list."""
    shown = (tool for tool in request.tools if not (moment.planning and tool.name == "write"))
    return replace(request, tools=tuple(shown))


@_fault("tools-removed", "tool-loop", "qwen smart")
def tool_retired(request: Conversation, moment: Moment) -> Conversation:
    """A tool that has gone unused is dropped."""
    return replace(request, tools=request.tools[1:]) if moment.request > 3 else request


@_fault("tool-edited", "tool-loop", "glm smart")
def counter_in_tool(request: Conversation, moment: Moment) -> Conversation:
    """A tool's description counts the calls that are left."""
    tools = [
        replace(tool, description=f"{tool.description} {50 - moment.request} calls are left.")
        for tool in request.tools[:1]
    ]
    return replace(request, tools=(*tools, *request.tools[1:]))


@_fault("key-order-changed", "resume")
def store_sorts_keys(request: Conversation, moment: Moment) -> Conversation:
    """Stored tool arguments come back with their keys sorted."""

    def stored(_: int, part: MessagePart) -> MessagePart:
        if moment.restarts and isinstance(part, ToolCall):
            return replace(part, arguments=dict(sorted(part.arguments_object.items())))
        return part

    return _with_parts(request, stored)


@_fault("history-edited", "tool-loop", "mimo smart")
def reminder_moves(request: Conversation, moment: Moment) -> Conversation:
    """A reminder is written into the user's latest words, and out of the earlier ones."""
    latest = next(p for m in request.messages[::-1] for p in m.parts[::-1] if _is_words(m, p))
    reminded = Text(f"{history.text_in([latest])} Remember to be brief.")
    return _with_parts(request, lambda _, part: reminded if part is latest else part)


def _is_words(message: Message, part: MessagePart) -> bool:
    return message.role == "user" and isinstance(part, Text)


@_fault("history-pruned", "tool-loop")
def prune_every_step(request: Conversation, moment: Moment) -> Conversation:
    """All tool results but the newest are cleared."""

    def cleared(later: int, part: MessagePart) -> MessagePart:
        return replace(part, text="[cleared]") if later and isinstance(part, ToolResult) else part

    return _with_parts(request, cleared)


@_fault("history-windowed", "tool-loop", "kimi smart")
def sliding_window(request: Conversation, moment: Moment) -> Conversation:
    """Only the first message and the last six are sent."""
    first, *rest = request.messages
    return replace(request, messages=(first, *rest[-6:]))


@_fault("reasoning-dropped", "reasoning", "gpt smart")
def reasoning_forgotten(request: Conversation, moment: Moment) -> Conversation:
    """Only the latest reply's reasoning is sent back."""
    older = history.without_reasoning(request.messages[:-2])
    return replace(request, messages=older + request.messages[-2:])


@_fault("model-changed", "tool-loop")
def model_router(request: Conversation, moment: Moment) -> Conversation:
    """A router hands the later steps to another model."""
    return replace(request, model="claude-haiku-5-5") if moment.request > 3 else request


@_fault("effort-changed", "mode-switch", "gpt smart")
def effort_by_mode(request: Conversation, moment: Moment) -> Conversation:
    """Plan mode reasons harder than build mode."""
    return replace(request, effort="high" if moment.planning else "low")


@_fault("cache-key-changed", "resume", "gpt smart")
def key_per_process(request: Conversation, moment: Moment) -> Conversation:
    """The cache key is made up when the process starts."""
    return replace(request, cache_key=f"process-{moment.restarts}")


@_fault("affinity-changed", "tool-loop", "chatgpt smart")
def key_per_request(request: Conversation, moment: Moment) -> Conversation:
    """Every request has a session header of its own."""
    return replace(request, cache_key=f"request-{moment.request}")


@_fault("breakpoint-missing", "tool-loop")
def no_breakpoints(request: Conversation, moment: Moment) -> Conversation:
    """Nothing is marked."""
    return _with_markers(request, None)


@_fault("breakpoint-volatile", "tool-loop", "claude legacy")
def breakpoint_on_status(request: Conversation, moment: Moment) -> Conversation:
    """The breakpoint is on a status line, which the next request does not repeat."""
    *earlier, last = request.messages
    status = Text(f"Status: {moment.request} requests made.")
    return replace(request, messages=(*earlier, replace(last, parts=(*last.parts, status))))


@_fault("lookback-exceeded", "parallel-tools", "claude-vertex smart")
def one_breakpoint(request: Conversation, moment: Moment) -> Conversation:
    """Of the messages, only the last is marked."""
    unmarked = (replace(message, marker=None) for message in request.messages[:-1])
    return replace(request, messages=(*unmarked, request.messages[-1]))


@_fault("request-refused", "tool-loop")
def breakpoints_pile_up(request: Conversation, moment: Moment) -> Conversation:
    """Old breakpoints are never taken off."""
    marked = (
        replace(m, marker=BreakpointOptions()) if m.role == "user" else m for m in request.messages
    )
    return replace(request, messages=tuple(marked))


@_fault("cache-expired", "ttl-hour")
def ttl_not_sent(request: Conversation, moment: Moment) -> Conversation:
    """The one-hour setting never reaches the wire."""
    return _with_markers(request, BreakpointOptions())


@_fault("compaction-unshared", "compaction-manual")
def summary_without_tools(request: Conversation, moment: Moment) -> Conversation:
    """The call for a summary leaves the tools out."""
    return replace(request, tools=()) if moment.compacting else request


def _without_counters(reply: Reply) -> Reply:
    return replace(reply, usage=reply.usage and Usage(reply.usage.total, output=reply.usage.output))


FAULTS["counters-ignored"] = BrokenAgent(
    "The adapter does not read the cache counters of a reply.",
    "read-missing",
    "tool-loop",
    "deepseek smart",
    Variant(reads=_without_counters),
)
