"""Which request continues which: side calls, forks, chains and compactions, with no labels."""

import gc
import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cacheproof.conformance.judge import Judge
from cacheproof.conformance.threads import Node
from cacheproof.wire.errors import InputError
from tests.traffic import (
    ANTHROPIC,
    CHAT,
    MARK,
    RESPONSES,
    SYSTEM,
    assistant,
    calls,
    chat,
    found,
    judged,
    messages,
    prose,
    responses,
    sent,
    talk,
    text,
    tool,
    tool_loop,
    user,
)

MAIN = [messages(tool_loop(n)) for n in range(4)]
SUMMARY = user("Summary of the work so far: files were read.")


def threads(url, *bodies):
    trace = judged(url, *bodies)
    assert trace.findings == []
    return "".join(request.thread[1:] for request in trace.requests)


def side_call(system, history):
    return messages(history, system=system, tools=None, marked=False)


def transcript(steps):
    return [user("\n".join(str(message["content"]) for message in tool_loop(steps)))]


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
    assert threads(ANTHROPIC, *bodies) == "121314"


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
    assert found(ANTHROPIC, MAIN[0], broken, MAIN[0], broken)[0][:2] == ("system-changed", [1])


def test_a_second_run_may_have_another_system_prompt():
    again = [messages(tool_loop(n), system="Run two. " + SYSTEM) for n in range(3)]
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


@pytest.mark.parametrize("kept", [0, 2])
def test_a_compaction_that_shares_the_prefix_is_a_note(kept):
    asking = messages([*tool_loop(3), assistant("Done."), user("Summarise all this.")])
    after = messages([SUMMARY, *tool_loop(3)[7 - kept :]])
    trace = judged(ANTHROPIC, *MAIN, asking, after)
    assert [(f.code, f.severity, f.requests) for f in trace.findings] == [
        ("compaction", "note", [5])
    ]
    assert {request.thread for request in trace.requests} == {"t1"}


@pytest.mark.parametrize(
    "summary_call",
    [
        side_call("You summarise conversations.", transcript(3)),
        side_call("You summarise conversations.", [*tool_loop(3), assistant("Done."), user("Go.")]),
        messages([*tool_loop(3), assistant("Done."), user("Summarise all this.")], tools=None),
    ],
)
def test_a_summary_call_with_a_prompt_of_its_own(summary_call):
    assert found(ANTHROPIC, *MAIN, summary_call, messages([SUMMARY])) == [
        ("compaction-unshared", [4], "tools"),
        ("compaction", [5], "messages[0].content[0].text"),
    ]


def test_a_call_that_quotes_a_thread_is_no_summary_unless_the_thread_restarts():
    quoting = side_call("You summarise conversations.", transcript(2))
    assert threads(ANTHROPIC, *MAIN[:3], quoting, MAIN[3]) == "11121"
    title = side_call("Write a title that summarises this.", transcript(3))
    assert threads(ANTHROPIC, *MAIN, title, messages(tool_loop(0, "next"))) == "111123"


def test_a_compaction_excuses_a_new_key_but_not_new_tools():
    before = responses([*talk(3), assistant("Done."), user("Summarise.")], prompt_cache_key="a")
    assert (
        found(RESPONSES, before, responses([SUMMARY], prompt_cache_key="b"))[0][0] == "compaction"
    )
    asking = messages([*tool_loop(3), assistant("Done."), user("Summarise.")])
    after = messages([SUMMARY, *tool_loop(3)[-2:]], tools=[tool("read"), tool("write")])
    assert found(ANTHROPIC, asking, after) == [
        ("tools-removed", [1], "tools[1]"),
        ("compaction", [1], None),
    ]


def test_a_summary_that_is_rewritten_at_every_step_is_an_edit():
    def body(turns):
        return chat([user(f"Summary of {turns} turns."), *talk(turns)[-4:]])

    codes = [code for code, _, _ in found(CHAT, chat(talk(4)), body(5), body(6))]
    assert codes == ["compaction", "history-edited"]


def chained(previous, reply, history, **fields):
    return sent(RESPONSES, responses(history, previous_response_id=previous, **fields), reply=reply)


def test_a_chain_is_followed_and_its_replies_are_recognised_when_resent():
    steps = [chained(None, "r1", talk(1)), chained("r1", "r2", talk(2)[-1:]), responses(talk(3))]
    trace = judged(RESPONSES, *steps)
    assert trace.findings == []
    for earlier, later in itertools.pairwise(request.predicted for request in trace.requests):
        assert later.read == earlier.read + earlier.write > 0


def test_a_chain_does_not_carry_the_instructions():
    steps = [chained(None, "r1", talk(1)), chained("r1", "r2", talk(2)[-1:], instructions=None)]
    assert found(RESPONSES, *steps) == [("system-changed", [1], "instructions")]


def test_an_anthropic_thread_carries_tools_and_system():
    first = sent(ANTHROPIC, messages(tool_loop(0), thread={"type": "create"}), reply="m1")
    thread = {"type": "continue", "previous_message_id": "m1"}
    second = messages([user("More.")], system=None, tools=None, thread=thread)
    trace = judged(ANTHROPIC, first, second)
    assert trace.findings == []
    assert trace.requests[1].predicted.read == trace.requests[0].predicted.write


