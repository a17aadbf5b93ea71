"""Each way to lose a cache gets its own code, at the right request and place."""

import copy
import json

import pytest

from tests.traffic import (
    ANTHROPIC,
    CHAT,
    CONVERSE,
    DEEPSEEK,
    GEMINI,
    MARK,
    PRICE,
    RESPONSES,
    SYSTEM,
    TOOLS,
    assistant,
    call,
    chat,
    found,
    judged,
    messages,
    prose,
    responses,
    result,
    sent,
    talk,
    text,
    tool,
    tool_loop,
    user,
)

THINKING = {"type": "thinking", "thinking": "Let me see.", "signature": "c2ln"}
IMAGE = {"type": "image", "source": {"type": "base64", "data": "QUJD" * 900}}


def test_a_growing_conversation_is_one_thread_with_no_finding():
    trace = judged(ANTHROPIC, *(messages(tool_loop(n)) for n in range(4)))
    assert trace.findings == []
    assert trace.compared == 3
    assert [(r.thread, r.parent) for r in trace.requests] == [("t1", n) for n in (None, 0, 1, 2)]


@pytest.mark.parametrize(
    ("fields", "code", "path"),
    [
        ({"system": SYSTEM + " More."}, "system-changed", "system[0].text"),
        ({"system": "Wholly new."}, "system-changed", "system[0].text"),
        ({"system": [text(SYSTEM), text("Notice.")]}, "system-changed", "system[1]"),
        ({"system": None}, "system-changed", "system[0]"),
        ({"tools": [*TOOLS, tool("run")]}, "tools-added", "tools[3]"),
        ({"tools": [tool("run"), *TOOLS]}, "tools-added", "tools[0]"),
        ({"tools": TOOLS[::2]}, "tools-removed", "tools[1]"),
        ({"tools": None}, "tools-removed", "tools[0]"),
        ({"tools": [tool("other")], "system": "A handoff."}, "tools-removed", "tools[0]"),
        ({"tools": TOOLS[::-1]}, "tools-reordered", "tools[0]"),
        (
            {"tools": [TOOLS[0] | {"description": "New."}, *TOOLS[1:]]},
            "tool-edited",
            "tools[0].description",
        ),
        (
            {
                "tools": [
                    tool("read", limit={"type": "integer"}, path={"type": "string"}),
                    *TOOLS[1:],
                ]
            },
            "key-order-changed",
            "tools[0].input_schema.properties",
        ),
        ({"model": "claude-opus-4-8"}, "model-changed", "model"),
        ({"tool_choice": {"type": "any"}}, "tool-choice-changed", "tool_choice"),
        ({"thinking": {"type": "adaptive"}}, "effort-changed", "thinking.type"),
        ({"output_config": {"effort": "low"}}, "effort-changed", "output_config.effort"),
        ({"speed": "fast"}, "setting-changed", "speed"),
    ],
)
def test_a_change_before_the_history(fields, code, path):
    bodies = messages(tool_loop(0)), messages(tool_loop(1)), messages(tool_loop(2), **fields)
    assert found(ANTHROPIC, *bodies) == [(code, [2], path)]


@pytest.mark.parametrize(
    "fields",
    [
        {"temperature": 0.2, "max_tokens": 5, "stream": True, "metadata": {"user_id": "u"}},
        {"tool_choice": {"type": "auto"}},
        {"output_config": {"effort": "high"}, "thinking": {"type": "disabled"}},
        {"tools": [*TOOLS, tool("run") | {"defer_loading": True}]},
        {"tools": [dict(reversed(each.items())) for each in TOOLS]},
        {"diagnostics": {"previous_message_id": "msg_1"}},
    ],
)
def test_a_harmless_change(fields):
    trace = judged(ANTHROPIC, messages(tool_loop(1)), messages(tool_loop(2), **fields))
    assert (trace.findings, trace.compared) == ([], 1)


