"""The official SDKs and a framework, over a real socket, with the judge listening."""

import itertools
import json

import anthropic
import boto3
import openai
import pytest
from botocore.config import Config
from google import genai
from pydantic_ai import Agent

from tests.fakes.helpers import HANDBOOK, MODELS, SCHEMA

ARGUMENTS = {"path": "a.txt"}
CONTENT = "It is empty."


# Each of these makes one request and runs the tools that the reply calls. It returns the calls'
# arguments and the tokens read from the cache, as the SDK gave them.


def anthropic_step(system, history, stream):
    history[:] = history or [{"role": "user", "content": "What is in a.txt?"}]
    request = {
        "model": MODELS["anthropic-messages"],
        "max_tokens": 2000,
        "thinking": {"type": "adaptive"},
        "cache_control": {"type": "ephemeral"},
        "system": [{"type": "text", "text": system}],
        "tools": [{"name": "read", "input_schema": SCHEMA}],
        "messages": history,
    }
    with anthropic.Anthropic() as client:
        if stream:
            with client.messages.stream(**request) as events:
                reply = events.get_final_message()
        else:
            reply = client.messages.create(**request)
    calls = [block for block in reply.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": c.id, "content": CONTENT} for c in calls]
    history += [{"role": "assistant", "content": reply.content}]
    history += [{"role": "user", "content": results or "Thanks."}]
    return [call.input for call in calls], reply.usage.cache_read_input_tokens


def responses_step(system, history, stream):
    history[:] = history or [{"role": "user", "content": "What is in a.txt?"}]
    request = {
        "model": MODELS["openai-responses"],
        "instructions": system,
        "tools": [{"type": "function", "name": "read", "parameters": SCHEMA}],
        "input": history,
    }
    with openai.OpenAI() as client:
        if stream:
            with client.responses.stream(**request) as events:
                reply = events.get_final_response()
        else:
            reply = client.responses.create(**request)
    calls = [item for item in reply.output if item.type == "function_call"]
    history += reply.output
    history += [
        {"type": "function_call_output", "call_id": call.call_id, "output": CONTENT}
        for call in calls
    ] or [{"role": "user", "content": "Thanks."}]
    return [json.loads(c.arguments) for c in calls], reply.usage.input_tokens_details.cached_tokens


def chat_step(system, history, stream):
    history[:] = history or [{"role": "user", "content": "What is in a.txt?"}]
    request = {
        "model": MODELS["openai-chat"],
        "tools": [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}],
        "messages": [{"role": "system", "content": system}, *history],
    }
    with openai.OpenAI() as client:
        if stream:
            request["stream_options"] = {"include_usage": True}
            with client.chat.completions.stream(**request) as events:
                reply = events.get_final_completion()
        else:
            reply = client.chat.completions.create(**request)
    calls = reply.choices[0].message.tool_calls or []
    history += [reply.choices[0].message]
    history += [{"role": "tool", "tool_call_id": c.id, "content": CONTENT} for c in calls] or [
        {"role": "user", "content": "Thanks."}
    ]
    read = reply.usage.prompt_tokens_details.cached_tokens
    return [json.loads(call.function.arguments) for call in calls], read


def gemini_step(system, history, stream):
    history[:] = history or [{"role": "user", "parts": [{"text": "What is in a.txt?"}]}]
    tools = [{"function_declarations": [{"name": "read", "parameters_json_schema": SCHEMA}]}]
    request = {
        "model": MODELS["gemini"],
        "contents": history,
        "config": {"system_instruction": system, "tools": tools},
    }
    with genai.Client() as client:
        if stream:
            chunks = list(client.models.generate_content_stream(**request))
        else:
            chunks = [client.models.generate_content(**request)]
    parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
    calls = [part.function_call for part in parts if part.function_call]
    results = [{"function_response": {"name": c.name, "response": {"a": CONTENT}}} for c in calls]
    history += [{"role": "model", "parts": parts}]
    history += [{"role": "user", "parts": results or [{"text": "Thanks."}]}]
    return [call.args for call in calls], chunks[-1].usage_metadata.cached_content_token_count or 0


def bedrock():
    return boto3.Session().client("bedrock-runtime", config=Config(retries={"max_attempts": 0}))


