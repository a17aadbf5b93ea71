"""Repairs to a client's request that leave its meaning alone. They are made only when asked for.

Each function edits a parsed body in place. What it does not recognise it leaves as it is.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeGuard

import msgspec

from cacheproof.engine.lru import Recent
from cacheproof.engine.policy.context import Context
from cacheproof.engine.policy.keys import fit_key, short_hash
from cacheproof.engine.policy.reuse import MarkableParts, Reuse
from cacheproof.wire.codecs.json import Json, dumps
from cacheproof.wire.formats.fields import dig
from cacheproof.wire.formats.patch import Draft
from cacheproof.wire.routes import Format

_MARKER, _POINT = "cache_control", "cachePoint"
_MOST_BREAKPOINTS = 4
_UNMARKABLE = ("thinking", "redacted_thinking")
_SYSTEM_ROLES = ("system", "developer")


class RepairMemory:
    """What the repairs know of a client's earlier requests."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.reuse = Reuse(clock)
        self._tools: Recent[str, Json] = Recent()
        self._keys: Recent[str, str] = Recent()

    def tool(self, tool: Json) -> Json:
        """The same definition, with its keys in the order in which they first came.

        They are not sorted, because a model writes arguments in the order of the schema.
        """
        meaning = short_hash(_with_sorted_keys(tool))
        self._tools[meaning] = first = self._tools.get(meaning, tool)
        return first

    def key(self, session: str, sent: str | None) -> str:
        """The session's first key, which the client may have chosen to share with others."""
        self._keys[session] = first = self._keys.get(session) or sent or fit_key(session)
        return first


def order_tools(body: Json, memory: RepairMemory) -> bool:
    """Sort the tools by name, and keep each one's keys in one order. True if anything moved."""
    moved = False
    for tools in _tool_lists(body):
        ordered = [tool for run in _runs(tools) for tool in _ordered(run, memory)]
        if dumps(ordered) != dumps(tools):
            moved = True
        tools[:] = ordered
    return moved


def _tools_in(body: Json) -> Any:
    return body.get("tools") or dig(body, "toolConfig", "tools")


def _tool_lists(body: Json) -> Iterator[list[Json]]:
    """Gemini's inner lists come before the list that holds them."""
    if _is_objects(tools := _tools_in(body)):
        names = ("functionDeclarations", "function_declarations")
        inner = (tool.get(name) for tool in tools for name in names)
        yield from filter(_is_objects, inner)
        yield tools


def _runs(tools: list[Json]) -> Iterator[list[Json]]:
    """The list, cut after each breakpoint. A client may have put its steady tools first."""
    start = 0
    for end, tool in enumerate(tools, 1):
        if _is_marked(tool) or end == len(tools):
            yield tools[start:end]
            start = end


def _ordered(run: list[Json], memory: RepairMemory) -> list[Json]:
    """The run's tools in sorted order, with the run's breakpoint still at its end."""
    points = [tool for tool in run if _POINT in tool]
    bare = ({k: v for k, v in tool.items() if k != _MARKER} for tool in run if _POINT not in tool)
    tools = sorted(map(memory.tool, bare), key=_rank)
    if marker := run[-1].get(_MARKER):
        tools[-1] = tools[-1] | {_MARKER: marker}
    return tools + points


def _rank(tool: Json) -> tuple[bool, str, str]:
    """Deferred tools go first, since one may not carry the breakpoint."""
    names = (dig(tool, wrapper, "name") for wrapper in ("function", "custom", "toolSpec"))
    name = tool.get("name") or next(filter(None, names), "")
    return not tool.get("defer_loading"), str(name), _with_sorted_keys(tool)


def mark_request(body: Json) -> bool:
    """Give the request as a whole a breakpoint. True if it had none."""
    missing = not body.get(_MARKER)
    if missing:
        body[_MARKER] = {"type": "ephemeral"}
    return missing


def mark_blocks(body: Json, draft: Draft, context: Context, memory: RepairMemory) -> bool:
    """Add a breakpoint after each prefix that is likely to come again. True if any was added.

    Only places after the client's own last breakpoint are marked: a short lifetime may not
    precede a long one.
    """
    messages = body.get("messages")
    if body.get(_MARKER) or not _is_objects(messages):
        return False
    places = [(body, "system"), *((message, "content") for message in messages)]
    # In Chat Completions, gateways also take a breakpoint on the message itself.
    counts = [_breakpoints_in(body.get("system")), *(_breakpoints_in([m]) for m in messages)]
    own = sum(counts) + _breakpoints_in(_tools_in(body))
    first_free = max((at + 1 for at, count in enumerate(counts) if count), default=0)

    outline = _outline(body, draft.model, marked=own > 0)
    wanted = memory.reuse.worth_marking(outline, context.session, context.compaction)
    added, format = 0, draft.route.format
    for at in sorted(wanted, reverse=True):
        if at >= first_free and own + added < _MOST_BREAKPOINTS and _mark(*places[at], format):
            added += 1
    return added > 0


def _outline(body: Json, model: str, marked: bool) -> MarkableParts:
    tools, messages = _tools_in(body), body["messages"]
    roles = ["system", *(message.get("role") for message in messages)]
    history = (at for at, role in enumerate(roles) if role not in _SYSTEM_ROLES)
    return MarkableParts(
        agent=[model, tools],
        parts=[body.get("system"), *messages],
        system_end=next(history, len(roles)) - 1,
        request_ends=_request_ends(roles)[-2:] if tools or "assistant" in roles else [],
        marked=marked,
    )


def _request_ends(roles: list[Any]) -> list[int]:
    """The messages with which a request has ended: the last, and each that a reply follows."""
    following = [*roles[1:], "assistant"]
    return [
        at for at, role in enumerate(roles) if role != "assistant" and following[at] == "assistant"
    ]


def _mark(holder: Json, field: str, format: Format) -> bool:
    blocks = holder.get(field)
    if isinstance(blocks, str):
        blocks = [{"type": "text", "text": blocks}]
    if not _is_objects(blocks) or not (markable := list(filter(_takes_marker, blocks))):
        return False
    if format == "bedrock-converse":
        blocks.append({_POINT: {"type": "default"}})
    else:
        markable[-1][_MARKER] = {"type": "ephemeral"}
    holder[field] = blocks
    return True


def _takes_marker(block: Json) -> bool:
    return block.get("type") not in _UNMARKABLE and block.get("text") != ""


def _breakpoints_in(blocks: Any) -> int:
    """A tool result may hold marked blocks of its own."""
    if not _is_objects(blocks):
        return 0
    return sum(_is_marked(block) + _breakpoints_in(block.get("content")) for block in blocks)


def _is_marked(block: Json) -> bool:
    return bool(block.get(_MARKER)) or _POINT in block


def _is_objects(value: Any) -> TypeGuard[list[Json]]:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)


def _with_sorted_keys(tool: Json) -> str:
    return msgspec.json.encode(tool, order="sorted").decode()
