"""Chat Completions requests, as prompts."""

from typing import Any, Literal

from msgspec.structs import replace

from cacheproof.wire.codecs.json import Json
from cacheproof.wire.errors import MalformedRequest
from cacheproof.wire.prompt import blocks
from cacheproof.wire.prompt.blocks import block, elements, expect, mark_of, without
from cacheproof.wire.prompt.body import Body, Setting, field_at, settings_of, typed
from cacheproof.wire.prompt.model import Block, Located, Prompt, ReplyOptions, Role

SHARED_SETTINGS: list[Setting] = [
    ("cache_key", "prompt_cache_key"),
    ("service_tier", "service_tier", "auto", "default"),
    ("parallel_tools", "parallel_tool_calls", True),
    ("effort", "reasoning.effort"),
    ("tool_choice", "tool_choice", "auto"),
]
"""The settings that the Responses format spells the same way."""
SETTINGS: list[Setting] = [
    *SHARED_SETTINGS,
    ("output_format", "response_format", {"type": "text"}),
    ("effort", "reasoning_effort"),
    ("verbosity", "verbosity", "medium"),
    ("thinking", "thinking.type"),
    ("thinking", "enable_thinking"),
    ("thinking", "reasoning.enabled"),
    ("effort", "chat_template_kwargs.reasoning_effort"),
    ("user", "user_id"),
    ("thinking_budget", "reasoning.max_tokens"),
]
ChatRole = Literal["system", "developer", "user", "assistant", "tool", "function"]
_ROLES: dict[ChatRole, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "user",
    "function": "user",
}
_TEXT_PARTS = ("text", "input_text", "output_text")
_SIGNED_FIELDS = ("reasoning_details", "thinking_blocks")
_REASONING_FIELDS = ("reasoning_content", "reasoning")


def decode(body: Body) -> Prompt:
    tools = body.blocks("tools", blocks.tool_definition)
    tools += body.blocks("functions", blocks.tool_definition)
    history = body.blocks("messages", _message, required=True)
    fields = body.rest()
    reply_options = ReplyOptions(
        stream=bool(fields.get("stream")),
        stream_usage=bool(field_at(fields, "stream_options.include_usage")),
        max_output=typed(fields, "max_completion_tokens", int) or typed(fields, "max_tokens", int),
        schema=schema_of(fields.get("response_format"), "json_schema.schema"),
        forbids_tools=fields.get("tool_choice") == "none",
        required_tools=required_tools(fields.get("tool_choice") or fields.get("function_call")),
        reasoning=field_at(fields, "thinking.type") == "enabled" or _asks_for_reasoning(fields),
        keeps_reasoning=_keeps_reasoning(fields),
    )
    prompt = openai_prompt(fields, SETTINGS, tools, history, reply_options)
    if fields.get("reasoning"):
        prompt.settings.setdefault("thinking", Located("reasoning", _asks_for_reasoning(fields)))
    return prompt


def _keeps_reasoning(fields: Json) -> bool | None:
    """Whether earlier reasoning is kept, by Moonshot's or Z.ai's switch. None if neither is set."""
    if field_at(fields, "thinking.keep") == "all":
        return True
    clears = typed(fields, "thinking.clear_thinking", bool)
    return None if clears is None else not clears


def _asks_for_reasoning(fields: Json) -> bool:
    """Whether OpenRouter's `reasoning` object turns reasoning on. It can also turn it off."""
    asked = typed(fields, "reasoning", dict) or {}
    return bool(asked) and asked.get("enabled") is not False and asked.get("effort") != "none"


def openai_prompt(
    fields: Json,
    settings: list[Setting],
    tools: list[Block],
    history: list[Block],
    reply_options: ReplyOptions,
) -> Prompt:
    return Prompt(
        model=typed(fields, "model", str) or "",
        tools=tools,
        history=history,
        settings=settings_of(fields, settings),
        mark=mark_of(fields, ""),
        ttl=typed(fields, "prompt_cache_options.ttl", str)
        or typed(fields, "prompt_cache_retention", str),
        explicit_only=field_at(fields, "prompt_cache_options.mode") == "explicit",
        reply_options=reply_options,
        fields=fields,
    )


def schema_of(output_format: Any, path: str) -> Json | None:
    wants_json = field_at(output_format, "type") in ("json_object", "json_schema")
    return (typed(output_format, path, dict) or {}) if wants_json else None


def required_tools(choice: Any) -> tuple[str, ...] | None:
    """Chat nests a choice's details under the name of its type, and Responses does not."""
    match choice:
        case "required":
            return ()
        case {"function": inner} | {"custom": inner} | {"allowed_tools": inner}:
            return required_tools(inner)
        case {"name": str(name)}:
            return (name,)
        case {"mode": "required", "tools": list(tools)}:
            return tuple(name for tool in tools for name in required_tools(tool) or ())
    return None


def role_of(message: Json, path: str) -> Role:
    role = message.get("role")
    if not isinstance(role, str) or role not in _ROLES:
        raise MalformedRequest(f"{path}.role: should be one of {', '.join(_ROLES)}")
    return _ROLES[role]


def content_of(message: Json, path: str, role: Role) -> list[Block]:
    content = message.get("content")
    if isinstance(content, str):
        return [block(f"{path}.content", "text", role, content)] if content else []
    return [_part(part, at, role) for part, at in elements(content, f"{path}.content")]


def _part(part: Json, path: str, role: Role) -> Block:
    if part.get("type") in _TEXT_PARTS:
        return blocks.text_part(part, path, role)
    return block(path, "media" if role == "user" else "other", role, part, mark=mark_of(part, path))


def _message(message: Any, path: str) -> list[Block]:
    role = role_of(expect(message, dict, path), path)
    if message["role"] in ("tool", "function"):
        parts, label = [_result(message, path)], None
    else:
        label = Located(f"{path}.name", message.get("name"))
        parts = _reasoning(message, path) + content_of(message, path, role) + _calls(message, path)
    if parts and (mark := mark_of(message, path)):
        parts[-1] = replace(parts[-1], mark=mark)
    return blocks.one_message(parts, label)


def _result(message: Json, path: str) -> Block:
    content = message.get("content")
    value = {"tool_call_id": message.get("tool_call_id"), "content": blocks.lone_text(content)}
    return block(path, "result", "user", value, mark=blocks.mark_within(content, f"{path}.content"))


def _reasoning(message: Json, path: str) -> list[Block]:
    found = [
        block(f"{path}.{field}", "reasoning", "assistant", message[field])
        for field in _REASONING_FIELDS
        if message.get(field)
    ]
    details = [
        one for name in _SIGNED_FIELDS for one in elements(message.get(name), f"{path}.{name}")
    ]
    for detail, at in details:
        field = "data" if "data" in detail else "signature"
        signature = Located(f"{at}.{field}", detail.get(field))
        value = without(detail, field, "id", "index")
        found.append(block(at, "reasoning", "assistant", value, signature=signature))
    return found


def _calls(message: Json, path: str) -> list[Block]:
    calls = list(elements(message.get("tool_calls"), f"{path}.tool_calls"))
    if message.get("function_call"):
        at = f"{path}.function_call"
        calls.append((expect(message["function_call"], dict, at), at))
    found = [
        block(
            at,
            "call",
            "assistant",
            without(call, "index", "type", "extra_content"),
            mark=mark_of(call, at),
            signature=Located(f"{at}.extra_content", call.get("extra_content")),
        )
        for call, at in calls
    ]
    has_field = any(message.get(name) is not None for name in _REASONING_FIELDS + _SIGNED_FIELDS)
    return [replace(call, has_reasoning_field=has_field) for call in found]