def test_a_thread_keeps_none_of_its_old_markers():
    def step(n):
        thread = {"type": "continue", "previous_message_id": f"m{n - 1}"}
        body = messages([user(f"More {n}.")], system=None, tools=None, thread=thread)
        return sent(ANTHROPIC, body, reply=f"m{n}")

    first = sent(ANTHROPIC, messages(tool_loop(0), **MARK), reply="m0")
    assert found(ANTHROPIC, first, *map(step, range(1, 7))) == []


def test_a_chain_whose_start_is_missing_is_not_judged_as_truncated():
    trace = judged(RESPONSES, chained("gone", "r2", talk(1)))
    assert (trace.findings, trace.compared) == ([], 0)
    assert "does not hold" in trace.remarks[0]


def test_other_traffic_keeps_its_index_and_a_malformed_call_is_named():
    other = sent("https://example.com/upload", {})
    trace = judged(ANTHROPIC, other, *MAIN[:2])
    assert ([request.index for request in trace.requests], trace.passed_over) == ([1, 2], 1)
    with pytest.raises(InputError, match=r"exchange 1: messages\[0\]: should be an object"):
        judged(ANTHROPIC, MAIN[0], {"model": "claude", "messages": [7]})


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.sampled_from("abcdef"), max_size=24), st.sampled_from([None, *"abc"]))
def test_however_conversations_interleave_only_the_broken_one_is_blamed(order, broken):
    bodies, blamed, steps = [], [], dict.fromkeys("abcdef", 0)
    for topic in order:
        if (step := steps[topic]) <= 6:
            clock = f" It is 10:0{step}." * (topic == broken)
            blamed += [len(bodies)] * bool(clock and step)
            # Each conversation opens with the same words, and gets the same replies.
            history = [user("Hello."), assistant("Yes?"), *tool_loop(step, topic)]
            bodies.append(messages(history, system=SYSTEM + clock))
            steps[topic] += 1
    findings = judged(ANTHROPIC, *bodies).findings
    if broken and steps[broken] > 1:
        assert [(f.code, f.requests) for f in findings] == [("system-changed", blamed)]
    elif not broken:
        assert findings == []


def test_a_bounded_judge_forgets_requests_and_keeps_findings():
    def nodes():
        gc.collect()
        return sum(type(each) is Node for each in gc.get_objects())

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
    assert nodes() - before <= 22


def test_a_finished_sub_agent_is_not_the_thread_that_a_compaction_restarts():
    def helper(steps):
        return messages(tool_loop(steps, "sub"), system=SYSTEM + " Help.", tools=[tool("read")])

    asking = messages([*tool_loop(1), *tool_loop(1, "sub")[1:], user("Summarise all this.")])
    bodies = [MAIN[0], helper(0), helper(1), MAIN[1], asking, messages([SUMMARY])]
    assert [code for code, _, _ in found(ANTHROPIC, *bodies)] == ["compaction"]


def test_a_summary_that_takes_two_calls():
    history = [*tool_loop(3), assistant("Done."), user("Write a snapshot.")]
    checked = [*history, assistant("Here."), user("Check it.")]
    summaries = [side_call("You condense sessions.", each) for each in (history, checked)]
    unshared, _ = found(ANTHROPIC, *MAIN, *summaries, messages([SUMMARY]))
    assert unshared == ("compaction-unshared", [4, 5], "tools")


def test_a_side_branch_neither_raises_an_alarm_nor_hides_a_break():
    suggestion = chat([*talk(2)[:-1], {"role": "user", "content": "What would I say next?"}])
    assert found(CHAT, chat(talk(1)), suggestion, chat(talk(2)), chat(talk(3))) == []
    assert found(CHAT, chat(talk(1)), suggestion, chat(talk(2), SYSTEM + "!"))[0][:2] == (
        "system-changed",
        [2],
    )


def test_a_compaction_in_other_words_is_known_by_its_shape():
    asking = messages([*tool_loop(3), assistant("Fertig."), user("Fasse alles zusammen.")])
    after = messages([user(prose("bisher")), *tool_loop(3)[-2:]])
    assert [code for code, _, _ in found(ANTHROPIC, asking, after)] == ["compaction"]


def test_a_clock_that_moves_at_a_compaction_is_still_a_break():
    asking = messages([*tool_loop(3), user("Summarise.")], system=f"10:00 {SYSTEM}")
    after = messages([SUMMARY], system=f"10:05 {SYSTEM}")
    assert found(ANTHROPIC, asking, after)[0] == ("system-changed", [1], "system[0].text")


@pytest.mark.parametrize("link", [{"conversation": "c1"}, {"previous_response_id": "unrecorded"}])
def test_a_chain_is_followed_without_recorded_reply_ids(link):
    first = responses(talk(1), conversation=link.get("conversation"))
    healthy = judged(RESPONSES, first, responses(talk(2)[-1:], **link))
    assert (healthy.findings, healthy.compared) == ([], 1)
    broken = responses(talk(2)[-1:], instructions=SYSTEM + "!", **link)
    assert found(RESPONSES, first, broken) == [("system-changed", [1], "instructions")]


def test_single_questions_with_shuffled_tools():
    one = messages([user("One?")])
    assert found(ANTHROPIC, one, messages([user("Two?")], tools=one["tools"][::-1])) == [
        ("tools-reordered", [1], "tools[0]")
    ]