@pytest.mark.parametrize(
    ("was", "now", "looks_like"),
    [
        ("2027-01-01T10:00:07Z", "2027-01-01T10:00:09Z", "a clock"),
        ("Thu Dec 31 2026", "Fri Jan 01 2027", "a clock"),
        ("1800000001.25", "1800000004.5", "a clock"),
        ("run 9f1c22ab-77e0", "run 03be41d9-c1aa", "an id"),
        ("Be brief.", "Be thorough.", None),
    ],
)
def test_a_volatile_system_prompt_says_what_it_looks_like(was, now, looks_like):
    bodies = [messages(tool_loop(n), system=f"{SYSTEM} {v}") for n, v in enumerate((was, now))]
    (finding,) = judged(ANTHROPIC, *bodies).findings
    assert finding.before.endswith(was)
    assert finding.after.endswith(now)
    assert finding.offset > len(SYSTEM)
    assert (f"looks like {looks_like}" if looks_like else "is lost.") in finding.cause
    assert ("looks like" in finding.cause) == bool(looks_like)


def test_repeats_fold_and_their_cost_adds_up():
    bodies = [messages(tool_loop(n), system=f"10:0{n} {SYSTEM}") for n in range(3)]
    trace = judged(ANTHROPIC, *bodies)
    (finding,) = trace.findings
    written = sum(request.predicted.write for request in trace.requests[:2])
    assert (finding.requests, finding.tokens_lost) == ([1, 2], written)
    assert finding.usd_lost == pytest.approx(written * (PRICE.write - PRICE.read), abs=1e-6)


def test_an_edit_is_an_error_even_below_the_minimum():
    first = messages([user("Hi.")], system="It is 10:00.", tools=None)
    second = messages(
        [user("Hi."), assistant("Yes?"), user("Go.")], system="It is 10:01.", tools=None
    )
    trace = judged(ANTHROPIC, first, second)
    assert [(f.code, f.severity, f.tokens_lost) for f in trace.findings] == [
        ("system-changed", "error", 0)
    ]
    assert "No prompt was large enough" in trace.remarks[0]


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


def test_most_of_the_history_dropped_at_once():
    assert found(CHAT, chat(talk(7)), chat(talk(8)[-3:]))[0][0] == "history-windowed"


def test_a_first_message_that_is_rewritten_whole():
    history = talk(2)
    history[0] = {"role": "user", "content": "Something else."}
    assert found(CHAT, chat(talk(1)), chat(history)) == [
        ("history-edited", [1], "messages[1].content")
    ]


def test_two_user_messages_merged_into_one():
    apart = [{"role": "user", "content": "One."}, {"role": "user", "content": "Two."}]
    assert (
        found(CHAT, chat(apart), chat([user("One.", "Two."), *talk(2)[1:]]))[0][0]
        == "history-edited"
    )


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
    bodies = [chat(history, model="deepseek-v4-pro") for history in (reasoned, talk(3))]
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
    both = judged(GEMINI, gemini("abc"), gemini("skip", output="other", turns=2)).findings
    assert [finding.severity for finding in both] == ["warning", "error"]


def test_the_first_image_is_a_note_and_a_dropped_one_an_error():
    shown = [*tool_loop(1), assistant("Show me."), user(IMAGE, "Here.")]
    dropped = [*shown[:-1], user("Here."), assistant("Seen."), user("Next.")]
    assert found(ANTHROPIC, messages(tool_loop(1)), messages(shown), messages(dropped)) == [
        ("first-image", [1], "messages[4].content[0]"),
        ("history-pruned", [2], "messages[4].content[0]"),
    ]


def test_no_breakpoint_at_all():
    bodies = [messages(tool_loop(n), marked=False) for n in range(3)]
    assert found(ANTHROPIC, *bodies) == [("breakpoint-missing", [1, 2], None)]


def test_a_breakpoint_that_stays_on_the_system_prompt_matters_once_the_history_is_large():
    bodies = [messages(tool_loop(n), marked=False, system=[text(SYSTEM, **MARK)]) for n in range(4)]
    assert found(ANTHROPIC, *bodies) == [("breakpoint-missing", [1, 2, 3], None)]
    assert found(ANTHROPIC, *bodies[:3]) == []


def test_an_assumed_minimum_makes_a_missing_breakpoint_a_warning_only_near_it():
    def severity(words):
        fields = {"marked": False, "model": "claude-opus-9", "system": prose("r", words)}
        trace = judged(ANTHROPIC, *(messages(tool_loop(n), **fields) for n in range(2)))
        assert "claude-opus-9 is unknown" in trace.remarks[0]
        return trace.findings[0].severity

    assert (severity(600), severity(9000)) == ("warning", "error")


