"""The records that come of holding one request against the session's earlier ones."""

import pytest

from cacheproof.conformance.reference.policy_samples import SAMPLES, TURNS, request_of
from cacheproof.engine.lru import REMEMBERED
from cacheproof.engine.policy.keys import affinity_id, short_hash
from tests.engine.helpers import MOVED, SYSTEM, Bench, body_of, chat, completion, post, tool

STABLE, VOLATILE = "system_stable_prefix_changed", "system_volatile_suffix_changed"


def changes(bench):
    return [(r["dimensions"], r["reasons"]) for r in bench.records("prefix-change")]


def test_a_steady_session_is_observed_once(bench):
    for _ in range(3):
        bench.send(chat("gpt-6"), provider="openai")
    kinds = [record["kind"] for record in bench.records()]
    assert kinds == ["policy-resolution", "cache-options", "prefix-observation"]
    assert {(r["v"], r["sid"], r["ts"]) for r in bench.records()} == {(1, "s1", bench.now * 1000)}
    assert bench.records("cache-options")[0]["added"] == ["promptCacheKey", "promptCacheOptions"]


def test_every_format_is_fingerprinted(bench):
    samples = [sample for group in SAMPLES.values() for sample in group]
    for number, sample in enumerate(samples):
        bench.send(request_of(sample, TURNS["live turn"]), session=str(number), off=True)
    seen = bench.records("prefix-observation")
    assert len(seen) == len(samples)
    [(system, tools)] = {(r["fullSystemHash"], r["toolCount"]) for r in seen}
    assert (len(system), tools) == (16, 1)


def test_a_new_date_changes_only_the_volatile_suffix(bench):
    for day in ("Monday", "Tuesday", "Wednesday"):
        bench.send(chat("mimo-v2.6-pro", SYSTEM.replace("Monday", day)))
    assert bench.records("prefix-observation")[0]["fullSystemHash"] == short_hash(MOVED)
    assert changes(bench) == [(["system"], [VOLATILE])] * 2
    assert len(bench.records("mimo_system_env_relocated")) == 3
    assert not bench.records("mimo_system_prefix_changed")


def test_new_instructions_are_reported_and_sent(bench, caplog):
    for text in (SYSTEM, SYSTEM + " Twice.", SYSTEM + " Thrice."):
        sent = bench.send(chat("mimo-v2.6-pro", text))
    assert "Thrice." in body_of(sent)["messages"][0]["content"]
    assert changes(bench) == [(["system"], [STABLE])] * 2
    assert len(bench.records("mimo_system_prefix_changed")) == 2
    assert caplog.text.count(STABLE) == 2


def test_the_warning_can_be_switched_off(tmp_path, caplog):
    bench = Bench(tmp_path, logPrefixChanges=False)
    for text in "ab":
        bench.send(chat("kimi-k3", text))
    assert (len(changes(bench)), caplog.text) == (1, "")


def test_without_a_block_the_split_is_the_prefix_shared_with_the_first_text(bench):
    for clock in "123":
        bench.send(chat("kimi-k3", f"Time: {clock}"))
    last = bench.records("prefix-change")[-1]
    assert last["reasons"] == [VOLATILE]
    assert last["after"]["stableSystemPrefixHash"] == short_hash("Time: ")


def test_text_added_at_the_end_is_a_volatile_suffix(bench):
    for text in ("Be brief.", "Be brief. It is noon."):
        bench.send(chat("kimi-k3", text))
    assert changes(bench) == [(["system"], [VOLATILE])]


A, B = tool("a", x={}, y={}), tool("b")


@pytest.mark.parametrize(
    ("tools", "reasons"),
    [
        ([B, A], ["tools_wire_changed"]),
        ([tool("a", y={}, x={}), B], ["tools_wire_changed"]),
        ([A, tool("b", "Other.")], ["tools_semantic_changed", "tools_wire_changed"]),
        ([A], ["tools_semantic_changed", "tools_wire_changed"]),
        ([A | {"created": 5}, B | {"cache_control": {"type": "ephemeral"}}], None),
    ],
)
def test_reordered_tools_are_told_from_changed_ones(bench, tools, reasons):
    bench.send(chat("qwen-max", tools=[A, B]))
    assert body_of(bench.send(chat("qwen-max", tools=tools)))["tools"] == tools
    assert changes(bench) == ([(["tools"], reasons)] if reasons else [])


def test_side_calls_and_other_sessions_are_no_change(bench):
    bench.send(chat("kimi-k3", "Write a title.", tools=[]))
    bench.send(chat("kimi-k3"))
    bench.send(chat("kimi-k3", "Write a summary.", tools=[]))
    bench.send(chat("kimi-k3", "Another agent."), session="s2")
    bench.send(chat("kimi-k3", "Anyone."), session=None)
    bench.send(chat("kimi-k3", "Anyone else."), session=None)
    bench.send(chat("kimi-k3"))
    assert not changes(bench)