def converse_step(system, history, stream):
    history[:] = history or [{"role": "user", "content": [{"text": "What is in a.txt?"}]}]
    point = {"cachePoint": {"type": "default"}}
    request = {
        "modelId": MODELS["bedrock-converse"],
        "system": [{"text": system}],
        "toolConfig": {"tools": [{"toolSpec": {"name": "read", "inputSchema": {"json": SCHEMA}}}]},
        "messages": [*history[:-1], {"role": "user", "content": [*history[-1]["content"], point]}],
    }
    if stream:
        events = list(bedrock().converse_stream(**request)["stream"])
        usage = events[-1]["metadata"]["usage"]
        starts = [e["contentBlockStart"]["start"] for e in events if "contentBlockStart" in e]
        deltas = [e["contentBlockDelta"]["delta"] for e in events if "contentBlockDelta" in e]
        arguments = "".join(delta["toolUse"]["input"] for delta in deltas if "toolUse" in delta)
        content = [
            {"toolUse": start["toolUse"] | {"input": json.loads(arguments)}} for start in starts
        ] or [{"text": "".join(delta["text"] for delta in deltas)}]
    else:
        reply = bedrock().converse(**request)
        content, usage = reply["output"]["message"]["content"], reply["usage"]
    calls = [block["toolUse"] for block in content if "toolUse" in block]
    results = [
        {"toolResult": {"toolUseId": call["toolUseId"], "content": [{"text": CONTENT}]}}
        for call in calls
    ]
    history += [{"role": "assistant", "content": content}]
    history += [{"role": "user", "content": results or [{"text": "Thanks."}]}]
    return [call["input"] for call in calls], usage["cacheReadInputTokens"]


SYSTEM_PATHS = {
    anthropic_step: "system[0].text",
    responses_step: "instructions",
    chat_step: "messages[0].content",
    gemini_step: "systemInstruction.parts[0].text",
    converse_step: "system[0].text",
}


@pytest.fixture(autouse=True)
def _no_aws_files(monkeypatch, tmp_path):
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    monkeypatch.delenv("AWS_PROFILE", raising=False)


