"""Writes a Converse request, where a breakpoint is an element of its own."""

from cacheproof.wire.codecs.json import Json
from cacheproof.wire.formats.fields import present
from cacheproof.wire.formats.messages import (
    BreakpointOptions,
    Conversation,
    MessagePart,
    Reasoning,
    ToolCall,
    ToolResult,
)


def write(conversation: Conversation) -> Json:
    tools = []
    for tool in conversation.tools:
        spec = {"name": tool.name, "description": tool.description}
        tools += [{"toolSpec": spec | {"inputSchema": {"json": tool.schema}}}, *_point(tool.marker)]
    system, effort = conversation.system, conversation.effort
    return present(
        toolConfig={"tools": tools} if tools else None,
        system=[{"text": system}, *_point(conversation.system_marker)] if system else None,
        messages=[
            {"role": each.role, "content": [*map(block, each.parts), *_point(each.marker)]}
            for each in conversation.messages
        ],
        inferenceConfig=present(maxTokens=conversation.max_output) or None,
        additionalModelRequestFields={"output_config": {"effort": effort}} if effort else None,
    )


def block(part: MessagePart) -> Json:
    match part:
        case Reasoning():
            reasoning = present(text=part.text, signature=part.signature or None)
            return {"reasoningContent": {"reasoningText": reasoning}}
        case ToolCall():
            call = {"toolUseId": part.id, "name": part.name, "input": part.arguments_object}
            return {"toolUse": call}
        case ToolResult():
            return {"toolResult": {"toolUseId": part.call_id, "content": [{"text": part.text}]}}
    return {"text": part.text}


def _point(marker: BreakpointOptions | None) -> list[Json]:
    return [{"cachePoint": present(type="default", ttl=marker.ttl)}] if marker else []