def test_a_chained_request_does_not_hide_a_later_change(bench):
    for fields in ({"instructions": "A"}, {"previous_response_id": "r"}, {"instructions": "B"}):
        bench.send(post("/v1/responses", {"model": "grok-4.7", "input": "Hi"} | fields))
    assert [dimensions for dimensions, _ in changes(bench)] == [["system"]]


@pytest.mark.parametrize(("model", "family"), [("glm-6", "glm"), ("mimo-v3", "mimo")])
def test_a_change_of_provider_is_recorded(bench, model, family):
    for provider in ("openrouter", "openrouter", None, family):
        bench.send(chat(model), provider=provider)
    [record] = bench.records(f"{family}_provider_changed")
    assert (record["from"], record["to"]) == ("openrouter", family)
    assert record.get("stickySessionId") == (affinity_id("s1") if family == "mimo" else None)
    assert len(bench.records("policy-resolution")) == 3


def test_a_disabled_family_is_recorded_as_neutral(tmp_path):
    bench = Bench(tmp_path, policies={"kimi": {"enabled": False}})
    bench.send(chat("kimi-k3"), completion())
    assert {record["policy"] for record in bench.records()} == {"neutral"}


@pytest.mark.parametrize("watched", [True, False])
def test_a_change_of_effort_is_recorded(tmp_path, watched):
    bench = Bench(tmp_path, policies={"gpt56": {"reasoningEffortDiagnostics": watched}})
    low, high = {"reasoning_effort": "low"}, {"reasoning": {"effort": "high"}}
    for fields in ({}, low, {}, low, high):
        bench.send(chat("gpt-6", **fields), provider="openai")
    seen = [(r["before"], r["after"]) for r in bench.records("gpt_reasoning_effort_changed")]
    assert seen == [(None, "low"), ("low", "high")] * watched


def replay(bench, model, thoughts, reply=None):
    history = [{"role": "assistant", "reasoning_content": text} for text in thoughts]
    sent = bench.send(chat(model, history=history), reply and completion(reasoning_content=reply))
    assert body_of(sent)["messages"][2:] == history


@pytest.mark.parametrize("model", ["glm-5.3", "mimo-v2.6-pro"])
@pytest.mark.parametrize(
    ("thoughts", "reasons"),
    [
        ("aba", []),
        ("ba", []),
        ("", []),
        ("abba", ["reasoning_duplicate_detected"]),
        ("baa", ["reasoning_reordered"]),
        ("aXa", ["reasoning_modified"]),
    ],
)
def test_a_replay_is_held_against_what_the_model_wrote(bench, model, thoughts, reasons):
    for turn, thought in enumerate("aba"):
        replay(bench, model, "aba"[:turn], thought)
    replay(bench, model, thoughts)
    replay(bench, model, thoughts)
    assert [r["reasons"] for r in bench.records("reasoning-integrity")] == [reasons] * bool(reasons)


def test_tampering_is_seen_at_the_first_replay(bench):
    replay(bench, "glm-6", [], "A long thought.")
    replay(bench, "glm-6", ["A long"])
    assert bench.records("reasoning-integrity")[0]["reasons"] == ["reasoning_modified"]


def test_reasoning_is_read_in_messages_and_responses_too(bench):
    thinking = {"role": "assistant", "content": [{"type": "thinking", "thinking": "a"}] * 2}
    item = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "a"}]}
    bench.send(post("/v1/messages", {"model": "glm-6", "messages": [thinking]}))
    bench.send(post("/v1/responses", {"model": "mimo-v3", "input": [item, item]}), session="s2")
    assert [record["sid"] for record in bench.records("reasoning-integrity")] == ["s1", "s2"]


def test_reasoning_is_not_watched_for_other_families_or_when_switched_off(tmp_path):
    bench = Bench(tmp_path, policies={"glm53": {"preserveThinkingIntegrity": False}})
    for model in ("glm-6", "kimi-k3"):
        replay(bench, model, "aa")
    assert not bench.records("reasoning-integrity")


def test_only_the_most_recent_sessions_are_remembered(bench):
    request = chat("kimi-k3")
    for session in ("kept", "lost", *range(REMEMBERED - 2), "kept", "new", "kept", "lost"):
        bench.send(request, session=str(session))
    observed = [record["sid"] for record in bench.records("prefix-observation")]
    assert (observed.count("kept"), observed.count("lost")) == (1, 2)


def test_a_session_known_only_by_its_affinity_header_is_recorded_as_a_hash(bench):
    bench.send(chat("glm-5.3", headers={"X-Session-Id": "private"}), session=None)
    assert {record["sid"] for record in bench.records()} == {short_hash("private")}