def errors(prompt_cache):
    findings = prompt_cache.result().traces[0].findings
    return [(found.code, found.path) for found in findings if found.severity == "error"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("step", SYSTEM_PATHS)
def test_a_healthy_tool_loop_passes(prompt_cache, step, stream):
    prompt_cache.call_tool("read", ARGUMENTS)
    history = []
    calls, reads = zip(*(step(HANDBOOK, history, stream) for _ in range(3)), strict=True)
    assert calls == ([ARGUMENTS], [], [])
    assert reads[0] == 0 < reads[1] <= reads[2]
    prompt_cache.assert_stable()
    assert [each.predicted.read for each in prompt_cache.result().traces[0].requests] == [*reads]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("step", SYSTEM_PATHS)
def test_a_clock_in_the_system_prompt_fails_at_its_path(prompt_cache, step, stream):
    prompt_cache.call_tool("read", ARGUMENTS)
    history = []
    reads = [step(f"It is 09:15:0{n}. {HANDBOOK}", history, stream)[1] for n in range(2)]
    assert reads == [0, 0]
    assert errors(prompt_cache) == [("system-changed", SYSTEM_PATHS[step])]


@pytest.mark.parametrize("clock", [False, True])
@pytest.mark.parametrize(
    ("model", "path"),
    [
        ("anthropic:claude-sonnet-4-6", "system[2].text"),
        ("openai-responses:gpt-5.6-luna", "instructions"),
        ("openai-chat:gpt-4.1", "messages[1].content"),
    ],
)
def test_a_pydantic_ai_agent_with_tools(prompt_cache, model, path, clock):
    agent = Agent(model, instructions=HANDBOOK, model_settings={"anthropic_cache": True})
    ticks, opened = itertools.count(), []

    @agent.instructions
    def time_of_day():
        return f"It is 09:15:0{next(ticks) if clock else 0}."

    @agent.tool_plain
    def read(path: str) -> str:
        opened.append(path)
        return CONTENT

    prompt_cache.call_tool("read", ARGUMENTS)
    prompt_cache.reply("Nothing.")
    first = agent.run_sync("What is in a.txt?")
    agent.run_sync("Thanks.", message_history=first.all_messages())
    assert (opened, first.output) == (["a.txt"], "Nothing.")
    assert errors(prompt_cache) == ([("system-changed", path)] if clock else [])
    assert prompt_cache.result().verdict == ("fail" if clock else "pass")


def test_boto3_invoke_model_streamed_and_not(prompt_cache):
    body = {
        "anthropic_version": "bedrock-2023-05-31",
        "max_tokens": 100,
        "system": [{"type": "text", "text": HANDBOOK, "cache_control": {"type": "ephemeral"}}],
        "messages": [{"role": "user", "content": "Hello."}],
    }
    client, request = bedrock(), {"modelId": MODELS["bedrock-converse"], "body": json.dumps(body)}
    first = json.load(client.invoke_model(**request)["body"])
    start, *_, stop = (
        json.loads(event["chunk"]["bytes"])
        for event in client.invoke_model_with_response_stream(**request)["body"]
    )
    written = first["usage"]["cache_creation_input_tokens"]
    assert start["message"]["usage"]["cache_read_input_tokens"] == written > 0
    assert stop["type"] == "message_stop"
    with pytest.raises(client.exceptions.ValidationException):
        client.invoke_model(**request | {"body": "{"})


def test_gemini_explicit_caches(prompt_cache):
    model = MODELS["gemini"]
    with genai.Client() as client:
        cache = client.caches.create(model=model, config={"contents": HANDBOOK, "ttl": "300s"})
        assert [each.name for each in client.caches.list()] == [cache.name]
        client.caches.update(name=cache.name, config={"ttl": "600s"})
        prompt_cache.advance(minutes=6)
        assert client.caches.get(name=cache.name).name == cache.name

        request = {"model": model, "contents": "Hello.", "config": {"cached_content": cache.name}}
        usage = client.models.generate_content(**request).usage_metadata
        assert usage.cached_content_token_count == cache.usage_metadata.total_token_count
        client.caches.delete(name=cache.name)
        with pytest.raises(genai.errors.ClientError, match="403"):
            client.models.generate_content(**request)


def test_token_counts(prompt_cache):
    messages = [{"role": "user", "content": HANDBOOK}]
    with anthropic.Anthropic() as claude, openai.OpenAI() as gpt, genai.Client() as gemini:
        counts = [
            claude.messages.count_tokens(model="claude-sonnet-4-6", messages=messages).input_tokens,
            gpt.responses.input_tokens.count(model="gpt-5.5", input=HANDBOOK).input_tokens,
            gemini.models.count_tokens(model=MODELS["gemini"], contents=HANDBOOK).total_tokens,
        ]
    for wrapped in (
        {"converse": {"messages": [{"role": "user", "content": [{"text": HANDBOOK}]}]}},
        {"invokeModel": {"body": json.dumps({"messages": messages})}},
    ):
        counted = bedrock().count_tokens(modelId=MODELS["bedrock-converse"], input=wrapped)
        counts.append(counted["inputTokens"])
    assert all(len(HANDBOOK) / 6 < count < len(HANDBOOK) / 2 for count in counts)
    assert prompt_cache.result().traces[0].passed_over == 5


def test_model_lists(prompt_cache):
    strict = {"_strict_response_validation": True}
    with anthropic.Anthropic(**strict) as claude, openai.OpenAI(**strict) as gpt:
        assert "claude-sonnet-4-6" in [model.id for model in claude.models.list()]
        assert "gpt-5.5" in [model.id for model in gpt.models.list()]
        assert claude.models.retrieve("claude-next").id == "claude-next"
    with genai.Client() as gemini:
        assert "models/gemini-2.5-pro" in [model.name for model in gemini.models.list()]
        assert gemini.models.get(model="gemini-next").name == "models/gemini-next"


def test_the_sdk_retries_a_rate_limit_and_the_verdict_stands(prompt_cache):
    prompt_cache.misbehave(rate_limit=0.2, retry_after_s=0, seed=1)
    history = []
    for _ in range(2):
        anthropic_step(HANDBOOK, history, stream=False)
    assert [exchange.status for exchange in prompt_cache.exchanges] == [429, 200, 200]
    prompt_cache.assert_stable()
