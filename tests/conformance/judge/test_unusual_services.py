"""Services whose verdict depends on more than a request and the one before it."""

import pytest

from tests.conformance.judge.helpers import loud
from tests.traffic import ANTHROPIC, CHAT, chat, judged, messages, sent, sentences, user


def assert_saves(url, faulty, mended, code):
    before, after = judged(url, *faulty), judged(url, *mended)
    assert [(each.code, each.severity) for each in loud(before)] == [(code, "error")]
    assert before.saves_usd == pytest.approx(before.input_usd - after.input_usd, rel=0.05)
    assert loud(after) == []


def debate(agents, debates, as_blocks):
    """Agents take turns at one log, and the debates go on at the same time."""
    for turn in range(6 * agents):
        for topic in range(debates):
            log = [sentences((topic, n), 1500 if n else 5000) for n in range(turn + 1)]
            history = [user(*log) if as_blocks else user("\n\n".join(log))]
            body = messages(history, system=sentences(("role", turn % agents), 6000), tools=None)
            yield sent(ANTHROPIC, body, at=10 * turn + topic)


@pytest.mark.parametrize(("agents", "debates"), [(1, 3), (2, 3), (3, 1), (3, 3), (6, 2)])
def test_agents_that_take_turns_at_one_growing_text(agents, debates):
    faulty, mended = (debate(agents, debates, as_blocks) for as_blocks in (False, True))
    assert_saves(ANTHROPIC, faulty, mended, "history-edited")


def questions(asked_twice, question_first):
    for n in range(16):
        for turn in range(2 if n in asked_twice else 1):
            parts = [sentences((n, turn), 150), sentences(n, 30_000)]
            words = "\n".join(parts if question_first else reversed(parts))
            yield sent(CHAT, chat([user(words)], "Answer in brief."), at=15 * n + 5 * turn)


def test_two_questions_on_every_document_are_a_habit():
    faulty, mended = (questions(range(16), question_first) for question_first in (True, False))
    assert_saves(CHAT, faulty, mended, "shared-text-late")


def test_a_second_question_now_and_then_is_no_error():
    trace = judged(CHAT, *questions({3, 8, 12}, question_first=True))
    assert {each.severity for each in loud(trace)} == {"warning"}


@pytest.mark.parametrize(("window", "codes"), [(7, []), (99, ["system-changed"])])
def test_a_clock_costs_nothing_where_a_window_keeps_the_prompt_below_the_minimum(window, codes):
    said = [{"role": ("user", "assistant")[n % 2], "content": sentences(n, 140)} for n in range(24)]
    bodies = [
        chat(said[:n][-window:], f"It is 10:{n:02}. {sentences('rules', 500)}")
        for n in range(1, 24, 2)
    ]
    assert [each.code for each in loud(judged(CHAT, *bodies))] == codes


def test_a_breakpoint_that_one_fix_has_moved_is_not_taken_away_by_the_next():
    rules = sentences("rules", 12_000)
    bodies = [
        messages([user(sentences(n, 6000))], system=[{"type": "text", "text": rules}], tools=None)
        for n in range(8)
    ]
    findings = judged(ANTHROPIC, *bodies).findings
    assert [each.code for each in findings] == ["breakpoint-volatile", "write-unread"]
    assert [each.fix_costs_usd for each in findings] == [None, None]
    assert "counted under" in findings[1].cause
