"""Replies are held to the official SDKs' own types and parsers, and read back."""

import json
from base64 import b64decode

import anthropic.types
import botocore.session
import openai.types.chat
import openai.types.responses
import pytest
from botocore.eventstream import EventStreamBuffer
from botocore.parsers import EventStreamJSONParser, RestJSONParser
from botocore.validate import validate_parameters
from google.genai.types import GenerateContentResponse
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import UNSET
from msgspec.structs import replace
from pydantic import BaseModel, TypeAdapter

from cacheproof.wire.codecs import eventstream
from cacheproof.wire.errors import Refusal
from cacheproof.wire.formats.messages import Compaction, Reasoning, Reply, Text, ToolCall
from cacheproof.wire.formats.replies import (
    ReplyReader,
    read_usage,
    reply_events,
    write_error,
    write_reply,
)
from cacheproof.wire.routes import Route
from cacheproof.wire.usage import Usage

ANTHROPIC, RESPONSES = Route("anthropic-messages"), Route("openai-responses")
CHAT, GEMINI = Route("openai-chat"), Route("gemini")
CONVERSE = Route("bedrock-converse", bedrock=True)
INVOKE = Route("anthropic-messages", bedrock=True)
INTERACTIONS, CODE_ASSIST = Route("gemini-interactions"), Route("gemini", wrapped=True)
ROUTES = [ANTHROPIC, RESPONSES, CHAT, GEMINI, CONVERSE, INVOKE, INTERACTIONS, CODE_ASSIST]
USAGE = Usage(total=5000, read=3000, write=1500, write_long=1000, output=40)
FULL = Reply(
    id="reply_1",
    model="some-model",
    parts=(
        Reasoning("Two files to read. " * 5, "c2lnbmVk" * 20),
        Text("Reading naïve 日本語 \u2028 🎉\n" * 6),
        ToolCall("read", {"path": "a" * 100, "b": [1, None]}, "call_a"),
        ToolCall("list", {}, "call_b"),
    ),
    usage=USAGE,
)
REPLIES = [FULL, replace(FULL, parts=(), cut_short=True), replace(FULL, parts=(Text("Done."),))]
RESPONSES_ONLY = replace(
    FULL,
    parts=(
        ToolCall("exec", "text(1);" * 20, "call_c", namespace="functions"),
        ToolCall("tool_search", {"query": "mail"}, "call_d", search=True),
        Compaction("opaque"),
    ),
)
BEDROCK = botocore.session.get_session().get_service_model("bedrock-runtime")

every_route = pytest.mark.parametrize("route", ROUTES, ids=lambda r: f"{r.format}-{r.bedrock}")
every_reply = pytest.mark.parametrize("reply", REPLIES, ids=["full", "empty", "text"])
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["json", "stream"])


def written(route, reply, stream=False, style="writes", **options):
    return write_reply(route, reply, style=style, stream=stream, **options)


def documents(body):
    if body.content_type == "application/json":
        return [json.loads(b"".join(body.chunks))]
    data = [chunk.partition(b"data: ")[2] for chunk in body.chunks]
    return [json.loads(each) for each in data if each.strip() != b"[DONE]"]


def unknown_fields(value):
    if isinstance(value, BaseModel):
        known = [getattr(value, name) for name in type(value).model_fields]
        return set(value.model_extra or ()) | unknown_fields(known)
    return set().union(*map(unknown_fields, value)) if isinstance(value, list) else set()


def validate(sdk_type, values):
    adapter = TypeAdapter(sdk_type)
    return unknown_fields([adapter.validate_json(json.dumps(v), strict=True) for v in values])


def read(route, body, size=7):
    reader, data = ReplyReader(route, body.content_type), b"".join(body.chunks)
    for start in range(0, len(data), size):
        reader.feed(data[start : start + size])
    return reader


def aws_events(operation, body):
    shape = BEDROCK.operation_model(operation).get_event_stream_output()
    buffer = EventStreamBuffer()
    buffer.add_data(b"".join(body.chunks))
    return shape, [EventStreamJSONParser().parse(each.to_response_dict(), shape) for each in buffer]


