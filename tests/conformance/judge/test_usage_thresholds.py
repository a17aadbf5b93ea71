"""What a provider's counters and status must say to decide a finding, each from both sides."""

import pytest

from tests.conformance.judge.habits import RULES, own, plain, question, turns
from tests.traffic import ANTHROPIC, MARK, calls, chat, found, judged, messages, sent, text, usages


def claude_usage(read, write, rest=3):
    return {
        "input_tokens": rest,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": write,
    }


@pytest.mark.parametrize(("status", "is_problem"), [(399, True), (400, False)])
def test_a_malformed_request_is_a_problem_unless_the_provider_refused_it(status, is_problem):
    malformed = sent(ANTHROPIC, {"model": "claude-sonnet-4-6", "messages": [7]}, status=status)
    assert bool(judged(ANTHROPIC, malformed).problem) == is_problem


@pytest.mark.parametrize(("read", "code"), [(1450, "parallel-cold-start"), (1550, "provider-miss")])
def test_a_request_that_read_half_of_a_prefix_was_not_still_writing_it(read, code):
    steps = [
        sent(ANTHROPIC, question([text(RULES, **MARK)], own(n)), at=n, usage=usage)
        for n, usage in enumerate((claude_usage(read, 3000 - read, 70), claude_usage(0, 3000, 70)))
    ]
    assert [each for each, _, _ in found(ANTHROPIC, *steps)] == [code]


@pytest.mark.parametrize(("share", "codes"), [(0.45, ["effort-changed"]), (0.55, [])])
def test_a_change_is_excused_if_over_half_of_what_it_should_lose_was_read(share, codes):
    first, second = messages(turns(1)), messages(turns(2), output_config={"effort": "low"})
    before, predicted = usages(ANTHROPIC, first, second)
    read = predicted.read + int(share * (before.total - predicted.read))
    usage = claude_usage(read, predicted.total - read - 3)
    findings = found(ANTHROPIC, first, sent(ANTHROPIC, second, usage=usage))
    assert [code for code, _, _ in findings] == codes


@pytest.mark.parametrize(("times", "named"), [(3.9, False), (4.1, True)])
def test_a_reply_lost_its_reasoning_if_it_was_four_times_what_came_back(times, named):
    url = "https://api.x.ai/v1/chat/completions"
    bodies = [chat(plain(turns(n, size=1500)), model="grok-4.5") for n in (1, 2)]
    sent_back = 1500 / calls(url, *bodies)[0].rules.text_chars
    usage = {
        "prompt_tokens": 4400,
        "completion_tokens": int(times * sent_back),
        "prompt_tokens_details": {"cached_tokens": 0},
    }
    (finding,) = judged(url, *(sent(url, body, usage=usage) for body in bodies)).findings
    assert ("reasoning" in finding.fix) == named
