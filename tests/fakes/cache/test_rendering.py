"""Which changes a provider's cache sees, told by how much of the first request the second reads."""

import pytest

from cacheproof.fakes.cache.rendering import as_rendered, reasons_unasked
from tests.traffic import (
    ANTHROPIC,
    CHAT,
    CONVERSE,
    DEEPSEEK,
    GEMINI,
    HOUR,
    KIMI,
    MARK,
    POINT,
    RESPONSES,
    SYSTEM,
    TOOLS,
    assistant,
    call,
    calls,
    chat,
    messages,
    prose,
    responses,
    sent,
    talk,
    text,
    tool_loop,
    usages,
    user,
)

GLM = "https://api.z.ai/api/paas/v4/chat/completions"
QWEN = "https://space.cn-beijing.maas.aliyuncs.com/compatible-mode/v1/chat/completions"
OPENROUTER = "https://openrouter.ai/api/v1/chat/completions"
IMAGE = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
DOCUMENT = {"type": "document", "source": {"type": "text", "data": "A note."}}
FUNCTION = {"type": "function", "function": {"name": "read", "parameters": {}}}


def reads_all(url, first, second):
    before, after = usages(url, first, second)
    return after.read > before.total - 256 if url != ANTHROPIC else after.read == before.write


def effort(level):
    return {"output_config": {"effort": level}}


def thinking(kind):
    return {"thinking": {"type": kind}}


@pytest.mark.parametrize(
    ("model", "fields", "is_default"),
    [
        ("claude-opus-5-5", effort("medium"), True),
        ("claude-opus-5-5", effort("high"), False),
        ("claude-haiku-5-5", effort("medium"), True),
        ("claude-sonnet-5-5", effort("high"), True),
        ("claude-sonnet-5-5", effort("medium"), False),
        ("an-alias", effort("high"), True),
        ("claude-sonnet-5", thinking("adaptive"), True),
        ("claude-sonnet-5", thinking("disabled"), False),
        ("claude-sonnet-4-6", thinking("disabled") | effort("high"), True),
        ("claude-sonnet-4-6", thinking("adaptive"), False),
    ],
)
def test_naming_a_claude_models_default_is_no_change(model, fields, is_default):
    first, second = (messages(tool_loop(steps), model=model) for steps in (1, 2))
    assert reads_all(ANTHROPIC, first, second | fields) == is_default


@pytest.mark.parametrize(
    ("url", "model", "level", "is_default"),
    [
        (CHAT, "gpt-6-luna", "medium", True),
        (CHAT, "gpt-6-luna", "none", False),
        (CHAT, "gpt-5-pro", "high", True),
        ("https://a.openai.azure.com/openai/v1/chat/completions", "a-deployment", "medium", True),
        (CHAT, "gpt-5.4", "none", True),
        (CHAT, "gpt-5.4", "medium", False),
        (DEEPSEEK, "deepseek-flash", "high", True),
        (DEEPSEEK, "deepseek-flash", "xhigh", True),
        (DEEPSEEK, "deepseek-flash", "max", False),
        (GLM, "glm-5.3", "max", True),
        (GLM, "glm-5.3", "low", False),
        (f"{KIMI}/v1/chat/completions", "kimi-k3", "max", True),
        (f"{KIMI}/v1/chat/completions", "kimi-k3", "low", False),
    ],
)
def test_naming_the_default_effort_in_chat_is_no_change(url, model, level, is_default):
    second = chat(talk(2), model=model, reasoning_effort=level)
    assert reads_all(url, chat(talk(1), model=model), second) == is_default


@pytest.mark.parametrize(("level", "is_default"), [("high", True), ("max", False)])
def test_converse_has_its_own_field_for_the_effort(level, is_default):
    content = [{"text": SYSTEM}, {"cachePoint": {"type": "default"}}]
    body = {"messages": [{"role": "user", "content": content}]}
    assert reads_all(CONVERSE, body, body | {"outputConfig": {"effort": level}}) == is_default


@pytest.mark.parametrize(("level", "is_kept"), [("low", True), ("max", False)])
def test_an_effort_in_a_message_is_part_of_the_history(level, is_kept):
    def body(steps, level):
        question, *rest = tool_loop(steps)
        return messages([question, {"role": "system"} | effort(level), *rest])

    assert reads_all(ANTHROPIC, body(1, "low"), body(2, level)) == is_kept


