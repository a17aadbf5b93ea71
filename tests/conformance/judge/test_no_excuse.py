"""Faults stay errors beside traffic that looks like an innocent reading of them."""

from tests.traffic import (
    ANTHROPIC,
    CHAT,
    assistant,
    chat,
    judged,
    messages,
    sent,
    sentences,
    user,
)


def errors(url, *bodies):
    findings = judged(url, *bodies).findings
    return {each.code: len(each.requests) for each in findings if each.severity == "error"}


def nightly(run, **failure):
    """Two steps that go to the next two of three accounts. Every run opens with the same words."""
    at, opening = 7200 * run, [user("Run the nightly audit.")]
    second = [*opening, assistant(sentences(run, 900)), user("Go on.")]
    if failure:
        yield sent(ANTHROPIC, messages(opening), at=at - 1, account=f"{2 * run % 3}", **failure)
    yield sent(ANTHROPIC, messages(opening), at=at, account=f"{2 * run % 3}")
    yield sent(ANTHROPIC, messages(second), at=at + 10, account=f"{(2 * run + 1) % 3}")


def test_an_old_run_with_the_same_opening_does_not_excuse_rotating_accounts():
    assert errors(ANTHROPIC, *(call for n in range(8) for call in nightly(n))) == {
        "account-changed": 8
    }


def test_a_failure_that_was_retried_in_place_does_not_excuse_the_next_move():
    runs = (call for n in range(8) for call in nightly(n, status=529))
    assert errors(ANTHROPIC, *runs) == {"account-changed": 8}


def test_documents_that_never_come_again_do_not_excuse_an_unmarked_rubric():
    def request(n):
        first = sentences("rubric" if n % 5 == 0 else n, 12_000)
        history = [user(first, sentences((n, "question"), 100))]
        return messages(history, marked=False, system=None, tools=None)

    assert errors(ANTHROPIC, *map(request, range(50))) == {"breakpoint-missing": 9}


def test_healthy_chats_do_not_excuse_a_history_in_one_text():
    bodies = []
    for n in range(8):
        said = [(user, assistant)[turn % 2](sentences((n, turn), 300)) for turn in range(23)]
        bodies += [messages(said[:end]) for end in range(1, 24, 2)]
    steps = [sentences(("step", n), 3000) for n in range(10)]
    bodies += [messages([user("\n".join(steps[:end]))]) for end in range(1, 11)]
    assert errors(ANTHROPIC, *bodies) == {"history-edited": 9}


def clocked(topic, turn, dropped=0):
    """A turn of a conversation that stays below the minimum, so no fix pays in the run itself."""
    said = [(user, assistant)[n % 2](sentences((topic, n), 250)) for n in range(2 * turn + 1)]
    return chat(said[dropped:], f"It is {topic}:{turn:02}. {sentences('rules', 300)}")


def test_single_questions_do_not_excuse_a_clock_in_short_conversations():
    singles, turns = (clocked(n, 0) for n in range(1, 41)), (clocked(0, n) for n in range(4))
    assert errors(CHAT, *singles, *turns) == {"system-changed": 3}


def test_one_dropped_turn_does_not_excuse_a_clock():
    dropping = (clocked(1, turn, dropped=2 * (turn == 4)) for turn in range(5))
    assert errors(CHAT, *(clocked(0, turn) for turn in range(5)), *dropping) == {
        "system-changed": 8
    }
