"""Writes a Messages request."""

from cacheproof.wire.codecs.json import Json
from cacheproof.wire.formats.fields import present
from cacheproof.wire.formats.messages import (
    BreakpointOptions,
    Conversation,
    Message,
    MessagePart,
    Reasoning,
    ToolCall,
    ToolResult,
)

VERSION = "2023-06-01"
_DEFAULT_MAX_TOKENS = 4096  # The field is mandatory.


def write(conversation: Conversation) -> Json:
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
        | cache_control(tool.marker)
        for tool in conversation.tools
    ]
    system = {"type": "text", "text": conversation.system}
    limit = conversation.max_output
    return present(
        model=conversation.model,
        max_tokens=_DEFAULT_MAX_TOKENS if limit is None else limit,
        tools=tools or None,
        system=[system | cache_control(conversation.system_marker)] if system["text"] else None,
        messages=[_message(message) for message in conversation.messages],
        output_config=present(effort=conversation.effort) or None,
        stream=conversation.stream or None,
    ) | cache_control(conversation.marker)


def cache_control(marker: BreakpointOptions | None) -> Json:
    return {"cache_control": present(type="ephemeral", ttl=marker.ttl)} if marker else {}


def block(part: MessagePart) -> Json:
    match part:
        case Reasoning():
            return {"type": "thinking", "thinking": part.text, "signature": part.signature}
        case ToolCall():
            arguments = part.arguments_object
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments}
        case ToolResult():
            return {"type": "tool_result", "tool_use_id": part.call_id, "content": part.text}
    return {"type": "text", "text": part.text}


def _message(message: Message) -> Json:
    content = [block(part) for part in message.parts]
    if markable := [each for each in content if each["type"] != "thinking"]:
        markable[-1] |= cache_control(message.marker)
    return {"role": message.role, "content": content}
