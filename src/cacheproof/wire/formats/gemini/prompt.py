"""Gemini requests, as prompts. Every field may be spelled in camelCase or in snake_case."""

import re
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from cacheproof.wire.codecs.json import Json
from cacheproof.wire.prompt import blocks
from cacheproof.wire.prompt.blocks import block, elements, expect, without
from cacheproof.wire.prompt.body import Body, Reader, Setting, field_at, settings_of, typed
from cacheproof.wire.prompt.model import Block, Kind, Located, Prompt, ReplyOptions, Role

SETTINGS: list[Setting] = [
    ("thinking", "generationConfig.thinkingConfig"),
    ("tool_choice", "toolConfig.functionCallingConfig", {"mode": "AUTO"}),
]
_KINDS: dict[str, Kind] = {
    "functionCall": "call",
    "functionResponse": "result",
    "inlineData": "media",
    "fileData": "media",
}
_USERS_OWN_KEYS = re.compile(r"args|response|parameters|\w+Schema")


def decode(body: Body) -> Prompt:
    field = _spelled(body.fields, "systemInstruction")
    instruction = body.fields.pop(field, None)
    if isinstance(instruction, str):
        system = [block(field, "text", "system", instruction)]
    else:
        system = _parts(expect(instruction or {}, dict, field), field, "system")
    tools = one_or_many(body, "tools", _tool)
    history = one_or_many(body, "contents", _content)
    fields = camel_keys(body.rest())
    config = typed(fields, "generationConfig", dict) or {}
    schema = typed(config, "responseJsonSchema", dict) or typed(config, "responseSchema", dict)
    return Prompt(
        model=(typed(fields, "model", str) or "").rpartition("/")[2],
        tools=tools,
        system=body.shared(system),
        history=history,
        settings=settings_of(fields, SETTINGS),
        inherits_head=True,
        resource=typed(fields, "cachedContent", str),
        reply_options=ReplyOptions(
            max_output=typed(config, "maxOutputTokens", int),
            schema=schema or ({} if config.get("responseMimeType") == "application/json" else None),
            forbids_tools=field_at(fields, "toolConfig.functionCallingConfig.mode") == "NONE",
            required_tools=_required_tools(field_at(fields, "toolConfig.functionCallingConfig")),
            reasoning=bool(field_at(config, "thinkingConfig.includeThoughts")),
        ),
        fields=fields,
    )


def _required_tools(config: Any) -> tuple[str, ...] | None:
    if str(field_at(config, "mode")).upper() != "ANY":
        return None
    return tuple(str(name) for name in typed(config, "allowedFunctionNames", list) or ())


def one_or_many(body: Body, field: str, read: Reader) -> list[Block]:
    """The blocks of a field that holds an array.

    Google's JSON mapping takes a lone object for an array of one.
    """
    if isinstance(body.fields.get(field), dict):
        return read(body.fields.pop(field), field)
    return body.blocks(field, read)


def camel_keys(value: Any) -> Any:
    if isinstance(value, list):
        return [camel_keys(element) for element in value]
    if not isinstance(value, dict):
        return value
    renamed = {camel(key): inner for key, inner in value.items()}
    return {k: v if _USERS_OWN_KEYS.fullmatch(k) else camel_keys(v) for k, v in renamed.items()}


@lru_cache(maxsize=1024)
def camel(key: str) -> str:
    return re.sub(r"_([a-z])", lambda found: found[1].upper(), key)


def _spelled(element: Json, field: str) -> str:
    return next((key for key in element if camel(key) == field), field)


def _listed(value: Any, path: str) -> list[tuple[Json, str]]:
    return [(value, path)] if isinstance(value, dict) else list(elements(value, path))


def _tool(tool: Any, path: str) -> list[Block]:
    field = _spelled(expect(tool, dict, path), "functionDeclarations")
    found = _listed(tool.get(field), f"{path}.{field}")
    if built_in := without(tool, field):
        found.append((built_in, path))
    return [
        block(
            at,
            "tool",
            "system",
            one,
            essence=camel_keys(one),
            name=one.get("name") or min(one, default=""),
        )
        for one, at in found
    ]


def _content(content: Any, path: str) -> list[Block]:
    from_model = expect(content, dict, path).get("role") == "model"
    return _parts(content, path, "assistant" if from_model else "user")


def _parts(content: Json, path: str, role: Role) -> list[Block]:
    parts = _listed(content.get("parts"), f"{path}.parts")
    return blocks.one_message([_part(part, at, role) for part, at in parts])


def _part(part: Json, path: str, role: Role) -> Block:
    field = _spelled(part, "thoughtSignature")
    signature, value = Located(f"{path}.{field}", part.get(field)), without(part, field)
    if part.get("thought"):
        return block(path, "reasoning", role, value, signature=signature)
    if part.get("text") is not None:
        return blocks.text_part(part, path, role, signature)
    essence = camel_keys(value)
    kind: Kind = next(
        (kind for key, kind in _KINDS.items() if essence.get(key) is not None), "other"
    )
    found = block(path, kind, role, value, signature=signature, essence=essence)
    return replace(found, has_reasoning_field=bool(signature.value))
