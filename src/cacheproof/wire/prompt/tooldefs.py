"""Tool definitions of any format, reduced to what the model sees of them."""

from typing import Any

from cacheproof.wire.codecs.json import Json, parse
from cacheproof.wire.formats.messages import Tool

_TOOL_WRAPPERS = (
    *("function", "custom", "toolSpec", "tools"),
    *("functionDeclarations", "function_declarations"),
)
_SCHEMAS = (
    *("parameters", "input_schema", "inputSchema", "format"),
    *("parametersJsonSchema", "parameters_json_schema"),
)


def tools_in(lists: tuple[bytes, ...]) -> list[Tool]:
    """The tools in these JSON texts, without breakpoints or a runtime's own fields."""
    return _tools([parse(text) for text in lists])


def _tools(value: Any) -> list[Tool]:
    if isinstance(value, list):
        return [tool for entry in value for tool in _tools(entry)]
    if not isinstance(value, dict) or "cachePoint" in value:
        return []
    if wrapped := [value[name] for name in _TOOL_WRAPPERS if name in value]:
        return _tools(wrapped)
    # A provider's built-in tool has no schema, and its settings are all that defines it.
    settings: Json = {name: value[name] for name in value if name != "cache_control"}
    built_in = {} if "description" in value else settings
    schema = next((value[name] for name in _SCHEMAS if name in value), built_in)
    return [Tool(str(value.get("name", "")), str(value.get("description", "")), schema)]