@pytest.mark.parametrize(
    ("route", "stream", "sdk_type", "dialect"),
    [
        (ANTHROPIC, False, anthropic.types.Message, set()),
        (ANTHROPIC, True, anthropic.types.RawMessageStreamEvent, set()),
        (RESPONSES, False, openai.types.responses.Response, set()),
        (RESPONSES, True, openai.types.responses.ResponseStreamEvent, set()),
        (CHAT, False, openai.types.chat.ChatCompletion, {"reasoning_content"}),
        (CHAT, True, openai.types.chat.ChatCompletionChunk, {"reasoning_content"}),
        (GEMINI, False, GenerateContentResponse, set()),
        (GEMINI, True, GenerateContentResponse, set()),
    ],
)
def test_replies_fit_the_sdks_types(route, stream, sdk_type, dialect):
    replies = REPLIES if route == ANTHROPIC else [*REPLIES, RESPONSES_ONLY]
    values = [each for reply in replies for each in documents(written(route, reply, stream))]
    assert validate(sdk_type, values) == dialect


@every_reply
def test_converse_fits_botocores_model(reply):
    shape = BEDROCK.operation_model("Converse").output_shape
    [chunk] = written(CONVERSE, reply).chunks
    validate_parameters(json.loads(chunk), shape)
    parsed = RestJSONParser().parse({"status_code": 200, "headers": {}, "body": chunk}, shape)
    assert parsed["usage"]["cacheDetails"][0] == {"ttl": "1h", "inputTokens": 1000}

    shape, events = aws_events("ConverseStream", written(CONVERSE, reply, stream=True))
    for event in events:
        validate_parameters(event, shape)
    assert events == reply_events(CONVERSE, reply, style="writes")


def test_invoke_model_wraps_anthropics_events():
    _, chunks = aws_events("InvokeModelWithResponseStream", written(INVOKE, FULL, stream=True))
    events = [json.loads(chunk["chunk"]["bytes"]) for chunk in chunks]
    metrics = events[-1].pop("amazon-bedrock-invocationMetrics")
    assert (metrics["inputTokenCount"], metrics["cacheReadInputTokenCount"]) == (500, 3000)
    assert events == documents(written(ANTHROPIC, FULL, stream=True))


@every_route
@every_reply
@both_ways
def test_a_reply_is_read_back(route, reply, stream):
    found = read(route, written(route, reply, stream, "openrouter")).reply()
    assert (found.parts, found.cut_short) == (reply.parts, reply.cut_short)
    assert (found.usage.total, found.usage.read, found.usage.output) == (5000, 3000, 40)
    assert found.id == ("" if route == CONVERSE else "reply_1")


@both_ways
def test_items_that_only_responses_has_are_read_back(stream):
    found = read(RESPONSES, written(RESPONSES, RESPONSES_ONLY, stream)).reply()
    assert found == RESPONSES_ONLY


def test_responses_events_serve_as_websocket_frames():
    reader = ReplyReader(RESPONSES)
    for event in reply_events(RESPONSES, FULL, style="writes"):
        reader.feed_frame(json.dumps(event).encode())
    assert reader.reply() == FULL


def test_gemini_streams_a_json_array_without_alt_sse():
    body = written(GEMINI, FULL, stream=True, array=True)
    assert documents(body) == [documents(written(GEMINI, FULL, stream=True))]
    assert read(GEMINI, body).reply().parts == FULL.parts


def test_gemini_signs_the_first_call_in_base64():
    reply = replace(FULL, parts=(Reasoning("", "not base64!"), Text("a"), *FULL.calls))
    [document] = documents(written(GEMINI, reply))
    text, first, second = document["candidates"][0]["content"]["parts"]
    assert b64decode(first["thoughtSignature"]) == b"not base64!"
    assert (text, list(second)) == ({"text": "a"}, ["functionCall"])


