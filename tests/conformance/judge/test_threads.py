"""Which request continues which: side calls, forks and single questions, with no labels."""

import gc

import pytest

from cacheproof.conformance.judge import Judge
from cacheproof.conformance.judge.sent import Sent
from tests.conformance.judge.habits import turns
from tests.conformance.judge.helpers import MAIN, side_call, threads, transcript
from tests.traffic import (
    ANTHROPIC,
    CHAT,
    MARK,
    SYSTEM,
    assistant,
    calls,
    chat,
    found,
    judged,
    messages,
    prose,
    sent,
    talk,
    text,
    tool,
    tool_loop,
    user,
)


@pytest.mark.parametrize("place", range(5))
@pytest.mark.parametrize("history", [tool_loop(0), tool_loop(2), transcript(2)])
def test_a_title_call_anywhere_is_a_thread_of_its_own(place, history):
    bodies = [*MAIN[:place], side_call("Write a title for this.", history), *MAIN[place:]]
    names = threads(ANTHROPIC, *bodies)
    assert names.count(names[place]) == 1
    assert len(set(names)) == 2


def test_a_router_that_reads_a_window_of_the_history():
    def router(steps):
        return side_call("You are a router.", tool_loop(steps)[-3:])

    bodies = [body for n in range(1, 4) for body in (MAIN[n], router(n))]
    assert threads(ANTHROPIC, *bodies) == "121212"


def test_sub_agents_with_the_same_tools_interleave():
    def helper(name, steps):
        return messages(tool_loop(steps, name), system=prose(name, 2400))

    bodies = [MAIN[0], helper("a", 0), helper("b", 0), helper("a", 1), helper("b", 1), MAIN[1]]
    assert threads(ANTHROPIC, *bodies) == "123231"


def test_a_divergence_is_a_fork_only_if_the_parent_goes_on():
    fork = messages([*tool_loop(1), assistant("Aside."), user("Why?")], tools=[tool("read")])
    assert threads(ANTHROPIC, *MAIN[:2], fork, MAIN[2]) == "1121"
    assert found(ANTHROPIC, *MAIN[:2], fork) == [("tools-removed", [2], "tools[1]")]
    labelled = sent(ANTHROPIC, fork, headers={"x-parent-session-id": "s"})
    parent = sent(ANTHROPIC, MAIN[1], headers={"x-session-id": "s"})
    assert threads(ANTHROPIC, parent, labelled) == "12"


def test_a_retry_is_no_fork_that_excuses_a_break():
    broken = messages(tool_loop(1), system="Now. " + SYSTEM)
    assert found(ANTHROPIC, MAIN[0], broken, MAIN[0], broken)[0][:2] == ("system-changed", [1, 3])


def test_a_second_run_may_have_another_system_prompt():
    again = [messages(tool_loop(n), system=prose("other", 2400)) for n in range(3)]
    assert threads(ANTHROPIC, *MAIN[:3], *again) == "111222"


def test_conversations_that_open_alike_and_a_turn_tried_again():
    context = [{"role": "user", "content": prose("context", 900)}]
    one, two = ([chat(context + talk(n, topic)) for n in (1, 2, 3)] for topic in "ab")
    assert threads(CHAT, *one, *two) == "111222"
    reworded = chat([*talk(3)[:-1], {"role": "user", "content": "Or rather this."}])
    assert threads(CHAT, chat(talk(2)), chat(talk(3)), reworded) == "121"


def test_single_questions_are_compared_on_their_opening():
    def asked(question, **fields):
        return messages([user(question)], **fields)

    trace = judged(ANTHROPIC, asked("One?"), asked("Two?"))
    assert (trace.findings, trace.compared) == ([], 1)
    clocks = [asked(f"Question {n}?", system=f"It is 10:0{n}. {SYSTEM}") for n in range(2)]
    assert found(ANTHROPIC, *clocks) == [("system-changed", [1], "system[0].text")]
    marked_last = [asked(question, system=[text(SYSTEM)]) for question in ("One?", "Two?")]
    assert found(ANTHROPIC, *marked_last) == [
        ("breakpoint-volatile", [1], "messages[0].content[0].text")
    ]


def test_unrelated_requests_compare_nothing():
    assert (
        judged(CHAT, chat(talk(1, "a"), "Be one."), chat(talk(1, "b"), "Act as two.")).compared == 0
    )


