"""Bedrock Converse requests, as prompts."""

from typing import Any

from msgspec.structs import replace

from cacheproof.wire.codecs.json import Json, parse
from cacheproof.wire.prompt import blocks
from cacheproof.wire.prompt.blocks import block, elements, expect
from cacheproof.wire.prompt.body import Body, Setting, field_at, settings_of, typed
from cacheproof.wire.prompt.model import (
    Block,
    Breakpoint,
    Kind,
    Located,
    Prompt,
    ReplyOptions,
    Role,
)

_NATIVE = "additionalModelRequestFields"
SETTINGS: list[Setting] = [
    ("output_format", "outputConfig.textFormat"),
    ("thinking", f"{_NATIVE}.thinking.type"),
    ("thinking_budget", f"{_NATIVE}.thinking.budget_tokens"),
    ("effort", "outputConfig.effort"),
    ("effort", f"{_NATIVE}.output_config.effort"),
    ("tool_choice", "toolConfig.toolChoice", {"auto": {}}),
]
_KINDS: dict[str, Kind] = {
    "toolSpec": "tool",
    "systemTool": "tool",
    "toolUse": "call",
    "image": "media",
    "document": "media",
    "video": "media",
}


def decode(body: Body) -> Prompt:
    tools = _with_cache_points(body.blocks(body.lift("toolConfig", "tools"), _system))
    system = _with_cache_points(body.blocks("system", _system))
    history = body.blocks("messages", _message, required=True)
    fields = body.rest()
    return Prompt(
        model="",
        tools=tools,
        system=system,
        history=history,
        settings=settings_of(fields, SETTINGS),
        mark=blocks.mark_of(typed(fields, _NATIVE, dict) or {}, _NATIVE),
        reply_options=ReplyOptions(
            max_output=typed(fields, "inferenceConfig.maxTokens", int),
            schema=_schema(fields),
            required_tools=_required_tools(field_at(fields, "toolConfig.toolChoice")),
            reasoning=field_at(fields, f"{_NATIVE}.thinking.type") in ("enabled", "adaptive"),
        ),
        fields=fields,
    )


def _schema(fields: Json) -> Json | None:
    """The parsed schema of the output, if any.

    Converse takes the schema of the output as JSON inside a string.
    """
    text = typed(fields, "outputConfig.textFormat.structure.jsonSchema.schema", str)
    return expect(parse(text.encode()), dict, "outputConfig.textFormat") if text else None


def _required_tools(choice: Any) -> tuple[str, ...] | None:
    match choice:
        case {"tool": {"name": str(name)}}:
            return (name,)
        case {"any": dict()}:
            return ()
    return None


def _with_cache_points(sent: list[Block]) -> list[Block]:
    """The blocks, with each cache point as a breakpoint.

    A cache point is an element of its own, which marks the one before it in the same list.
    """
    found: list[Block] = []
    for element in sent:
        point = element.mark if element.value is None else None
        if point is None:
            found.append(element)
        elif not found:
            found.append(_refused(element, point, "There is nothing available to cache."))
        elif found[-1].kind == "reasoning":
            flaw = "Cache point cannot be inserted after reasoning block."
            found[-1] = _refused(found[-1], point, flaw)
        elif _is_text_document(found[-1]):
            flaw = "A cache point cannot follow a document that is no PDF. Put text between them."
            found[-1] = _refused(found[-1], point, flaw)
        else:
            found[-1] = replace(found[-1], mark=point)
    return found


def _is_text_document(element: Block) -> bool:
    """Whether the block is a document other than a PDF, which takes no cache point.

    AWS does not document this. Users report the 400, as in
    github.com/aws/aws-sdk-java-v2/issues/6277.
    """
    is_media = element.kind == "media"
    return is_media and field_at(element.value, "document.format") not in (None, "pdf")


def _refused(marked: Block, point: Breakpoint, flaw: str) -> Block:
    return replace(marked, mark=replace(point, flaw=f"{point.path}: {flaw}"))


def _system(part: Any, path: str) -> list[Block]:
    return [_part(expect(part, dict, path), path, "system")]


def _message(message: Any, path: str) -> list[Block]:
    role: Role = "assistant" if expect(message, dict, path).get("role") == "assistant" else "user"
    parts = elements(message.get("content"), f"{path}.content")
    return _with_cache_points([_part(part, at, role) for part, at in parts])


def _part(part: Json, path: str, role: Role) -> Block:
    if "cachePoint" in part:
        return block(path, "other", role, None, mark=_cache_point(part, path))
    if "toolResult" in part:
        return _result(expect(part["toolResult"], dict, path), path, role)
    if "text" in part:
        return blocks.text_part(part, path, role)
    if "reasoningContent" in part:
        text = "reasoningContent.reasoningText"
        signed = f"{text}.signature" if field_at(part, text) else "reasoningContent.redactedContent"
        signature = Located(f"{path}.{signed}", field_at(part, signed))
        value = field_at(part, f"{text}.text") or ""
        return block(path, "reasoning", role, value, inner=f".{text}.text", signature=signature)
    kind: Kind = next((kind for key, kind in _KINDS.items() if key in part), "other")
    name = field_at(part, "toolSpec.name") or field_at(part, "systemTool.name")
    return block(path, kind, role, part, name=name)


def _cache_point(part: Json, path: str) -> Breakpoint:
    return Breakpoint(f"{path}.cachePoint", "cachePoint", typed(part, "cachePoint.ttl", str))


def _result(result: Json, path: str, role: Role) -> Block:
    parts = list(elements(result.get("content"), f"{path}.toolResult.content"))
    content = [part for part, _ in parts if "cachePoint" not in part]
    found = block(path, "result", role, {"toolResult": result | {"content": content}})
    for part, at in parts:
        if "cachePoint" in part:
            flaw = "A toolResult's content takes no cache point. Put it after the toolResult."
            return _refused(found, _cache_point(part, at), flaw)
    return found
