"""Interactions requests, as prompts. `input` is a text, one user's parts, or a list of steps."""

from typing import Any

from cacheproof.wire.codecs.json import Json
from cacheproof.wire.formats.gemini.prompt import one_or_many
from cacheproof.wire.prompt import blocks
from cacheproof.wire.prompt.blocks import block, elements, expect, without
from cacheproof.wire.prompt.body import Body, Setting, field_at, settings_of, typed
from cacheproof.wire.prompt.model import Block, Located, Prompt, ReplyOptions, Role

SETTINGS: list[Setting] = [
    ("effort", "generation_config.thinking_level"),
    ("tool_choice", "generation_config.tool_choice", "auto"),
]
_ROLES: dict[str, Role] = {
    "user_input": "user",
    "model_output": "assistant",
    "system_input": "system",
}
_MEDIA = ("image", "audio", "video", "document")


def decode(body: Body) -> Prompt:
    instruction, text = body.take_text("system_instruction"), body.take_text("input")
    system = [block("system_instruction", "text", "system", instruction)] if instruction else []
    tools = body.blocks("tools", blocks.tool_definition)
    history = [block("input", "text", "user", text)] if text else one_or_many(body, "input", _step)
    fields = body.rest()
    return Prompt(
        model=(typed(fields, "model", str) or "").rpartition("/")[2],
        tools=tools,
        system=body.shared(system),
        history=history,
        settings=settings_of(fields, SETTINGS),
        continues=typed(fields, "previous_interaction_id", str),
        reply_options=_reply_options(fields),
        fields=fields,
    )


def _reply_options(fields: Json) -> ReplyOptions:
    choice = field_at(fields, "generation_config.tool_choice")
    mode = field_at(choice, "allowed_tools.mode") or choice
    allowed = tuple(str(name) for name in typed(choice, "allowed_tools.tools", list) or ())
    wants_json = field_at(fields, "response_format.mime_type") == "application/json"
    return ReplyOptions(
        stream=bool(fields.get("stream")),
        max_output=typed(fields, "generation_config.max_output_tokens", int),
        schema=(typed(fields, "response_format.schema", dict) or {}) if wants_json else None,
        forbids_tools=mode == "none",
        required_tools=allowed if mode == "any" else None,
        reasoning=field_at(fields, "generation_config.thinking_summaries") == "auto",
    )


def _step(step: Any, path: str) -> list[Block]:
    kind = expect(expect(step, dict, path).get("type"), str, f"{path}.type")
    if kind in _ROLES:
        parts = elements(step.get("content"), f"{path}.content")
        found = [_part(part, at, _ROLES[kind]) for part, at in parts]
        # A step's other fields, such as the tools that it adds, form one more block.
        if changes := without(step, "type", "content"):
            found.append(block(path, "other", _ROLES[kind], changes))
        return found
    signature = Located(f"{path}.signature", step.get("signature"))
    value = without(step, "signature")
    if kind == "thought":
        return [block(path, "reasoning", "assistant", value, signature=signature)]
    if kind.endswith("_call"):
        return [block(path, "call", "assistant", value, signature=signature)]
    if kind.endswith("_result"):
        return [block(path, "result", "user", value, signature=signature)]
    return [_part(step, path, "user")]


def _part(part: Json, path: str, role: Role) -> Block:
    if part.get("type") == "text":
        return blocks.text_part(part, path, role)
    return block(path, "media" if part.get("type") in _MEDIA else "other", role, part)
