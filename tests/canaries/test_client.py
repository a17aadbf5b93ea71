"""What a request holds, for each provider and model."""

import json

import pytest

from cacheproof.canaries.budget import Budget
from tests.canaries.helpers import MockHost, error, fake, measure


def first_body(provider, **options):
    host = MockHost(interfere=lambda host: error(401, "Stop"))
    measure("granularity", host, provider, **options)
    return json.loads(host.requests[0]["body"])


@pytest.mark.parametrize(
    ("provider", "other_model", "field", "value"),
    [
        ("grok", "grok-4.7", "reasoning_effort", "none"),
        ("openai", "gpt-5-nano", "reasoning", {"effort": "none"}),
        ("azure", "my-deployment", "reasoning", {"effort": "none"}),
        ("chatgpt", "gpt-6-sol", "reasoning", {"effort": "low"}),
        ("qwen", "qwq-plus", "enable_thinking", False),
    ],
)
def test_only_a_model_that_takes_it_is_told_not_to_reason(provider, other_model, field, value):
    assert first_body(provider)[field] == value
    assert field not in first_body(provider, model=other_model)


@pytest.mark.parametrize("model", ["claude-sonnet-4-6", "anthropic/claude-haiku-4.5"])
def test_claude_behind_a_chat_completions_gateway_gets_its_markers(model):
    gateway = fake("openrouter")
    record = measure("granularity", gateway, model=model, budget=Budget(5, None))
    assert (record.outcome, record.step_tokens, record.drifted) == ("measured", 1, False)


@pytest.mark.parametrize("model", ["mystery", "qwen3-8b", "gpt-6-luna"])
def test_a_model_that_caches_unasked_gets_no_marker(model):
    assert isinstance(first_body(None, model=model)["messages"][0]["content"], str)


@pytest.mark.parametrize(
    ("model", "hint"),
    [("claude-haiku-5-5", "dropping the breakpoints"), ("big", "--provider anthropic")],
)
def test_a_gateway_that_reads_nothing_gets_its_likely_cause(model, hint):
    assert hint in measure("granularity", MockHost(minimum=10**6), model=model).reason
