"""Each way to change the history gets its own code, at the right request and place."""

import copy
import json
from itertools import combinations

import pytest

from tests.conformance.judge.helpers import named
from tests.traffic import (
    ANTHROPIC,
    CHAT,
    DEEPSEEK,
    GEMINI,
    MARK,
    RESPONSES,
    SYSTEM,
    assistant,
    call,
    chat,
    found,
    judged,
    messages,
    prose,
    responses,
    result,
    sentences,
    talk,
    text,
    tool_loop,
    user,
)

THINKING = {"type": "thinking", "thinking": "Let me see.", "signature": "c2ln"}
IMAGE = {"type": "image", "source": {"type": "base64", "data": "QUJD" * 900}}


def test_a_pruned_result():
    pruned = tool_loop(3)
    pruned[2]["content"][0]["content"] = "[cleared]"
    assert found(ANTHROPIC, messages(tool_loop(2)), messages(pruned)) == [
        ("history-pruned", [1], "messages[2].content[0].content")
    ]


def test_reordered_arguments():
    history = tool_loop(2)
    history[1]["content"][0]["input"] = {"limit": 9, "path": "tasku"}
    assert found(ANTHROPIC, messages(tool_loop(1)), messages(history)) == [
        ("key-order-changed", [1], "messages[1].content[0].input")
    ]


def test_respaced_arguments_in_a_string():
    def body(arguments, turns):
        called = {"id": "c", "function": {"name": "read", "arguments": arguments}}
        step = [
            {"role": "assistant", "tool_calls": [called]},
            {"role": "tool", "tool_call_id": "c", "content": "ok"},
        ]
        return chat([*talk(1), *step, *talk(turns)[1:]])

    assert found(CHAT, body('{"a": 1}', 1), body('{"a":1}', 2)) == [
        ("key-order-changed", [1], "messages[2].tool_calls[0].function.arguments")
    ]


@pytest.mark.parametrize("window", [3, 5])
def test_a_sliding_window_of_any_size(window):
    bodies = [chat(talk(n)[-window:]) for n in range(1, 6)]
    broken = list(range(window // 2 + 1, 5))
    assert found(CHAT, *bodies) == [("history-windowed", broken, "messages[1].content")]


def test_a_first_message_that_is_rewritten_whole_is_linked_by_its_id():
    history = [{"role": "user", "content": "Something else."}, *talk(2)[1:]]
    bodies = [
        messages([user(m["content"]) | {"role": m["role"]} for m in h]) for h in (talk(1), history)
    ]
    assert found(ANTHROPIC, *bodies) == []
    assert found(ANTHROPIC, *named("c1", ANTHROPIC, *bodies)) == [
        ("history-edited", [1], "messages[0].content[0].text")
    ]


def test_two_user_messages_merged_into_one():
    apart = [{"role": "user", "content": "One."}, {"role": "user", "content": "Two."}]
    bodies = chat([*apart, *talk(2)[1:]]), chat([user("One.", "Two."), *talk(3)[1:]])
    assert found(CHAT, *bodies)[0][0] == "history-edited"


def test_a_transcript_that_grows_inside_one_message():
    def history(turns):
        return [user(" ".join(message["content"] for message in talk(turns)))]

    assert found(CHAT, chat(history(1)), chat(history(2))) == []
    assert found(ANTHROPIC, messages(history(1)), messages(history(2))) == [
        ("history-edited", [1], "messages[0].content[0].text")
    ]


def test_a_part_added_to_the_last_message_where_entries_end_with_messages():
    first, second = (responses([user(*parts)]) for parts in ([prose("a")], [prose("a"), "And?"]))
    assert found(RESPONSES, first, second) == [("history-edited", [1], "input[0].content[1]")]


def test_dropped_reasoning():
    reasoned = talk(2)
    reasoned[1]["reasoning_content"] = prose("thought")
    bodies = [
        chat(history, model="deepseek-v4-pro", tools=[{"function": {"name": "f"}}])
        for history in (reasoned, talk(3))
    ]
    assert found(DEEPSEEK, *bodies) == [("reasoning-dropped", [1], "messages[2].reasoning_content")]


def thinking_turns(model, edit=False):
    turn = [user("Go."), assistant(THINKING, call("a")), user(result("a"))]
    later = [*copy.deepcopy(turn), assistant("Done."), user("Again.")]
    if edit:
        later[2]["content"][0]["content"] = "gone"
    return messages(turn, model=model), messages(later, model=model)


def test_reasoning_that_the_provider_strips_is_a_note():
    assert found(ANTHROPIC, *thinking_turns("claude-sonnet-4-6")) == []
    (finding,) = judged(ANTHROPIC, *thinking_turns("claude-sonnet-4-5")).findings
    assert (finding.code, finding.severity) == ("reasoning-stripped", "note")


def test_a_note_does_not_hide_an_edit_behind_it():
    codes = [
        code for code, _, _ in found(ANTHROPIC, *thinking_turns("claude-sonnet-4-5", edit=True))
    ]
    assert codes == ["reasoning-stripped", "history-pruned"]


def gemini(signature, *, output="ok", turns=1):
    contents = [
        {"role": "user", "parts": [{"text": "Go."}]},
        {
            "role": "model",
            "parts": [{"functionCall": {"name": "f"}, "thoughtSignature": signature}],
        },
        {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {"o": output}}}]},
        {"role": "model", "parts": [{"text": "Done."}]},
        {"role": "user", "parts": [{"text": "Again."}]},
    ]
    return {
        "systemInstruction": {"parts": [{"text": SYSTEM}]},
        "contents": contents[: 1 + 2 * turns],
    }


