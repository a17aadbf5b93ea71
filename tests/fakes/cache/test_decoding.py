"""What counts as the same prompt, and that no body crashes a decoder."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cacheproof.wire.errors import InputError, MalformedRequest
from cacheproof.wire.prompt.decode import Decoder
from cacheproof.wire.prompt.diff import first_difference
from cacheproof.wire.routes import route_of
from cacheproof.wire.sequences import shared_length
from tests.traffic import (
    ANTHROPIC,
    CHAT,
    CONVERSE,
    GEMINI,
    MARK,
    RESPONSES,
    TOOLS,
    assistant,
    call,
    chat,
    judged,
    messages,
    responses,
    text,
    tool_loop,
    user,
)

DEFERRED = TOOLS[1] | {"defer_loading": True}


def decoded(url, body):
    raw = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Decoder().decode(route_of("POST", url), raw)


def with_tools(*tools):
    return messages([user("a")], tools=tools)


def result(content, **more):
    return messages([user({"type": "tool_result", "content": content, **more})], marked=False)


@pytest.mark.parametrize(
    ("url", "one", "other"),
    [
        (
            ANTHROPIC,
            {"messages": [user("é")]},
            '{"messages":[{"content":"é","role":"user"}]}'.encode(),
        ),
        (ANTHROPIC, {"messages": [user("a", "b")]}, {"messages": [user("a"), user("b")]}),
        (ANTHROPIC, {"messages": [user("\ufffd")]}, {"messages": [user("\ud83d")]}),
        (ANTHROPIC, result("ok"), result([text("ok", **MARK)], is_error=False)),
        (ANTHROPIC, with_tools(TOOLS[0]), with_tools(TOOLS[0] | {"type": "custom"})),
        (
            RESPONSES,
            responses("a", tools=[{"type": "namespace", "tools": TOOLS[:1]}]),
            responses("a", tools=[{"type": "namespace", "tools": [TOOLS[0], DEFERRED]}]),
        ),
        (CHAT, chat([{"role": "user", "content": "a"}]), chat([user(text("a", **MARK))])),
        (RESPONSES, responses("a"), responses([user("a") | {"id": "m", "type": "message"}])),
        (
            RESPONSES,
            responses([{"type": "function_call", "call_id": "c", "id": "one"}]),
            responses([{"call_id": "c", "type": "function_call", "status": "completed"}]),
        ),
        (
            GEMINI,
            {
                "systemInstruction": {"parts": [{"text": "s"}]},
                "contents": [{"parts": [{"functionCall": {"args": {"a_b": 1}}}]}],
            },
            {
                "system_instruction": {"parts": {"text": "s"}},
                "contents": {"parts": [{"function_call": {"args": {"a_b": 1}}}]},
            },
        ),
    ],
)
def test_two_spellings_of_one_prompt(url, one, other):
    ones, others = (
        [block.cache_hash for block in decoded(url, body).blocks] for body in (one, other)
    )
    assert ones == others != []


@pytest.mark.parametrize(
    ("url", "field", "key"),
    [(RESPONSES, "tools", "authorization"), (ANTHROPIC, "mcp_servers", "authorization_token")],
)
def test_an_mcp_servers_token_is_no_part_of_the_prompt(url, field, key):
    def tools(token):
        return decoded(url, {"messages": [], field: [{"type": "mcp", key: token}]}).tools

    assert tools("old-secret") == tools("new-secret") != []
    assert "secret" not in repr(tools("old-secret"))


def test_too_many_messages_are_refused():
    with pytest.raises(MalformedRequest, match="more than 100,000"):
        decoded(ANTHROPIC, {"messages": [{}] * 100_001})


def test_a_schema_property_named_like_a_marker_is_content():
    def body(kind):
        schema = {"properties": {"cache_control": {"type": kind}}}
        return decoded(
            ANTHROPIC, messages([user("a")], tools=[{"name": "t", "input_schema": schema}])
        )

    difference = first_difference(body("string"), body("integer"))
    assert difference.path == "tools[0].input_schema.properties.cache_control.type"


def test_tools_and_system_text_are_found_in_the_input():
    opening = [{"type": "additional_tools", "tools": TOOLS}, {"role": "developer", "content": "s"}]
    prompt = decoded(RESPONSES, {"input": [*opening, user("a"), opening[1]]})
    assert [len(part) for part in (prompt.tools, prompt.system, prompt.history)] == [3, 1, 2]


def test_an_image_is_sized_as_an_image_and_compared_by_its_bytes():
    def shown(data):
        return decoded(ANTHROPIC, {"messages": [user({"type": "image", "source": {"data": data}})]})

    assert shown("A" * 900_000).history[0].size < 6000
    assert first_difference(shown("A" * 900), shown("A" * 899 + "B")).path.endswith("source.data")


@pytest.mark.parametrize(
    "body", [b"", b"[]", b"null", b'{"messages": 1}', b"\xff", b'{"messages":' + b"[" * 9000]
)
def test_a_body_that_is_no_request(body):
    with pytest.raises(MalformedRequest):
        decoded(ANTHROPIC, body)


@given(st.text("ab", max_size=9), st.text("ab", max_size=9))
@settings(derandomize=True)
def test_shared_length(one, other):
    n = shared_length(one, other)
    assert one[:n] == other[:n]
    assert n == min(len(one), len(other)) or one[n] != other[n]


SAMPLES = [
    (
        ANTHROPIC,
        messages(
            [user("a"), assistant(call("a")), *result([text("b")])["messages"]], system="s", **MARK
        ),
    ),
    (
        CHAT,
        chat(
            [
                user("a"),
                {
                    "role": "assistant",
                    "tool_calls": [{"id": "c"}],
                    "reasoning_details": [{"data": "d"}],
                },
            ],
            "s",
            prompt_cache_key="k",
        ),
    ),
    (
        RESPONSES,
        {
            "model": "gpt-5.6",
            "input": [user("a"), {"type": "reasoning", "encrypted_content": "e"}],
            "reasoning": {"effort": "low"},
        },
    ),
    (
        GEMINI,
        {
            "tools": [{"functionDeclarations": [{"name": "f"}]}],
            "contents": [{"parts": [{"text": "a", "thoughtSignature": "s"}]}],
        },
    ),
    (
        CONVERSE,
        {
            "toolConfig": {"tools": [{"toolSpec": {"name": "f"}}]},
            "messages": [{"content": [{"text": "a"}, {"cachePoint": {"ttl": "1h"}}]}],
        },
    ),
    (
        CONVERSE,
        {
            "outputConfig": {"textFormat": {"structure": {"jsonSchema": {"schema": "{}"}}}},
            "messages": [{"content": [{"toolResult": {"content": [{"cachePoint": {}}]}}]}],
        },
    ),
    (
        ANTHROPIC,
        {
            "model": "claude-opus-5-6",
            "messages": [
                assistant({"type": "compaction", "content": "a"}),
                {"role": "system", "output_config": {"effort": "low"}},
                {"role": "system", "content": "b", "clear_at": "next_user_message"},
            ],
            "output_config": {"effort": "low"},
        },
    ),
    (
        "https://generativelanguage.googleapis.com/v1beta/interactions",
        {
            "model": "gemini-3.8-flash",
            "generation_config": {"tool_choice": {"allowed_tools": {"mode": "any", "tools": []}}},
            "input": [
                {"type": "user_input", "content": [text("a")]},
                {"type": "thought", "signature": "c2ln"},
            ],
        },
    ),
    (
        "https://cloudcode-pa.googleapis.com/v1internal:generateContent",
        {"model": "gemini-3.8-flash", "request": {"contents": [{"parts": [{"text": "a"}]}]}},
    ),
]
JUNK = [None, True, 0, 1e300, 10**30, "", "x", [], [None], [[]], [{}], {}, {"type": []}]


def mutations(value):
    """The value with each of its parts in turn replaced by each kind of junk."""
    yield from JUNK
    if isinstance(value, dict):
        for key in value:
            yield from (value | {key: junk} for junk in mutations(value[key]))
    elif isinstance(value, list):
        for n, element in enumerate(value[:3]):
            yield from ([*value[:n], junk, *value[n + 1 :]] for junk in mutations(element))


@pytest.mark.parametrize(("url", "body"), SAMPLES)
def test_junk_anywhere_is_judged_or_refused_but_never_crashes(url, body):
    judged_some = False
    for mutant in mutations(body):
        with suppress(InputError):
            judged_some |= len(judged(url, body, mutant, body).requests) == 3
    assert judged_some


@pytest.mark.parametrize(
    ("was", "now", "change", "path"),
    [
        (["a", "ok", "b", "ok"], ["ok", "b", "ok", "a"], "removed", "messages[0].content[0]"),
        (["ok", "b", "ok", "a"], ["a", "ok", "b", "ok"], "added", "messages[0].content[0]"),
        ([{"k": [1, 2]}], [{"k": [1, 3]}], "edited", "messages[0].content[0].input.k[1]"),
        ([{"k": None}], [{}], "edited", "messages[0].content[0].input"),
        ([{"k": '{"a":1}'}], [{"k": '{"a":2}'}], "edited", "messages[0].content[0].input.k"),
    ],
)
def test_a_difference_is_named_and_placed(was, now, change, path):
    def prompt(parts):
        parts = [each if isinstance(each, str) else call("a") | {"input": each} for each in parts]
        return decoded(ANTHROPIC, {"messages": [user(*parts)]})

    difference = first_difference(prompt(was), prompt(now))
    assert (difference.change, difference.path) == (change, path)


def test_converse_reasoning_is_signed_whether_shown_or_redacted():
    shown = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2ln"}}}
    redacted = {"reasoningContent": {"redactedContent": "ZGF0YQ"}}
    body = {"messages": [{"role": "assistant", "content": [shown, redacted]}]}
    assert [(b.kind, b.value, b.signature.value) for b in decoded(CONVERSE, body).history] == [
        ("reasoning", "Hm.", "c2ln"),
        ("reasoning", "", "ZGF0YQ"),
    ]


def test_a_marker_on_a_chat_message_lands_on_its_last_block():
    called = {"role": "assistant", "content": "a", "function_call": {"name": "f"}, **MARK}
    history = decoded(CHAT, chat([called])).history
    assert [(block.kind, bool(block.mark)) for block in history] == [
        ("text", False),
        ("call", True),
    ]


def test_a_decoder_whose_memory_is_full_gives_the_same_prompt(monkeypatch):
    monkeypatch.setattr("cacheproof.wire.prompt.body._MEMORY_BYTES", 0)
    decoder, raw = Decoder(), json.dumps(messages(tool_loop(1))).encode()
    first, second = (decoder.decode(route_of("POST", ANTHROPIC), raw) for _ in range(2))
    assert first == second
    assert first.history[0] is not second.history[0]
