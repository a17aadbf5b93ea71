"""The less common routes, each through its official SDK where there is one."""

import json
from contextlib import suppress

import anthropic
import openai
import pytest
from google import genai

from cacheproof.wire.formats.requests import write_request
from tests.fakes.helpers import HANDBOOK, ORIGIN, SCHEMA, document, stopped_host, talk

STRICT = {"_strict_response_validation": True}
GPT = {"model": "gpt-5.6-luna", "instructions": HANDBOOK}
HELLO = {"role": "user", "content": "Hello."}
READ = {"type": "function", "name": "read", "parameters": SCHEMA}


def reads(prompt_cache):
    return [each.predicted.read for each in prompt_cache.result().traces[0].requests]


def test_responses_compact_is_a_model_call(prompt_cache):
    with openai.OpenAI(**STRICT) as client:
        client.responses.create(**GPT, input=[HELLO])
        compacted = client.responses.compact(**GPT, input=[HELLO])
    assert [item.type for item in compacted.output] == ["compaction"]
    assert reads(prompt_cache) == [0, compacted.usage.input_tokens_details.cached_tokens]
    assert reads(prompt_cache)[1] > 4000


def test_a_stored_response_is_fetched_and_deleted(prompt_cache):
    with openai.OpenAI(**STRICT) as client:
        stored = client.responses.create(**GPT, input="Hello.")
        unstored = client.responses.create(**GPT, input="Hello.", store=False)
        assert client.responses.retrieve(stored.id).output == stored.output
        client.responses.delete(stored.id)
        for gone in (stored, unstored):
            with pytest.raises(openai.NotFoundError):
                client.responses.retrieve(gone.id)


def test_a_conversation_holds_its_items_and_its_cache(prompt_cache):
    with openai.OpenAI(**STRICT) as client:
        name = client.conversations.create(items=[HELLO], metadata={"a": "b"}).id
        for question in ("One?", "Two?"):
            client.responses.create(**GPT, conversation=name, input=question)
        [added] = client.conversations.items.create(name, items=[HELLO]).data
        assert next(iter(client.conversations.items.list(name))).id == added.id
        client.conversations.items.delete(added.id, conversation_id=name)
        items = client.conversations.items.list(name, order="asc")
        said = [item.content[0].text for item in items if item.type == "message"]
        assert said == ["Hello.", "One?", "Reply 1.", "Two?", "Reply 2."]
        assert client.conversations.retrieve(name).metadata == {"a": "b"}
        assert client.conversations.delete(name).deleted
        with pytest.raises(openai.NotFoundError):
            client.conversations.items.list(name)
    prompt_cache.assert_stable()


@pytest.mark.parametrize("chained", [False, True])
def test_an_interactions_tool_loop(prompt_cache, chained):
    prompt_cache.call_tool("read", {"path": "a"})
    request = {"model": "gemini-3.8-flash", "system_instruction": HANDBOOK, "tools": [READ]}
    asked = {"type": "user_input", "content": [{"type": "text", "text": "Read a."}]}
    with genai.Client() as client:
        first = client.interactions.create(**request, input=[asked])
        call = first.steps[-1]
        result = {"type": "function_result", "call_id": call.id, "result": "It is empty."}
        if chained:
            request |= {"previous_interaction_id": first.id, "input": [result]}
        else:
            request |= {"input": [asked, *first.steps, result]}
        *events, last = client.interactions.create(**request, stream=True)
    assert (first.status, call.arguments) == ("requires_action", {"path": "a"})
    deltas = [event.delta for event in events if event.event_type == "step.delta"]
    assert [delta.text for delta in deltas if delta.type == "text"] == ["Reply 1."]
    assert reads(prompt_cache) == [0, last.interaction.usage.total_cached_tokens]
    assert reads(prompt_cache)[1] > 4000
    prompt_cache.assert_stable()


def test_a_clock_in_an_interactions_instruction_fails(prompt_cache):
    with genai.Client() as client:
        request = {"model": "gemini-3.8-flash", "input": "Hello."}
        for second in range(2):
            instruction = f"It is 09:15:0{second}. {HANDBOOK}"
            reply = client.interactions.create(**request, system_instruction=instruction)
            request["previous_interaction_id"] = reply.id
    findings = prompt_cache.result().traces[0].findings
    assert ("system-changed", "system_instruction") in [(f.code, f.path) for f in findings]


def test_code_assist_wraps_the_request_and_the_reply():
    host, read = stopped_host(), []
    for turns in (1, 2):
        request = write_request("gemini", talk("gemini", turns))
        body = json.dumps({"model": "gemini-2.5-flash", "request": request}).encode()
        answer = host.handle("POST", f"{ORIGIN}/v1internal:generateContent", {}, body)
        read.append(document(answer)["response"]["usageMetadata"].get("cachedContentTokenCount", 0))
    assert read[0] == 0 < read[1]


@pytest.mark.parametrize("stream", [False, True])
def test_anthropic_answers_a_compaction_request_with_the_block_alone(prompt_cache, stream):
    request = {
        "model": "claude-opus-5-6",
        "max_tokens": 2000,
        "messages": [{"role": "user", "content": HANDBOOK}],
        "compaction": {"type": "summarize"},
    }
    with anthropic.Anthropic(**STRICT) as client:
        if stream:
            with client.beta.messages.stream(**request) as events:
                reply = events.get_final_message()
        else:
            reply = client.beta.messages.create(**request)
    [block], [iteration] = reply.content, reply.usage.iterations
    assert (reply.stop_reason, block.type) == ("compaction", "compaction")
    assert block.content
    assert reply.usage.input_tokens == 0 < iteration.input_tokens


@pytest.mark.parametrize(
    ("model", "fields", "kinds"),
    [
        ("claude-opus-5-5", {}, ["thinking", "text"]),
        ("claude-sonnet-5", {"thinking": {"type": "disabled"}}, ["text"]),
        ("claude-sonnet-4-6", {}, ["text"]),
    ],
)
def test_todays_claude_thinks_unasked(prompt_cache, model, fields, kinds):
    with anthropic.Anthropic(**STRICT) as client:
        reply = client.messages.create(model=model, max_tokens=99, messages=[HELLO], **fields)
    assert [block.type for block in reply.content] == kinds


def test_deepseek_shows_the_thinking_that_it_demands_back(prompt_cache):
    with anthropic.Anthropic() as client:
        reply = client.messages.create(model="deepseek-flash", max_tokens=99, messages=[HELLO])
    assert reply.content[0].thinking


@pytest.mark.parametrize("kept", [["reasoning_content", "tool_calls"], ["tool_calls"]])
def test_an_agent_that_loses_deepseeks_reasoning_fails(prompt_cache, kept):
    tool = {"type": "function", "function": {"name": "read", "parameters": SCHEMA}}
    request = {"model": "deepseek-flash", "tools": [tool]}
    history = [{"role": "system", "content": HANDBOOK}, HELLO]
    with openai.OpenAI() as client:
        first = client.chat.completions.create(**request, messages=history, tool_choice=tool)
        message = first.choices[0].message.model_dump()
        history += [{"role": "assistant"} | {field: message[field] for field in kept}]
        history += [{"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": ""}]
        with suppress(openai.BadRequestError):
            client.chat.completions.create(**request, messages=history)
    assert prompt_cache.result().verdict == ("pass" if "reasoning_content" in kept else "fail")
