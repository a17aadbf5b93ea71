"""The second formats that some providers serve. The matrix leaves them out, to stay short."""

import pytest
from msgspec.structs import replace

from cacheproof.conformance.reference.matrix import BY_NAME
from cacheproof.conformance.scenarios import load_scenarios

UNBROKEN = [each for each in load_scenarios() if not each.breaks and each.only == ("*",)]
MESSAGES = "anthropic-messages"


def subject_with(route, **changes):
    subject = BY_NAME[f"{route} strict"]
    return replace(subject, endpoint=replace(subject.endpoint, **changes))


OTHERS = {
    "deepseek-messages": subject_with(
        "deepseek", format=MESSAGES, base_url="https://api.deepseek.com/anthropic"
    ),
    "grok-chat": subject_with("grok", format="openai-chat"),
    "kimi-responses": subject_with("kimi", format="openai-responses"),
    "mimo-responses": subject_with("mimo", format="openai-responses"),
    "qwen-messages": subject_with(
        "qwen", format=MESSAGES, base_url="https://dashscope-intl.aliyuncs.com/apps/anthropic"
    ),
}


@pytest.mark.parametrize("scenario", UNBROKEN, ids=lambda scenario: scenario.name)
@pytest.mark.parametrize("route", OTHERS)
def test_a_scenario_without_breaks_has_none_in_another_format(route, scenario, played_to):
    played_to("pass", scenario, OTHERS[route])
