"""The requests that a provider answers with a 400."""

import pytest

from tests.traffic import (
    ANTHROPIC,
    CHAT,
    HOUR,
    KIMI,
    MARK,
    POINT,
    RESPONSES,
    SYSTEM,
    TOOLS,
    assistant,
    calls,
    chat,
    messages,
    responses,
    talk,
    text,
    tool_loop,
    user,
)

THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}


@pytest.mark.parametrize(
    ("url", "body", "message"),
    [
        (ANTHROPIC, messages(tool_loop(0), tools=[t | MARK for t in TOOLS]), "Found 5."),
        (
            ANTHROPIC,
            messages(tool_loop(0), tools=[t | MARK for t in TOOLS[:2]], **MARK),
            "Found 5.",
        ),
        (
            ANTHROPIC,
            messages([user(text("A.", **HOUR), "B.")]),
            "messages.0.content.0.cache_control.ttl",
        ),
        (ANTHROPIC, messages(tool_loop(0), **HOUR), "differs from the ttl of the top-level"),
        (ANTHROPIC, messages([user("")]), "cannot be set for empty text blocks"),
        (ANTHROPIC, messages([user("A."), assistant(THINKING)]), "Extra inputs are not permitted"),
        (
            ANTHROPIC,
            messages([user({"type": "tool_result", "content": [text("A.", **MARK)]})]),
            "within",
        ),
        (ANTHROPIC, messages(tool_loop(0), cache_control={"type": "lasting"}), "'ephemeral'"),
        (
            ANTHROPIC,
            messages(tool_loop(0), cache_control={"type": "ephemeral", "ttl": "2h"}),
            "'5m' or '1h'",
        ),
        (CHAT, chat([user(text("A.", **POINT))]), "prompt_cache_breakpoint is not supported"),
        (
            CHAT,
            chat(talk(1), prompt_cache_options={"mode": "implicit"}),
            "not supported on this model",
        ),
        (CHAT, chat(talk(1), model="gpt-5.6", prompt_cache_options={"ttl": "12h"}), "'30m'"),
        (RESPONSES, responses(talk(1), prompt_cache_key="k" * 65), "length 65 instead"),
        (
            "https://chatgpt.com/backend-api/codex/responses",
            responses(talk(1), store=True),
            "Store",
        ),
        (
            f"{KIMI}/v1/chat/completions",
            chat(talk(1), model="kimi-k3", prompt_cache_options={"ttl": "30m"}),
            "'1h'",
        ),
    ],
)
def test_what_a_provider_refuses(url, body, message):
    (refused,) = calls(url, body)
    assert refused.refusal.status == 400
    assert message in refused.refusal.message


def test_reasoning_is_bound_to_its_prefix_on_the_models_that_check():
    def refused(model, **fields):
        history = [user("A."), assistant(THINKING, "B."), user("C.")]
        bodies = [messages(history, model=model, system=s, **fields) for s in (SYSTEM, "Edited.")]
        return [bool(one.refusal) for one in calls(ANTHROPIC, *bodies)]

    dropping = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    assert refused("claude-fable-5-2") == [False, True]
    assert refused("claude-fable-5-2", thinking=dropping) == refused("claude-opus-5") == [False] * 2


def test_a_binding_that_has_been_forgotten_refuses_nothing(monkeypatch):
    monkeypatch.setattr("cacheproof.fakes.cache.refusals._BINDINGS", 0)
    history = [user("A."), assistant(THINKING, "B."), user("C.")]
    bodies = [messages(history, model="claude-fable-5-2", system=s) for s in (SYSTEM, "Edited.")]
    assert [one.refusal for one in calls(ANTHROPIC, *bodies)] == [None, None]