@every_route
def test_calls_without_an_id_get_distinct_ones(route):
    reply = replace(FULL, parts=(ToolCall("a"), ToolCall("a")))
    first, second = read(route, written(route, reply)).reply().calls
    assert "" != first.id != second.id


@pytest.mark.parametrize(
    ("style", "details", "own"),
    [
        ("reads", {}, {}),
        ("writes", {"cache_write_tokens": 1500}, {}),
        ("openrouter", {"cache_write_tokens": 1500}, {}),
        ("qwen", {"cache_creation_input_tokens": 1500}, {}),
        ("deepseek", {}, {"prompt_cache_hit_tokens": 3000, "prompt_cache_miss_tokens": 2000}),
    ],
)
def test_chat_usage_in_each_style(style, details, own):
    reply = replace(FULL, usage=replace(USAGE, write_long=0))
    [document] = documents(written(CHAT, reply, style=style))
    counts = {"prompt_tokens": 5000, "completion_tokens": 40, "total_tokens": 5040}
    details = {"cached_tokens": 3000} | details
    assert document["usage"] == counts | {"prompt_tokens_details": details} | own
    expected = Usage(5000, 3000, 1500 if len(details) == 2 else 0, output=40)
    assert read_usage("openai-chat", document["usage"]) == expected


@pytest.mark.parametrize("route", [ANTHROPIC, RESPONSES, CONVERSE, INVOKE])
@both_ways
def test_writes_keep_their_split_by_lifetime(route, stream):
    assert read(route, written(route, FULL, stream)).reply().usage == USAGE


@pytest.mark.parametrize(("style", "reported"), [("writes", False), ("openrouter", True)])
def test_a_chat_stream_has_usage_only_on_request_or_where_the_host_insists(style, reported):
    body = written(CHAT, FULL, stream=True, style=style, stream_usage=False)
    assert (read(CHAT, body).response().usage is not None) == reported


@pytest.mark.parametrize(
    ("format", "usage", "expected"),
    [
        ("openai-chat", {"prompt_tokens": 90, "prompt_cache_hit_tokens": 64}, Usage(90, 64)),
        ("openai-chat", {"prompt_tokens": 90, "cached_tokens": 64}, Usage(90, 64)),
        ("openai-chat", {"prompt_tokens": 90, "prompt_tokens_details": None}, Usage(90)),
        (
            "openai-chat",
            {
                "prompt_tokens": 90,
                "prompt_tokens_details": {"cached_tokens": 80, "cache_write_tokens": 80},
            },
            Usage(90, 80, 10),
        ),
        ("anthropic-messages", {"input_tokens": 9, "cache_read_input_tokens": None}, Usage(9)),
        ("gemini", {"promptTokenCount": 9, "thoughtsTokenCount": 4}, Usage(9, output=4)),
        ("gemini", {"totalTokenCount": 9}, None),
        ("openai-responses", {"input_tokens": "many"}, None),
    ],
)
def test_usage_as_hosts_vary_it(format, usage, expected):
    assert read_usage(format, usage) == expected


@pytest.mark.parametrize(
    ("route", "field", "position"),
    [(ANTHROPIC, "diagnostics", 0), (RESPONSES, "prompt_cache_diagnostics", -1)],
)
def test_diagnostics_stand_in_one_event(route, field, position):
    body = written(route, FULL, stream=True, extra={field: {"type": "x"}})
    assert [chunk for chunk in body.chunks if field.encode() in chunk] == [body.chunks[position]]
    assert read(route, body).response().diagnostics == {"type": "x"}


@every_route
def test_a_cut_stream_is_no_reply(route):
    body = written(route, FULL, stream=True)
    assert read(route, replace(body, chunks=body.chunks[:-3])).reply() is None


def test_a_stream_with_comments_crlf_and_no_last_line_break():
    chunk = {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}
    reader = ReplyReader(CHAT)
    reader.feed(b": OPENROUTER PROCESSING\r\n\r\ndata:%s\r\n\r\n" % json.dumps(chunk).encode())
    reader.feed(b'data: {"choices": [{"usage": {"prompt_tokens": 7}}]}')
    assert reader.reply() == Reply(id="", model="", parts=(Text("Hi"),), usage=Usage(7))