@pytest.mark.parametrize(("marked", "code"), [(1, "breakpoint-volatile"), (0, "volatile-tail")])
def test_a_reminder_that_rides_on_the_last_message(marked, code):
    def body(steps):
        history = tool_loop(steps)
        history[-1]["content"].append(text(f"Step {steps}."))
        history[-1]["content"][marked] |= MARK
        return messages(history, marked=False, system=[text(SYSTEM, **MARK)])

    assert found(ANTHROPIC, body(0), body(1)) == [(code, [1], "messages[0].content[1]")]


def test_the_lookback_is_an_error_where_documented_and_a_warning_where_assumed():
    names = [f"f{n}" for n in range(15)]
    wide = [*tool_loop(0), assistant(*map(call, names)), user(*map(result, names))]
    long = [*tool_loop(0), assistant("Yes."), user(*map(prose, names), *names)]
    vertex = "https://aiplatform.googleapis.com/v1/publishers/anthropic/models/claude-sonnet-4-6:rawPredict"

    def severities(url, history):
        findings = judged(url, messages(tool_loop(0)), messages(history)).findings
        return [(finding.code, finding.severity) for finding in findings]

    assert severities(ANTHROPIC, wide) == []
    assert severities(ANTHROPIC, long) == [("lookback-exceeded", "error")]
    assert severities(vertex, wide) == [("lookback-exceeded", "warning")]


def test_a_converse_cache_point_counts_as_a_breakpoint():
    def body(turns, point):
        history = [{"role": m["role"], "content": [{"text": m["content"]}]} for m in talk(turns)]
        history[-1]["content"] += [{"cachePoint": {"type": "default"}}] * point
        return {"system": [{"text": SYSTEM}], "messages": history}

    assert found(CONVERSE, body(1, True), body(2, True)) == []
    assert found(CONVERSE, body(1, False), body(2, False)) == [("breakpoint-missing", [1], None)]


def test_expiry_is_a_warning():
    steps = [sent(ANTHROPIC, messages(tool_loop(n)), at=at) for n, at in enumerate((0, 290, 600))]
    (finding,) = judged(ANTHROPIC, *steps).findings
    assert (finding.code, finding.severity, finding.requests) == ("cache-expired", "warning", [2])


def test_a_refused_request_is_an_error_and_no_ones_parent():
    five = messages(tool_loop(1), tools=[each | MARK for each in TOOLS])
    trace = judged(ANTHROPIC, messages(tool_loop(0)), five, messages(tool_loop(1)))
    assert [(f.code, f.requests) for f in trace.findings] == [("request-refused", [1])]
    assert [(r.refused, r.parent) for r in trace.requests][1:] == [(True, 0), (False, 0)]


def test_a_recorded_status_outranks_the_rules():
    five = messages(tool_loop(1), tools=[each | MARK for each in TOOLS])
    assert found(ANTHROPIC, messages(tool_loop(0)), sent(ANTHROPIC, five, status=200)) == []
    overloaded = sent(ANTHROPIC, messages(tool_loop(1), system="Other."), status=529)
    assert found(ANTHROPIC, messages(tool_loop(0)), overloaded, messages(tool_loop(1))) == []


@pytest.mark.parametrize(
    ("model", "code"), [("gpt-5.6", "cache-key-changed"), ("gpt-4.1", "affinity-changed")]
)
def test_a_changed_key_partitions_or_only_steers(model, code):
    bodies = [responses(talk(n), model, prompt_cache_key=f"key{n}") for n in (1, 2)]
    assert found(RESPONSES, *bodies) == [(code, [1], "prompt_cache_key")]


def test_an_affinity_header_that_changes_and_one_that_the_recorder_dropped():
    url = "https://openrouter.ai/api/v1/chat/completions"

    def with_headers(*values):
        headers = [{"x-session-id": value} if value else {} for value in values]
        bodies = [chat(talk(n + 1), model="z-ai/glm-5.3") for n in range(len(values))]
        return found(url, *(sent(url, b, headers=h) for b, h in zip(bodies, headers, strict=True)))

    assert with_headers("a", "b") == [("affinity-changed", [1], "headers.x-session-id")]
    assert with_headers("a", None, "a") == []


