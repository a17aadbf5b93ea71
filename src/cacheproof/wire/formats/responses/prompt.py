"""OpenAI Responses requests, as prompts."""

from typing import Any

from msgspec.structs import replace

from cacheproof.wire.codecs.json import Json
from cacheproof.wire.formats.chat import prompt as chat
from cacheproof.wire.prompt import blocks
from cacheproof.wire.prompt.blocks import block, elements, expect, without
from cacheproof.wire.prompt.body import Body, Setting, field_at, typed
from cacheproof.wire.prompt.model import Block, Located, Prompt, ReplyOptions

SETTINGS: list[Setting] = [
    *chat.SHARED_SETTINGS,
    ("output_format", "text.format", {"type": "text"}),
    ("verbosity", "text.verbosity", "medium"),
]
_NOT_RENDERED = ("id", "status", "internal_chat_message_metadata_passthrough", "created_by")
_KEEPS_REASONING = {"all_turns": True, "current_turn": False}


def decode(body: Body) -> Prompt:
    instructions, text = body.take_text("instructions"), body.take_text("input")
    tools = body.blocks("tools", blocks.tool_definition)
    history = [block("input", "text", "user", text)] if text else body.blocks("input", _item)
    fields = body.rest()
    prompt = chat.openai_prompt(fields, SETTINGS, tools, history, _reply_options(fields, history))
    system = [block("instructions", "text", "system", instructions)] if instructions else []
    return replace(
        prompt,
        system=body.shared(system),
        continues=typed(fields, "previous_response_id", str),
        conversation=typed(fields, "conversation", str) or typed(fields, "conversation.id", str),
    )


def _reply_options(fields: Json, history: list[Block]) -> ReplyOptions:
    compare_to = typed(fields, "prompt_cache_options.comparison_response_id", str)
    reasoning = typed(fields, "reasoning", dict) or {}
    encrypted = "reasoning.encrypted_content" in (typed(fields, "include", list) or [])
    return ReplyOptions(
        stream=bool(fields.get("stream")),
        max_output=typed(fields, "max_output_tokens", int),
        schema=chat.schema_of(field_at(fields, "text.format"), "schema"),
        diagnostics=compare_to is not None,
        compare_to=compare_to,
        prewarm=fields.get("generate") is False
        or bool(field_at(fields, "prompt_cache_options.prewarm")),
        compaction=bool(history) and field_at(history[-1].value, "type") == "compaction_trigger",
        forbids_tools=fields.get("tool_choice") == "none",
        required_tools=chat.required_tools(fields.get("tool_choice")),
        reasoning=(encrypted or bool(reasoning)) and reasoning.get("effort") != "none",
        keeps_reasoning=_KEEPS_REASONING.get(str(reasoning.get("context"))),
    )


def _item(item: Any, path: str) -> list[Block]:
    kind = expect(item, dict, path).get("type") or ("message" if "role" in item else "reference")
    value = without(item, *_NOT_RENDERED)
    match expect(kind, str, f"{path}.type"):
        case "message":
            parts = chat.content_of(item, path, chat.role_of(item, path))
            return blocks.one_message(parts, Located(f"{path}.phase", item.get("phase")))
        case "additional_tools":
            tools = elements(item.get("tools"), f"{path}.tools")
            return [found for tool, at in tools for found in blocks.tool_definition(tool, at)]
        case "reasoning":
            signature = Located(f"{path}.encrypted_content", value.pop("encrypted_content", None))
            value["content"] = value.get("content") or None
            return [block(path, "reasoning", "assistant", value, signature=signature)]
        case "item_reference" | "reference":
            return [block(path, "other", "assistant", {"id": item.get("id")})]
    if kind.endswith("_call"):
        return [block(path, "call", "assistant", value)]
    if kind.endswith("_output"):
        mark = blocks.mark_within(item.get("output"), f"{path}.output")
        value["output"] = blocks.lone_text(item.get("output"))
        return [block(path, "result", "user", value, mark=mark)]
    return [block(path, "other", "user", value)]
