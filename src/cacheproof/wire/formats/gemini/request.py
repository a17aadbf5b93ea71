"""Writes a `generateContent` request. The format has no breakpoint, key or retention."""

from cacheproof.wire.codecs.json import Json
from cacheproof.wire.formats.fields import present
from cacheproof.wire.formats.messages import (
    Conversation,
    MessagePart,
    Reasoning,
    ToolCall,
    ToolResult,
)

_ROLES = {"user": "user", "assistant": "model"}


def write(conversation: Conversation) -> Json:
    functions = [
        {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.schema}
        for tool in conversation.tools
    ]
    system, effort = conversation.system, conversation.effort
    generation = present(
        maxOutputTokens=conversation.max_output,
        thinkingConfig={"thinkingLevel": effort.upper()} if effort else None,
    )
    return present(
        systemInstruction={"parts": [{"text": system}]} if system else None,
        tools=[{"functionDeclarations": functions}] if functions else None,
        contents=[
            {"role": _ROLES[message.role], "parts": write_parts(message.parts)}
            for message in conversation.messages
        ],
        generationConfig=generation or None,
    )


def write_parts(parts: tuple[MessagePart, ...]) -> list[Json]:
    """A thought's signature rides on the first function call, or else on the last part."""
    written = [_part(part) for part in parts if not isinstance(part, Reasoning) or part.text]
    signatures = [part.signature for part in parts if isinstance(part, Reasoning)]
    if signature := next(filter(None, signatures), None):
        written = written or [{"text": ""}]
        carrier = next((part for part in written if "functionCall" in part), written[-1])
        carrier["thoughtSignature"] = signature
    return written


def _part(part: MessagePart) -> Json:
    match part:
        case Reasoning():
            return {"text": part.text, "thought": True}
        case ToolCall():
            call = present(id=part.id or None, name=part.name, args=part.arguments_object)
            return {"functionCall": call}
        case ToolResult():
            result = present(id=part.call_id or None, name=part.name)
            return {"functionResponse": result | {"response": {"output": part.text}}}
    return {"text": part.text}