def test_a_turn_scoped_message_is_never_cached():
    reminder = {"role": "system", "content": prose("hint", 900), "clear_at": "next_user_message"}
    history = tool_loop(2)
    first = messages([*history[:3], reminder], marked=False, **MARK)
    second = messages([*history[:3], reminder, *history[3:]], marked=False, **MARK)
    plain = messages(history[:3], marked=False, **MARK)
    assert usages(ANTHROPIC, first, second)[1].read == usages(ANTHROPIC, plain)[0].write


@pytest.mark.parametrize(("content", "drops"), [("A summary.", True), (None, False)])
def test_what_stands_before_a_compaction_block_is_dropped(content, drops):
    later = [assistant({"type": "compaction", "content": content}), user(SYSTEM)]
    assert reads_all(ANTHROPIC, messages([*tool_loop(2), *later]), messages(later)) == drops


@pytest.mark.parametrize(
    ("url", "is_stripped"), [(ANTHROPIC, True), ("https://openrouter.ai/api/v1/messages", False)]
)
def test_only_anthropic_strips_the_attribution_block(url, is_stripped):
    def body(token):
        system = [text(f"x-anthropic-billing-header: cch={token};"), text(SYSTEM)]
        return messages(tool_loop(1), system=system)

    assert reads_all(url, body("1a2b3"), body("9f8e7")) == is_stripped


@pytest.mark.parametrize(
    ("part", "first_lost"),
    [
        (DOCUMENT, None),
        (IMAGE, "history"),
        ({"type": "tool_result", "content": [IMAGE]}, "history"),
        (DOCUMENT | {"citations": {"enabled": True}}, "system"),
    ],
)
def test_what_a_first_file_costs(part, first_lost):
    first = messages(tool_loop(1))
    second = messages([*tool_loop(1), assistant(call("a")), user(part)])
    before, after = calls(ANTHROPIC, first, second)
    read_to = {None: len(before.prompt.blocks), "history": len(TOOLS) + 1, "system": 0}
    assert after.lookup.read_to == read_to[first_lost]


def test_turning_web_search_on_keeps_the_other_tools_cached():
    tools = [TOOLS[0] | {"description": SYSTEM} | MARK]
    search = {"type": "web_search_20250305", "name": "web_search"}
    bodies = [messages(tool_loop(0), tools=each) for each in (tools, [search, *tools])]
    assert calls(ANTHROPIC, *bodies)[1].lookup.read_to == 1


@pytest.mark.parametrize(
    ("url", "model", "fields", "is_rendered"),
    [
        (DEEPSEEK, "deepseek-flash", {}, False),
        (DEEPSEEK, "deepseek-flash", {"tools": [FUNCTION]}, True),
        (GLM, "glm-5.3", {"thinking": {"clear_thinking": True}}, False),
        (GLM, "glm-5.3", {"thinking": {"clear_thinking": False}}, True),
    ],
)
def test_whether_earlier_reasoning_is_rendered(url, model, fields, is_rendered):
    history = talk(2)
    history[1]["reasoning_content"] = "Hm."
    [one] = calls(url, chat(history, model=model, **fields))
    assert any(block.kind == "reasoning" for block in one.prompt.history) == is_rendered


def qwen(turns, marker, model="qwen4-max", **fields):
    history = talk(turns)
    history[-1] = user(text(history[-1]["content"], **marker))
    return chat(history, model=model, **fields)


@pytest.mark.parametrize(
    ("marker", "options", "wait_s", "is_read"),
    [
        (POINT, None, 60, True),
        (POINT, None, 600, False),
        (HOUR, None, 600, True),
        (POINT, {"mode": "explicit", "ttl": "1h"}, 600, True),
        ({}, {"mode": "implicit", "ttl": "1h"}, 600, True),
        ({}, {"mode": "implicit"}, 600, False),
        ({}, {"mode": "explicit"}, 60, False),
    ],
)
def test_qwen4s_markers_and_its_hour(marker, options, wait_s, is_read):
    first, second = (qwen(turns, marker, prompt_cache_options=options) for turns in (1, 2))
    assert reads_all(QWEN, sent(QWEN, first, at=0), sent(QWEN, second, at=wait_s)) == is_read


