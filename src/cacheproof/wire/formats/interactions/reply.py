"""Writes and reads Interactions replies."""

from collections.abc import Iterator

from cacheproof.wire.codecs.json import Json, dumps
from cacheproof.wire.formats.fields import deltas, dig, present, read_arguments, tokens
from cacheproof.wire.formats.gemini import reply as gemini
from cacheproof.wire.formats.messages import MessagePart, Reasoning, Reply, Text, ToolCall
from cacheproof.wire.usage import Usage, UsageStyle

write_error = gemini.write_error


def write(reply: Reply, style: UsageStyle) -> Json:
    usage = reply.usage or Usage(0)
    status = "requires_action" if reply.calls else "completed"
    return {
        "id": reply.id,
        "object": "interaction",
        "model": reply.model,
        "status": "incomplete" if reply.cut_short else status,
        "steps": [_step(part) for part in reply.parts],
        "usage": {
            "total_input_tokens": usage.total,
            "total_cached_tokens": usage.read,
            "total_output_tokens": usage.output,
            "total_tokens": usage.total + usage.output,
        },
    }


def _step(part: MessagePart) -> Json:
    if isinstance(part, ToolCall):
        call = {"id": part.id, "name": part.name, "arguments": part.arguments_object}
        return {"type": "function_call"} | call
    content = [{"type": "text", "text": part.text}]
    if isinstance(part, Reasoning):
        summary = content if part.text else None
        return present(type="thought", summary=summary, signature=part.signature or None)
    return {"type": "model_output", "content": content}


def split(interaction: Json) -> Iterator[Json]:
    names = {name: interaction[name] for name in ("id", "object", "model")}
    yield {"event_type": "interaction.created", "interaction": names | {"status": "in_progress"}}
    for index, step in enumerate(interaction["steps"]):
        is_call = step["type"] == "function_call"
        empty = step | {"arguments": {}} if is_call else {"type": step["type"]}
        yield {"event_type": "step.start", "index": index, "step": empty}
        for delta in _deltas(step):
            yield {"event_type": "step.delta", "index": index, "delta": delta}
        yield {"event_type": "step.stop", "index": index}
    outcome = {name: interaction[name] for name in ("status", "usage")}
    yield {"event_type": "interaction.completed", "interaction": names | outcome}


def _deltas(step: Json) -> Iterator[Json]:
    for part in step.get("content", []):
        yield from ({"type": "text", "text": piece} for piece in deltas(part["text"]))
    for part in step.get("summary", []):
        yield {"type": "thought_summary", "content": part}
    if "signature" in step:
        yield {"type": "thought_signature", "signature": step["signature"]}
    if "arguments" in step:
        for piece in deltas(dumps(step["arguments"])):
            yield {"type": "arguments_delta", "arguments": piece}


def read_usage(usage: Json) -> Usage:
    return Usage(
        total=tokens(usage, "total_input_tokens"),
        read=tokens(usage, "total_cached_tokens"),
        output=tokens(usage, "total_output_tokens") + tokens(usage, "total_thought_tokens"),
    )


def facts(event: Json) -> Json:
    whole = event["interaction"] if isinstance(event.get("interaction"), dict) else event
    return {name: whole.get(name) for name in ("id", "model", "usage", "error")}


def join(events: list[Json]) -> Json | None:
    steps: dict[int, Json] = {}
    for event in events:
        match event["event_type"]:
            case "step.start":
                steps[event["index"]] = dict(event["step"])
            case "step.delta":
                _add(steps[event["index"]], event["delta"])
            case "interaction.completed":
                return {"status": event["interaction"]["status"], "steps": list(steps.values())}
    return None


def _add(step: Json, delta: Json) -> None:
    match delta["type"]:
        case "text":
            step["content"] = [*step.get("content", []), delta]
        case "thought_summary":
            step["summary"] = [*step.get("summary", []), delta["content"]]
        case "thought_signature":
            step["signature"] = delta["signature"]
        case "arguments_delta":
            step["streamed"] = step.get("streamed", "") + delta["arguments"]


def read_parts(interaction: Json) -> Iterator[MessagePart]:
    for step in interaction["steps"]:
        match step["type"]:
            case "model_output":
                yield Text(_text(step.get("content")))
            case "thought":
                yield Reasoning(_text(step.get("summary")), step.get("signature", ""))
            case "function_call":
                streamed = step.get("streamed")
                arguments = read_arguments(streamed) if streamed else step["arguments"]
                yield ToolCall(step["name"], arguments, step["id"])


def _text(parts: list[Json] | None) -> str:
    return "".join(part.get("text", "") for part in parts or [])


def is_cut_short(interaction: Json) -> bool:
    return bool(dig(interaction, "status") == "incomplete")
