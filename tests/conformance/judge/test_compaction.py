"""Compactions and the calls for their summaries, told from edits with no labels."""

import pytest

from tests.conformance.judge.helpers import MAIN, side_call, threads, transcript
from tests.traffic import (
    ANTHROPIC,
    CHAT,
    RESPONSES,
    SYSTEM,
    assistant,
    chat,
    found,
    judged,
    messages,
    prose,
    responses,
    talk,
    tool,
    tool_loop,
    user,
)

SUMMARY = user("Summary of the work so far: files were read.")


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


def test_a_compaction_in_other_words_is_known_by_its_shape():
    asking = messages([*tool_loop(3), assistant("Fertig."), user("Fasse alles zusammen.")])
    after = messages([user(prose("bisher")), *tool_loop(3)[-2:]])
    assert [code for code, _, _ in found(ANTHROPIC, asking, after)] == ["compaction"]


def test_a_clock_that_moves_at_a_compaction_is_still_a_break():
    asking = messages([*tool_loop(3), user("Summarise.")], system=f"10:00 {SYSTEM}")
    after = messages([SUMMARY], system=f"10:05 {SYSTEM}")
    assert found(ANTHROPIC, asking, after)[0] == ("system-changed", [1], "system[0].text")


def test_context_may_move_from_the_system_prompt_to_behind_a_kept_message():
    context = {"role": "system", "content": prose("context")}
    asking = chat([context, *talk(4), assistant("Done."), user("Summarise all this.")])
    after = chat([talk(1)[0], context, SUMMARY])
    assert [code for code, _, _ in found(CHAT, asking, after)] == ["compaction"]


def test_a_summary_put_before_the_whole_history_is_an_edit():
    assert [code for code, _, _ in found(CHAT, chat(talk(2)), chat([SUMMARY, *talk(3)]))] == [
        "history-edited"
    ]