def test_a_marker_that_the_provider_ignores_leaves_its_implicit_cache_on():
    assert reads_all(QWEN, *(qwen(turns, POINT, "qwen3.8-max") for turns in (1, 2)))


@pytest.mark.parametrize(
    ("url", "body", "reasons"),
    [
        (DEEPSEEK, chat(talk(1), model="deepseek-flash"), True),
        (DEEPSEEK, chat(talk(1), model="deepseek-flash", **thinking("disabled")), False),
        (DEEPSEEK, chat(talk(1), model="deepseek-chat"), False),
        (QWEN, chat(talk(1), model="qwen4-max"), True),
        (QWEN, chat(talk(1), model="qwen4-max", enable_thinking=False), False),
        (RESPONSES, responses("a", model="gpt-6-luna"), True),
        (RESPONSES, responses("a", model="gpt-6-luna", reasoning={"effort": "none"}), False),
        (RESPONSES, responses("a", model="gpt-5.4"), False),
        (CHAT, chat(talk(1), model="gpt-6-luna"), False),
        (GEMINI, {"contents": {"parts": {"text": "a"}}}, True),
        (GEMINI.replace("flash", "flash-lite"), {"contents": {"parts": {"text": "a"}}}, False),
    ],
)
def test_which_models_reason_unasked(url, body, reasons):
    assert reasons_unasked(calls(url, body)[0]) == reasons


@pytest.mark.parametrize(
    ("url", "body"),
    [
        (ANTHROPIC, messages([user(IMAGE)], **effort("low"))),
        (QWEN, qwen(2, POINT, prompt_cache_options={"ttl": "1h"})),
    ],
)
def test_rendering_twice_changes_nothing(url, body):
    [one] = calls(url, body)
    assert as_rendered(one) == one.prompt


@pytest.mark.parametrize(
    ("model", "reasoning", "is_default"),
    [
        ("claude-sonnet-4.5", {"enabled": False}, True),
        ("claude-sonnet-4.5", {"enabled": True}, False),
        ("claude-sonnet-4.5", {"effort": "high"}, False),
        ("claude-sonnet-5", {"enabled": True}, True),
        ("claude-sonnet-5", {"effort": "high"}, True),
        ("claude-sonnet-5", {"enabled": False}, False),
    ],
)
def test_openrouters_switch_is_judged_by_the_models_default(model, reasoning, is_default):
    first, second = (chat(talk(turns), model=f"anthropic/{model}", **MARK) for turns in (1, 2))
    assert reads_all(OPENROUTER, first, second | {"reasoning": reasoning}) == is_default


def test_adaptive_thinking_is_deepseeks_usual_thinking():
    url = "https://api.deepseek.com/anthropic/v1/messages"
    first, second = (messages(tool_loop(steps), model="deepseek-flash") for steps in (1, 2))
    assert reads_all(url, first, second | thinking("adaptive"))


@pytest.mark.parametrize(
    ("model", "marker", "reads"),
    [("qwen3-coder-plus", {}, False), ("qwen3-coder-plus", MARK, True), ("qwen3-32b", {}, True)],
)
def test_some_qwen_models_need_markers_on_openrouter(model, marker, reads):
    body = chat([user(text(SYSTEM, **marker))], model=f"qwen/{model}")
    assert reads_all(OPENROUTER, body, body) == reads


@pytest.mark.parametrize(
    ("model", "fields", "is_rendered"),
    [
        ("kimi-k2.6", {}, False),
        ("kimi-k2.6", {"thinking": {"keep": "all"}}, True),
        ("kimi-k3", {}, True),
    ],
)
def test_whether_kimi_renders_an_earlier_turns_reasoning(model, fields, is_rendered):
    question, answer, later = talk(2)
    body = chat([question, answer | {"reasoning_content": "Hm."}, later], model=model, **fields)
    [request] = calls(f"{KIMI}/v1/chat/completions", body)
    assert any(block.kind == "reasoning" for block in request.prompt.history) == is_rendered