def test_another_provider_of_the_same_model():
    azure = sent("https://x.openai.azure.com/openai/v1/chat/completions", chat(talk(2)))
    assert found(CHAT, chat(talk(1)), azure) == [("provider-changed", [1], "url")]


@pytest.mark.parametrize(("read", "expected"), [(0, ["provider-miss"]), (3968, [])])
def test_a_reported_miss_on_an_intact_prefix_is_the_providers(read, expected):
    usage = {"prompt_tokens": 4400, "prompt_tokens_details": {"cached_tokens": read}}
    first = sent(CHAT, chat(talk(1)), usage={"prompt_tokens": 4000})
    trace = judged(CHAT, first, sent(CHAT, chat(talk(2)), usage=usage))
    assert [finding.code for finding in trace.findings] == expected
    assert (trace.requests[1].predicted.read, trace.requests[1].reported.read) == (3968, read)


def test_a_reported_read_outranks_a_predicted_miss():
    """A gateway may add the markers that the client left out."""
    first, second = (messages(tool_loop(n), marked=False) for n in range(2))
    wrote = {"input_tokens": 3, "cache_creation_input_tokens": 4000}
    read = {"input_tokens": 500, "cache_read_input_tokens": 4000}
    assert (
        found(ANTHROPIC, sent(ANTHROPIC, first, usage=wrote), sent(ANTHROPIC, second, usage=read))
        == []
    )


def test_a_window_over_replies_that_open_with_reasoning():
    def step(name):
        return [assistant(THINKING | {"thinking": name}, call(name)), user(result(name))]

    first, later = ([user("Go."), *(m for n in names for m in step(n))] for names in ("ab", "bc"))
    assert found(ANTHROPIC, messages(first), messages(later))[0][0] == "history-windowed"


def test_a_reminder_that_moves_to_each_new_message_is_named_where_it_was():
    first, second = [user("Go.", "Mind.")], [user("Go."), assistant("Yes."), user("On.", "Mind.")]
    assert found(CHAT, chat(first), chat(second)) == [
        ("history-edited", [1], "messages[1].content[1]")
    ]


def test_call_ids_that_are_made_anew_for_each_request():
    def body(steps):
        text = json.dumps(messages(tool_loop(steps)))
        return json.loads(text.replace("id-", f"id{steps}-"))

    assert found(ANTHROPIC, *map(body, range(4)))[0][:2] == ("history-edited", [2, 3])


def test_a_next_turn_that_keeps_the_answer_and_drops_the_tool_steps():
    next_turn = messages([*tool_loop(0), assistant("Done."), user("Again.")])
    assert found(ANTHROPIC, *(messages(tool_loop(n)) for n in range(3)), next_turn)[0][1] == [3]


def test_a_note_that_messages_were_cut_is_no_summary():
    cut = [user("[The earlier conversation was cut.]"), *talk(6)[-4:]]
    assert found(CHAT, chat(talk(5)), chat(cut))[0][0] == "history-edited"


def test_a_speakers_name_and_the_order_of_an_output_schema_are_prompt():
    named = [talk(1)[0] | {"name": "ann"}]
    assert found(CHAT, chat(named), chat(talk(2))) == [("history-edited", [1], "messages[1].name")]
    formats = [{"type": "json_schema", "schema": dict.fromkeys(keys, 1)} for keys in ("ab", "ba")]
    bodies = [responses(talk(n), text={"format": f}) for n, f in enumerate(formats, 1)]
    assert found(RESPONSES, *bodies) == [("setting-changed", [1], "text.format")]


def test_another_region_is_a_warning():
    east, west = (f"https://{name}.openai.azure.com/openai/v1/chat/completions" for name in "ew")
    (finding,) = judged(east, chat(talk(1)), sent(west, chat(talk(2)))).findings
    assert (finding.code, finding.severity) == ("provider-changed", "warning")
    edited = judged(east, chat(talk(1)), sent(west, chat(talk(2), SYSTEM + "!"))).findings
    assert [finding.severity for finding in edited] == ["warning", "error"]


def test_a_prefill_gives_way_to_the_reply():
    first = chat([*talk(1), {"role": "assistant", "content": "Answer:"}])
    assert [finding.severity for finding in judged(CHAT, first, chat(talk(2))).findings] == ["note"]