@pytest.mark.parametrize(
    ("route", "style", "expected"),
    [
        (ANTHROPIC, "reads", {"type": "rate_limit_error", "message": "Slow"}),
        (CHAT, "reads", {"message": "Slow", "type": "rate_limit_error", "param": "p", "code": "c"}),
        (CHAT, "openrouter", {"code": 429, "message": "Slow"}),
        (GEMINI, "reads", {"code": 429, "message": "Slow", "status": "RESOURCE_EXHAUSTED"}),
        (CONVERSE, "reads", {"message": "Slow"}),
        (INVOKE, "reads", {"message": "Slow"}),
    ],
)
def test_errors_have_their_providers_shape(route, style, expected):
    reader = read(route, write_error(route, Refusal(429, "Slow", "c", "p"), style))
    assert (reader.response().error, reader.reply()) == (expected, None)


def test_errors_fit_the_sdks():
    refusal = Refusal(400, "No")
    assert not validate(anthropic.types.ErrorResponse, documents(write_error(ANTHROPIC, refusal)))
    [error] = documents(write_error(RESPONSES, refusal))
    assert not validate(openai.types.ErrorObject, [error["error"]])
    body = write_error(CONVERSE, refusal)
    reply = {"status_code": 400, "headers": body.headers, "body": body.chunks[0]}
    assert RestJSONParser().parse(reply, None)["Error"]["Code"] == "ValidationException"


@pytest.mark.parametrize("route", [CONVERSE, INVOKE])
def test_an_exception_inside_an_aws_stream(route):
    body = written(route, FULL, stream=True)
    failure = eventstream.frame("throttlingException", {"message": "Slow"})
    error = read(route, replace(body, chunks=[body.chunks[0], failure])).response().error
    assert error == {"type": "throttlingException", "message": "Slow"}


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.sampled_from(ROUTES), st.booleans(), st.data())
def test_any_value_in_any_place_of_a_reply_is_survived(route, stream, data):
    whole = reply_events(route, FULL, style="writes") if stream else documents(written(route, FULL))
    parent, key = whole, data.draw(st.integers(0, len(whole) - 1))
    while isinstance(inner := parent[key], dict | list) and inner and data.draw(st.integers(0, 3)):
        keys = list(inner) if isinstance(inner, dict) else range(len(inner))
        parent, key = inner, data.draw(st.sampled_from(keys))
    parent[key] = data.draw(st.sampled_from([None, 1, -1e300, "x", [], [1], {}, {"a": 1}, True]))
    reader = ReplyReader(route)
    reader.feed(json.dumps(whole if stream else whole[0]).encode())
    assert isinstance(reader.response().usage, dict | None)
    assert isinstance(reader.reply(), Reply | None)


@both_ways
@pytest.mark.parametrize("extra", [{}, {"diagnostics": None}, {"diagnostics": {}}])
def test_absent_null_and_empty_diagnostics_stay_apart(stream, extra):
    reader = read(ANTHROPIC, written(ANTHROPIC, FULL, stream, extra=extra))
    assert reader.raw_diagnostics() == extra.get("diagnostics", UNSET)


@pytest.mark.parametrize("field", ["cache_creation", "cache_creation_token_details"])
def test_chat_usage_tells_the_hours_writes_as_qwen_and_litellm_do(field):
    details = {"cache_write_tokens": 30, field: {"ephemeral_1h_input_tokens": 20}}
    usage = read_usage("openai-chat", {"prompt_tokens": 50, "prompt_tokens_details": details})
    assert usage == Usage(50, write=30, write_long=20)


@both_ways
def test_a_compactions_usage_is_that_of_its_iteration(stream):
    reply = replace(FULL, parts=(Compaction("opaque"),))
    assert read(ANTHROPIC, written(ANTHROPIC, reply, stream)).reply() == reply
