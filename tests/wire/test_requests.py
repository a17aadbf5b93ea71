"""Requests are held to the official SDKs' parameter types."""

from collections.abc import Iterator

import botocore.session
import pytest
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from botocore.validate import validate_parameters
from google.genai import types as genai
from msgspec.structs import replace
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses import FunctionTool, ResponseInputItem, ToolSearchTool
from pydantic import TypeAdapter

from cacheproof.wire.formats.messages import (
    BreakpointOptions,
    Conversation,
    Message,
    Reasoning,
    Text,
    Tool,
    ToolCall,
    ToolResult,
)
from cacheproof.wire.formats.requests import auth_headers, request_path, write_request
from cacheproof.wire.routes import route_of

READ = Tool("read", "Read a file.", {"type": "object", "properties": {}}, BreakpointOptions("1h"))
TALK = Conversation(
    model="gpt-5.6",
    system="Be brief.",
    system_marker=BreakpointOptions(),
    tools=(READ,),
    messages=(
        Message("user", (Text("What is in a?"),)),
        Message("assistant", (Text("Looking."), ToolCall("read", {"z": 1, "a": 2}, "call_1"))),
        Message("user", (ToolResult("call_1", "read", "alpha"),), BreakpointOptions()),
    ),
    cache_key="session-1",
    cache_ttl="30m",
    effort="low",
    max_output=64,
)


def settled(value):
    """Pydantic validates an `Iterable` only as it is consumed, and drops unknown keys."""
    if isinstance(value, dict):
        return {name: settled(inner) for name, inner in value.items()}
    return [settled(each) for each in value] if isinstance(value, list | Iterator) else value


@pytest.mark.parametrize(
    ("format", "sdk_type"),
    [
        ("anthropic-messages", MessageCreateParamsNonStreaming),
        ("openai-chat", CompletionCreateParamsNonStreaming),
    ],
)
def test_a_request_fits_the_sdks_parameters(format, sdk_type):
    body, adapter = write_request(format, TALK), TypeAdapter(sdk_type)
    assert settled(adapter.validate_python(body)) == body


def test_responses_marks_the_system_text_and_a_tool_result():
    body = write_request("openai-responses", TALK)
    system, _, _, call, result = body["input"]
    mark = {"prompt_cache_breakpoint": {"mode": "explicit"}}
    assert system["content"] == [{"type": "input_text", "text": "Be brief."} | mark]
    assert result["output"] == [{"type": "input_text", "text": "alpha"} | mark]
    assert call["arguments"] == '{"z":1,"a":2}'
    assert (body["prompt_cache_key"], body["prompt_cache_options"]) == ("session-1", {"ttl": "30m"})
    assert len(TypeAdapter(list[ResponseInputItem]).validate_python([system, call, result])) == 3
    assert not FunctionTool.model_validate(body["tools"][0]).model_extra


def test_responses_before_markers():
    body = write_request("openai-responses", replace(TALK, system_marker=None, cache_ttl="24h"))
    assert (body["instructions"], body["prompt_cache_retention"]) == ("Be brief.", "24h")


def test_tool_search_in_both_shapes():
    search = Tool("tool_search", "Find tools.", {"type": "object"}, search=True)
    messages = (
        Message("assistant", (ToolCall("tool_search", {"query": "files"}, "call_1"),)),
        Message("user", (ToolResult("call_1", "tool_search", "Found read.", (READ,)),)),
    )
    talk = Conversation(model="gpt-5.6", tools=(search,), messages=messages)
    body = write_request("openai-responses", talk)
    call, found = TypeAdapter(list[ResponseInputItem]).validate_python(body["input"])
    assert ToolSearchTool.model_validate(body["tools"][0]).execution == "client"
    assert (call.type, call.arguments) == ("tool_search_call", {"query": "files"})
    assert (found.type, found.tools[0].name) == ("tool_search_output", "read")

    plain = write_request("openai-responses", replace(talk, tools=(replace(search, search=False),)))
    assert [item["type"] for item in plain["input"]] == ["function_call", "function_call_output"]


def test_a_custom_tools_result_has_a_type_of_its_own():
    messages = (
        Message("assistant", (ToolCall("exec", "text(1)", "call_1", "functions"),)),
        Message("user", (ToolResult("call_1", "exec", "1"),)),
    )
    items = write_request("openai-responses", Conversation(model="m", messages=messages))["input"]
    assert [item["type"] for item in items] == ["custom_tool_call", "custom_tool_call_output"]


def test_chat_speaks_to_other_hosts_in_their_dialect():
    body = write_request("openai-chat", replace(TALK, model="anthropic/claude-sonnet-4.6"))
    assert body["max_tokens"] == 64
    assert body["tools"][0]["cache_control"] == {"type": "ephemeral", "ttl": "1h"}
    assert body["messages"][-1]["content"][0]["cache_control"] == {"type": "ephemeral"}


def test_anthropic_never_marks_thinking():
    message = Message("assistant", (Text("a"), Reasoning("b", "c")), BreakpointOptions())
    body = write_request("anthropic-messages", replace(TALK, messages=(message,)))
    assert ["cache_control" in each for each in body["messages"][0]["content"]] == [True, False]


def test_gemini_fits_the_sdks_types():
    body = write_request("gemini", TALK)
    contents = [genai.Content.model_validate(each) for each in body.pop("contents")]
    config = genai.GenerateContentConfig.model_validate(body.pop("generationConfig") | body)
    assert contents[2].parts[0].function_response.response == {"output": "alpha"}
    assert config.tools[0].function_declarations[0].parameters_json_schema == READ.schema
    assert config.thinking_config.thinking_level == genai.ThinkingLevel.LOW


def test_converse_fits_botocores_model():
    service = botocore.session.get_session().get_service_model("bedrock-runtime")
    body = write_request("bedrock-converse", TALK)
    validate_parameters(body | {"modelId": "m"}, service.operation_model("Converse").input_shape)
    assert body["toolConfig"]["tools"][-1] == {"cachePoint": {"type": "default", "ttl": "1h"}}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("format", "cloud", "model"),
    [
        ("anthropic-messages", None, "claude-sonnet-4-6"),
        ("anthropic-messages", "bedrock", "us.anthropic.claude-sonnet-4-5-v1:0"),
        ("anthropic-messages", "vertex", "claude-sonnet-4-5@20250929"),
        ("openai-responses", None, "gpt-5.6"),
        ("openai-chat", None, "glm-5"),
        ("gemini", None, "gemini-2.5-flash"),
        ("bedrock-converse", None, "arn:aws:bedrock:us-east-1:1:inference-profile/x"),
    ],
)
def test_model_and_stream_stand_once_in_the_path_or_the_body(format, cloud, model, stream):
    talk = replace(TALK, model=model, stream=stream)
    route = route_of("POST", "https://host" + request_path(format, talk, cloud))
    body = write_request(format, talk, cloud)
    assert (route.format, {route.model, body.get("model")}) == (format, {model, None})
    assert (route.stream or body.get("stream", False)) == stream
    assert ("anthropic_version" in body) == bool(cloud)


def test_each_format_has_its_header_for_the_key():
    assert auth_headers("anthropic-messages", "k")["x-api-key"] == "k"
    assert auth_headers("gemini", "k") == {"x-goog-api-key": "k"}
    assert auth_headers("openai-chat", "k") == {"authorization": "Bearer k"}