def test_other_traffic_keeps_its_index_and_a_malformed_call_is_named():
    other = sent("https://example.com/upload", {})
    trace = judged(ANTHROPIC, other, *MAIN[:2])
    assert ([request.index for request in trace.requests], trace.passed_over) == ([1, 2], 1)
    trace = judged(ANTHROPIC, MAIN[0], {"model": "claude", "messages": [7]}, MAIN[1])
    assert (trace.problem, trace.compared) == ("exchange 1: messages[0]: should be an object", 1)


def test_two_customers_who_say_the_same_have_a_thread_each():
    def customer(name, *later):
        return chat([user("Hello."), *later], prose(name, 400))

    reply = assistant("Yes?"), user("Help.")
    assert threads(CHAT, customer("ann"), customer("bob"), customer("bob", *reply)) == "122"


def test_a_link_records_its_basis():
    def bases(*bodies):
        return [request.basis for request in judged(CHAT, *bodies).requests]

    restamped = [m | {"content": f"Now: {m['content']}"} for m in talk(2)]
    assert bases(chat(talk(2)), chat(talk(3)), chat(talk(4)[2:])) == [None, "exact", "reply"]
    assert bases(chat(talk(1)), chat(restamped)) == [None, "guessed"]


def test_forty_conversations_that_restamp_every_message():
    def body(topic, count):
        stamped = [
            user(f"[10:0{count}] {m['content'][0]['text']}") | {"role": m["role"]}
            for m in turns(count, topic, 200)
        ]
        return messages(stamped)

    trace = judged(ANTHROPIC, *(body(topic, count) for count in (1, 2, 3) for topic in range(40)))
    assert [(f.code, f.requests) for f in trace.findings] == [
        ("history-edited", list(range(40, 120)))
    ]


def test_questions_with_worked_examples_in_common_are_no_conversation():
    examples = talk(6)
    bodies = [chat([*examples[n : n + 4], user(prose(f"q{n}"))]) for n in (0, 2, 4)]
    assert threads(CHAT, *bodies) == "123"


def test_a_bounded_judge_forgets_requests_and_keeps_findings():
    def nodes():
        gc.collect()
        return sum(type(each) is Sent for each in gc.get_objects())

    bodies = [
        chat(talk(n, f"t{topic}"), SYSTEM + "!" * (topic == 0 and n == 2))
        for topic in range(40)
        for n in (1, 2, 3)
    ]
    before, bounded = nodes(), Judge("test", keep=20)
    for one in calls(CHAT, *bodies):
        bounded.observe(one)
    trace = bounded.trace()
    assert [(f.code, f.requests) for f in trace.findings] == [("system-changed", [1, 2])]
    assert [request.index for request in trace.requests] == list(range(100, 120))
    assert trace == bounded.trace()
    assert nodes() - before <= 31
    assert "were forgotten" in trace.remarks[-1]


def test_a_side_branch_neither_raises_an_alarm_nor_hides_a_break():
    suggestion = chat([*talk(2)[:-1], {"role": "user", "content": "What would I say next?"}])
    assert found(CHAT, chat(talk(1)), suggestion, chat(talk(2)), chat(talk(3))) == []
    assert found(CHAT, chat(talk(1)), suggestion, chat(talk(2), SYSTEM + "!"))[0][:2] == (
        "system-changed",
        [2],
    )


def test_single_questions_with_shuffled_tools():
    one = messages([user("One?")])
    assert found(ANTHROPIC, one, messages([user("Two?")], tools=one["tools"][::-1])) == [
        ("tools-reordered", [1], "tools[0]")
    ]


def test_a_shorter_conversation_that_only_opens_alike_is_another_thread():
    other = [*talk(1), *talk(2, "other")[1:]]
    assert threads(CHAT, chat(talk(3)), chat(other)) == "12"


def test_one_question_to_two_models_is_no_break():
    trace = judged(CHAT, chat(talk(1)), chat(talk(1), model="gpt-4o"))
    assert (trace.findings, trace.compared, trace.requests[1].parent) == ([], 1, None)
    assert trace.tokens.elsewhere > 3000


def test_single_questions_may_have_a_clock_behind_their_breakpoint():
    def body(minute, **mark):
        system = [text(SYSTEM, **mark), text(f"It is 10:0{minute}.", **MARK)]
        return messages([user(f"Question {minute}?")], system=system)

    assert found(ANTHROPIC, body(1, **MARK), body(2, **MARK)) == []
    assert found(ANTHROPIC, body(1), body(2)) == [("system-changed", [1], "system[1].text")]
