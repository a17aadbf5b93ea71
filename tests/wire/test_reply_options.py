"""What a request asks of its reply."""

import json

import pytest

from cacheproof.wire.prompt.decode import Decoder
from cacheproof.wire.routes import Route

CHAT_READ = {"type": "function", "function": {"name": "read"}}
READ = {"type": "function", "name": "read"}


def options(format, **fields):
    body = json.dumps({"messages": []} | fields).encode()
    return Decoder().decode(Route(format), body).reply_options


@pytest.mark.parametrize(
    ("format", "choice", "tools"),
    [
        ("anthropic-messages", {"type": "auto"}, None),
        ("anthropic-messages", {"type": "any"}, ()),
        ("anthropic-messages", {"type": "tool", "name": "read"}, ("read",)),
        ("openai-chat", "auto", None),
        ("openai-chat", "required", ()),
        ("openai-chat", CHAT_READ, ("read",)),
        ("openai-chat", {"allowed_tools": {"mode": "required", "tools": [CHAT_READ]}}, ("read",)),
        ("openai-chat", {"allowed_tools": {"mode": "auto", "tools": [CHAT_READ]}}, None),
        ("openai-responses", READ, ("read",)),
        ("openai-responses", {"mode": "required", "tools": [READ]}, ("read",)),
        ("gemini", {"mode": "AUTO"}, None),
        ("gemini", {"mode": "ANY"}, ()),
        ("gemini", {"mode": "ANY", "allowed_function_names": ["read"]}, ("read",)),
        ("bedrock-converse", {"auto": {}}, None),
        ("bedrock-converse", {"any": {}}, ()),
        ("bedrock-converse", {"tool": {"name": "read"}}, ("read",)),
    ],
)
def test_required_tools(format, choice, tools):
    fields = {
        "gemini": {"toolConfig": {"functionCallingConfig": choice}},
        "bedrock-converse": {"toolConfig": {"toolChoice": choice}},
    }.get(format, {"tool_choice": choice})
    assert options(format, **fields).required_tools == tools


def test_converse_has_its_output_schema_in_a_string():
    config = {"textFormat": {"structure": {"jsonSchema": {"schema": '{"type": "object"}'}}}}
    assert options("bedrock-converse", outputConfig=config).schema == {"type": "object"}