def test_a_changed_signature_is_a_warning_and_hides_nothing():
    path = "contents[1].parts[0].thoughtSignature"
    assert found(GEMINI, gemini("abc"), gemini("skip", turns=2)) == [
        ("signature-changed", [1], path)
    ]
    both = judged(GEMINI, gemini("abc", turns=2), gemini("skip", output="other", turns=2)).findings
    assert [finding.severity for finding in both] == ["warning", "error"]


def test_the_first_image_is_a_note_and_a_dropped_one_an_error():
    shown = [*tool_loop(1), assistant("Show me."), user(IMAGE, "Here.")]
    dropped = [*shown[:-1], user("Here."), assistant("Seen."), user("Next.")]
    assert found(ANTHROPIC, messages(tool_loop(1)), messages(shown), messages(dropped)) == [
        ("first-image", [1], "messages[4].content[0]"),
        ("history-pruned", [2], "messages[4].content[0]"),
    ]


@pytest.mark.parametrize(("marked", "code"), [(1, "breakpoint-volatile"), (0, "volatile-tail")])
def test_a_reminder_that_rides_on_the_last_message(marked, code):
    def body(steps):
        history = tool_loop(steps)
        history[-1]["content"].append(text(f"Step {steps}."))
        history[-1]["content"][marked] |= MARK
        return messages(history, marked=False, system=[text(SYSTEM, **MARK)])

    assert found(ANTHROPIC, body(0), body(1)) == [(code, [1], "messages[0].content[1]")]


def test_a_window_over_replies_that_open_with_reasoning():
    def step(name):
        return [assistant(THINKING | {"thinking": name}, call(name)), user(result(name))]

    first, later = ([user("Go."), *(m for n in names for m in step(n))] for names in ("ab", "bc"))
    assert found(ANTHROPIC, messages(first), messages(later))[0][0] == "history-windowed"


def test_a_reminder_that_moves_to_each_new_message_is_a_note():
    first, second = [user("Go.", "Mind.")], [user("Go."), assistant("Yes."), user("On.", "Mind.")]
    assert found(CHAT, chat(first), chat(second)) == [
        ("volatile-tail", [1], "messages[1].content[1]")
    ]


@pytest.mark.parametrize(("words", "code"), [(600, "volatile-tail"), (800, "history-edited")])
def test_a_reminder_that_moves_is_an_edit_if_it_is_long(words, code):
    reminder = prose("mind", words + 100)
    first, second = [user("Go.", reminder)], [user("Go."), assistant("Yes."), user("On.", reminder)]
    assert found(CHAT, chat(first), chat(second))[0][0] == code


@pytest.mark.parametrize("layout", ["At 10:0{n}. {text}", "{text} At 10:0{n}."])
def test_a_first_message_with_a_clock_is_an_edit_from_the_first_step_on(layout):
    def body(n):
        return chat([user(layout.format(n=n, text=prose("task"))), *talk(n)[1:]])

    assert found(CHAT, body(1), body(2), body(3))[0][:2] == ("history-edited", [1, 2])


def test_an_agent_that_keeps_only_its_last_tool_step():
    bodies = [messages([*tool_loop(0), *tool_loop(n)[1:][-2:]]) for n in range(4)]
    (finding,) = judged(ANTHROPIC, *bodies).findings
    assert (finding.severity, finding.requests) == ("error", [2, 3])


def test_call_ids_that_are_made_anew_for_each_request():
    def body(steps):
        text = json.dumps(messages(tool_loop(steps)))
        return json.loads(text.replace("id-", f"id{steps}-"))

    assert found(ANTHROPIC, *map(body, range(4)))[0][:2] == ("history-edited", [2, 3])


def test_a_next_turn_that_keeps_the_answer_and_drops_the_tool_steps():
    next_turn = messages([*tool_loop(0), assistant("Done."), user("Again.")])
    assert found(ANTHROPIC, *(messages(tool_loop(n)) for n in range(3)), next_turn)[0][1] == [3]


@pytest.mark.parametrize("note", ["[older messages removed]", "[removed to keep this compact]"])
def test_a_note_that_some_messages_were_cut_is_no_summary(note):
    cut = [user(note), *talk(6)[-8:]]
    assert found(CHAT, chat(talk(5)), chat(cut))[0][0] == "history-edited"


