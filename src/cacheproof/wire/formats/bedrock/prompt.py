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
    ("thinking", f"{_NATIVE}.thinking.type", "disabled"),
    ("thinking_budget", f"{_NATIVE}.thinking.budget_tokens"),
    ("effort", f"{_NATIVE}.output_config.effort", "high"),
    ("tool_choice", "toolConfig.toolChoice", {"auto": {}}),
]
_KINDS: dict[str, Kind] = {
    "toolSpec": "tool",
    "systemTool": "tool",
    "toolUse": "call",
    "toolResult": "result",
    "image": "media",
    "document": "media",
    "video": "media",
}


def decode(body: Body) -> Prompt:
    listed = elements(field_at(body.fields, "toolConfig.tools"), "toolConfig.tools")
    tools = [_part(tool, at, "system") for tool, at in listed]
    system = body.blocks("system", _system)
    history = body.blocks("messages", _message, required=True)
    _attach_cache_points(tools, system, history)
    fields = body.rest()
    return Prompt(
        model="",
        tools=body.shared(tools),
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
    """Converse takes the schema of the output as JSON inside a string."""
    text = typed(fields, "outputConfig.textFormat.structure.jsonSchema.schema", str)
    return expect(parse(text.encode()), dict, "outputConfig.textFormat") if text else None


def _required_tools(choice: Any) -> tuple[str, ...] | None:
    match choice:
        case {"tool": {"name": str(name)}}:
            return (name,)
        case {"any": dict()}:
            return ()
    return None


def _attach_cache_points(*sections: list[Block]) -> None:
    """A cache point is an element of its own. It marks the block before it, wherever that is."""
    previous: list[Block] = []
    for section in sections:
        sent, section[:] = section[:], []
        for element in sent:
            if not element.mark:
                section.append(element)
                previous = section
            elif previous:
                previous[-1] = replace(previous[-1], mark=element.mark)


def _system(part: Any, path: str) -> list[Block]:
    return [_part(expect(part, dict, path), path, "system")]


def _message(message: Any, path: str) -> list[Block]:
    role: Role = "assistant" if expect(message, dict, path).get("role") == "assistant" else "user"
    return [
        _part(part, at, role) for part, at in elements(message.get("content"), f"{path}.content")
    ]


def _part(part: Json, path: str, role: Role) -> Block:
    if "cachePoint" in part:
        mark = Breakpoint(f"{path}.cachePoint", "cachePoint", typed(part, "cachePoint.ttl", str))
        return block(path, "other", role, None, mark=mark)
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
