"""Messages and tools in the form of OpenTelemetry's GenAI conventions, as Chat Completions."""

from cacheproof.conformance.traces.importers.values import first, mappings
from cacheproof.wire.codecs.json import Json, text_of
from cacheproof.wire.formats.fields import present

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant"}


def chat_messages(messages: list[Json]) -> list[Json]:
    """Logged messages in Chat's form. Any that are in a provider's form stay so."""
    converted = []
    for message in messages:
        role = str(message.get("role"))
        role = _ROLES.get(role, role)
        if "parts" in message:
            converted += _from_parts(role, mappings(message["parts"]))
        else:
            converted.append(message | {"role": role})
    return converted


def _from_parts(role: str, parts: list[Json]) -> list[Json]:
    results, content, calls = [], [], []
    for part in parts:
        match part.get("type"):
            case "text":
                content.append({"type": "text", "text": text_of(part.get("content") or "")})
            case "tool_call":
                calls.append(tool_call(part.get("id"), part.get("name"), part.get("arguments")))
            case "tool_call_response":
                result = text_of(first(part, "response", "result"))
                results.append({"role": "tool", "tool_call_id": part.get("id"), "content": result})
            case "reasoning" | "thinking":
                pass  # The log has no signature, so the client would seem to have dropped it.
            case _:
                content.append({"type": "other"} | part)
    if not content and not calls:
        return results
    role = "user" if role == "tool" else role
    return [*results, present(role=role, content=content, tool_calls=calls or None)]


def tool_call(id: object, name: object, arguments: object) -> Json:
    return {
        "id": id,
        "type": "function",
        "function": {"name": name, "arguments": text_of(arguments)},
    }


def chat_tools(tools: list[Json]) -> list[Json]:
    return [tool if "function" in tool else _function(tool) for tool in tools]


def _function(tool: Json) -> Json:
    fields = {
        "parameters" if name in ("input_schema", "inputSchema") else name: value
        for name, value in tool.items()
        if name != "type"
    }
    return {"type": "function", "function": fields}