def test_a_speakers_name_and_the_order_of_an_output_schema_are_prompt():
    spoken = [talk(1)[0] | {"name": "ann"}, *talk(2)[1:]]
    assert found(CHAT, chat(spoken), chat(talk(3))) == [("history-edited", [1], "messages[1].name")]
    formats = [{"type": "json_schema", "schema": dict.fromkeys(keys, 1)} for keys in ("ab", "ba")]
    bodies = [responses(talk(n), text={"format": f}) for n, f in enumerate(formats, 1)]
    assert found(RESPONSES, *bodies) == [("setting-changed", [1], "text.format")]


def test_a_prefill_gives_way_to_the_reply():
    first = chat([*talk(1), {"role": "assistant", "content": "Answer:"}])
    assert [finding.severity for finding in judged(CHAT, first, chat(talk(2))).findings] == ["note"]


@pytest.mark.parametrize("order", ["ba", "cba", "bca"])
def test_parallel_results_in_another_order_were_not_pruned(order):
    def history(names):
        calls = assistant(*map(call, sorted(names)))
        return [user("Go."), calls, user(*(result(name * (ord(name) - 96)) for name in names))]

    after = [*history(order), assistant("Done."), user("Thanks.")]
    (finding,) = judged(ANTHROPIC, messages(history(sorted(order))), messages(after)).findings
    assert (finding.code, "order of their calls" in finding.fix) == ("history-edited", True)


@pytest.mark.parametrize(("size", "code"), [(400, "history-edited"), (600, "volatile-tail")])
def test_text_before_the_latest_question_may_be_dropped_if_it_is_the_longer(size, code):
    asked = sentences("question", 500)
    first = chat([user(f"<{sentences('retrieved', size)}>{asked}")])
    second = chat([user(asked), assistant("Yes."), user("Why?")])
    assert [each for each, _, _ in found(CHAT, first, second)] == [code]


@pytest.mark.parametrize(("length", "codes"), [(19, []), (20, ["system-changed"])])
def test_system_texts_with_the_same_first_line_are_one_agents(length, codes):
    systems = [f"{'Answer from the text below.'[:length]}\n{sentences(n, 5000)}" for n in (1, 2)]
    findings = found(CHAT, chat(talk(1), systems[0]), chat(talk(2), systems[1]))
    assert [code for code, _, _ in findings] == codes


def test_an_effort_in_the_arguments_of_a_chat_template():
    high = {"chat_template_kwargs": {"reasoning_effort": "high"}}
    assert found(CHAT, chat(talk(1), model="gpt-5.5"), chat(talk(2), model="gpt-5.5", **high)) == [
        ("effort-changed", [1], "chat_template_kwargs.reasoning_effort")
    ]


def test_a_clock_in_the_first_message_does_not_hide_a_window():
    def history(turn):
        opening = user(f"It is 10:0{turn}. {prose('task')}")
        return [opening, *talk(turn)[-6:]]

    findings = found(CHAT, chat(history(4)), chat(history(5)))
    assert [code for code, _, _ in findings] == ["history-edited", "history-windowed"]


def with_faults(steps, faults):
    """A tool loop whose client has these faults, each at a place of its own."""
    history = [user(prose("task"))]
    for n in range(steps):
        history += [assistant(call(f"file{n}")), user(result(f"file{n}"))]
    if "history-pruned" in faults:
        for message in history[2:-4:2]:
            message["content"][0]["content"] = "[cleared]"
    if "key-order-changed" in faults:
        asked = history[-4]["content"][0]
        asked["input"] = dict(reversed(asked["input"].items()))
    if "history-windowed" in faults:
        del history[1:-14]
    if "history-edited" in faults:
        history[0] = user(f"Step {steps}. {prose('task')}")
    if "breakpoint-volatile" in faults:
        history[-1]["content"].append({"type": "text", "text": f"{40 - steps} steps are left."})
    return messages(history)


FAULTS = [
    "history-edited",
    "history-windowed",
    "history-pruned",
    "key-order-changed",
    "breakpoint-volatile",
]


@pytest.mark.parametrize(
    "faults", [each for n in range(1, 6) for each in combinations(FAULTS, n)], ids=" ".join
)
def test_every_cause_in_a_history_is_named_and_no_other(faults):
    findings = found(ANTHROPIC, *(with_faults(steps, faults) for steps in (8, 9, 10)))
    assert {code for code, _, _ in findings} == set(faults)


def test_a_free_status_line_is_no_cause_behind_a_window():
    def body(steps):
        windowed = with_faults(steps, ["history-windowed"])
        windowed["messages"][-1]["content"].append({"type": "text", "text": f"Step {steps}."})
        return windowed

    findings = found(ANTHROPIC, *map(body, (8, 9, 10)))
    assert {code for code, _, _ in findings} == {"history-windowed"}
