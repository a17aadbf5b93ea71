"""Services whose verdict depends on more than a request and the one before it."""

import random

import pytest

from cacheproof.conformance.judge import judge
from tests.conformance.judge.helpers import loud, side_call, transcript
from tests.traffic import (
    ANTHROPIC,
    CHAT,
    MARK,
    SYSTEM,
    assistant,
    chat,
    exchanges,
    judged,
    messages,
    sent,
    sentences,
    talk,
    text,
    tool_loop,
    user,
)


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


def handbooks(tenants, name_first):
    for n in range(6):
        for tenant in range(tenants):
            name, handbook = f"You talk to employee {n * 7919 + tenant}.", sentences(tenant, 20_000)
            parts = [name, handbook] if name_first else [handbook, name]
            words = "\n".join([*parts, sentences((tenant, n), 150)])
            yield sent(CHAT, chat([user(words)]), at=20 * n + tenant)


@pytest.mark.parametrize("tenants", [1, 2, 12])
def test_a_tenants_handbook_between_a_name_and_a_question(tenants):
    faulty, mended = (handbooks(tenants, name_first) for name_first in (True, False))
    assert_saves(CHAT, faulty, mended, "shared-text-late")


GREETING = [user("Hi"), assistant("Hello! How can I help you today?")]


def chats(request_of, again=()):
    """Six conversations that take turns. The turns in `again` are regenerated."""
    for turn in range(4):
        for n in range(6):
            history = [*GREETING, user("Track my order")]
            for earlier in range(turn):
                history.append(assistant(sentences((n, earlier), 900)))
                history.append(user(sentences((n, earlier, "user"), 99)))
            yield from [request_of(n, history)] * (1 + ((n, turn) in again))


def customer(n, history):
    return sent(CHAT, chat(history, f"{SYSTEM}\nCustomer: {sentences(n, 700)}"))


def pinned(n, history):
    return sent(CHAT, chat(history), account=f"account {n // 2}")


@pytest.mark.parametrize("again", [(), {(0, 1)}], ids=["once", "regenerated"])
@pytest.mark.parametrize("request_of", [customer, pinned])
def test_a_greeting_and_a_button_do_not_join_conversations(request_of, again):
    trace = judged(CHAT, *chats(request_of, again))
    assert [each.code for each in trace.findings if each.severity == "error"] == []


def test_a_regenerated_step_takes_no_other_conversations_opening():
    opened = list(chats(pinned))
    first_of_two = opened[6]
    trace = judged(CHAT, *opened[:6:2], first_of_two, first_of_two)
    assert [each.parent for each in trace.requests] == [None, None, None, 0, 3]


def test_two_menu_choices_that_both_end_in_yes_are_no_edit():
    def menu(n):
        return [user(f"Option {n}"), assistant(sentences(("menu", n), 1500)), user("Yes")]

    trace = judged(ANTHROPIC, *(messages([*GREETING, *menu(n)]) for n in range(2)))
    assert (loud(trace), trace.requests[1].parent) == ([], None)


def test_a_user_who_adds_to_a_message_now_and_then_keeps_no_history_in_it():
    history, bodies = [], []
    for turn in range(9):
        words = sentences(turn, 300)
        versions = [words, f"{words} {sentences(-turn, 99)}"] if turn in (2, 6) else [words]
        bodies += [messages([*history, user(each)]) for each in versions]
        history += user(versions[-1]), assistant(sentences((turn, 0), 1500))
    assert {each.severity for each in loud(judged(ANTHROPIC, *bodies))} <= {"warning"}


def summarised(summary_call):
    """A tool loop that starts again with its task and a summary, and has no id."""
    history = tool_loop(6)
    restart = [history[0], user(sentences("summary", 900))]
    after = [restart + tool_loop(steps, "more")[1:] for steps in range(3)]
    return [
        *(messages(tool_loop(steps)) for steps in range(7)),
        summary_call(history),
        *map(messages, after),
    ]


