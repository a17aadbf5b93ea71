"""The second formats that some providers serve. The matrix leaves them out, to stay short."""

import pytest
from msgspec.structs import replace

from cacheproof.conformance.gate import conclude
from cacheproof.conformance.reference.cases import play
from cacheproof.conformance.reference.expectations import STRICT, reported_read
from cacheproof.conformance.reference.matrix import BY_NAME
from cacheproof.conformance.scenarios import load_scenarios
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.reports.result import terminal

RULEBOOK = Rulebook()
UNBROKEN = [scenario for scenario in load_scenarios() if not scenario.breaks]
MESSAGES = "anthropic-messages"


def subject_with(route, **changes):
    subject = BY_NAME[f"{route} smart"]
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
UNCACHED = {
    "claude-chat": subject_with("glm-openrouter", model="anthropic/claude-sonnet-5.5"),
    "kimi-messages": subject_with(
        "kimi", format=MESSAGES, base_url="https://api.moonshot.ai/anthropic"
    ),
}


@pytest.mark.parametrize("scenario", UNBROKEN, ids=lambda scenario: scenario.name)
@pytest.mark.parametrize("route", OTHERS)
def test_a_scenario_without_breaks_has_none_in_another_format(route, scenario):
    trace = play(scenario, OTHERS[route], RULEBOOK).trace
    assert trace.verdict == "pass", terminal.render(conclude([trace], STRICT))


@pytest.mark.parametrize("route", UNCACHED)
def test_a_route_whose_markers_the_engine_does_not_write_is_not_passed(route):
    played = play(load_scenarios(["tool-loop"])[0], UNCACHED[route], RULEBOOK)
    assert played.trace.verdict == "fail"
    assert set(map(reported_read, played.moves)) == {0}