def test_a_restart_that_repeats_the_task_shows_the_call_before_it():
    def flattened(history):
        return side_call("Sum up.", transcript(len(history) // 2))

    [finding] = loud(judged(ANTHROPIC, *summarised(flattened)))
    assert (finding.code, finding.severity) == ("compaction-unshared", "warning")


def test_a_changed_prompt_does_not_hide_that_a_call_has_no_breakpoint():
    def own_prompt(history):
        return messages([*history, user("Sum up.")], system="You sum up.", marked=False)

    def shared(history):
        return messages([*history, user("Sum up.")])

    faulty, mended = (judged(ANTHROPIC, *summarised(call)) for call in (own_prompt, shared))
    assert {each.code for each in loud(faulty)} == {"system-changed", "breakpoint-missing"}
    assert faulty.saves_usd == pytest.approx(faulty.input_usd - mended.input_usd, rel=0.1)


def with_suggestions(marked):
    """After each turn, a call with the same prompt and history asks for follow-up questions."""
    history = []
    for turn in range(6):
        history.append(user(sentences(turn, 300)))
        yield messages(history)
        history.append(assistant(sentences((turn, "reply"), 3000)))
        if turn < 5:
            yield messages([*history, user("Suggest three questions.")], marked=marked)


def test_side_calls_that_only_lack_their_breakpoints():
    assert_saves(ANTHROPIC, with_suggestions(False), with_suggestions(True), "breakpoint-missing")


def answers(articles, marked):
    """One-off questions, each behind the one article that a search has found."""
    rng = random.Random(0)
    for n in range(100):
        article = text(sentences(rng.randrange(articles), 9000), **(MARK if marked else {}))
        body = messages([user(article, sentences((n, "question"), 100))], marked=False)
        yield sent(ANTHROPIC, body | {"system": [text(SYSTEM, **MARK)]}, at=n)


def test_articles_that_seldom_come_again_are_not_worth_a_breakpoint():
    plain, marked = (judged(ANTHROPIC, *answers(300, marked)) for marked in (False, True))
    assert marked.input_usd > plain.input_usd
    assert loud(plain) == []


def test_the_saving_of_marked_articles_counts_those_that_never_come_again():
    plain, marked = (judged(ANTHROPIC, *answers(60, marked)) for marked in (False, True))
    assert plain.saves_usd == pytest.approx(plain.input_usd - marked.input_usd, rel=0.05)


def test_one_off_requests_with_a_rare_follow_up_need_no_breakpoint():
    bodies = []
    for n in range(42):
        history = [user(sentences(n, 9000))]
        histories = [history, [*history, assistant("Yes."), user("Why?")]][: 1 + (n % 7 == 0)]
        head = {"system": [text(SYSTEM, **MARK)]}
        bodies += [messages(each, marked=False) | head for each in histories]
    assert loud(judged(ANTHROPIC, *bodies)) == []


@pytest.mark.parametrize(("status", "severity"), [(503, "warning"), (None, "error")])
@pytest.mark.parametrize("returns", [False, True])
def test_a_move_to_another_account_is_no_error_after_a_failure(status, severity, returns):
    def asked(turns, account, **fields):
        return sent(CHAT, chat(talk(turns)), account=account, **fields)

    failed = [asked(3, "first", status=status)] if status else []
    later = [asked(3, "second"), asked(4, "first" if returns else "second")]
    [finding] = loud(judged(CHAT, asked(1, "first"), asked(2, "first"), *failed, *later))
    assert (finding.code, finding.severity) == ("account-changed", severity)
    assert (finding.saves_usd is None) == bool(status)


def test_a_saving_that_another_finding_counts_has_no_dollars_without_a_price():
    bodies = [chat(talk(n), f"Time: 10:0{n}.\nRequest: {n * 7919}.\n{SYSTEM}") for n in range(1, 5)]
    findings = judge("test", exchanges(CHAT, bodies), prices=lambda *_: None).findings
    assert [(each.severity, each.saves_usd) for each in findings] == [("error", None)] * 2
