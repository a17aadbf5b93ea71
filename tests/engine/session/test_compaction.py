import json

import pytest
from msgspec.structs import replace

from cacheproof.conformance.reference.project import functions
from cacheproof.engine.session import CallFailed, Session, Settings, Transcript, compaction, history
from cacheproof.engine.session.idle import Idleness
from cacheproof.fakes.script import Step
from cacheproof.wire.formats.messages import Message, Text, ToolResult
from tests.engine.session.helpers import Bench, calling, refusal

LARGE = Step(input_tokens=150_000)


@pytest.mark.parametrize(
    ("limits", "share", "expected"),
    [
        ({"window": 1_000_000}, None, 900_000),
        ({"window": 128_000}, None, 108_000),
        ({"window": 128_000, "output_limit": 16_000}, None, 112_000),
        ({"window": 400_000, "input_limit": 100_000}, None, 90_000),
        ({"window": 16_000}, None, 8_000),
        ({"window": None}, None, 160_000),
        ({"window": 200_000}, 0.95, 190_000),
    ],
)
def test_the_compaction_point(limits, share, expected):
    endpoint = Bench(endpoint=limits).session.endpoint
    assert compaction.point(endpoint, Settings(compact_at=share)) == expected


@pytest.mark.parametrize(
    ("tokens", "settings", "between"),
    [
        (179_000, {}, []),
        (180_000, {}, ["summary"]),
        (195_000, {}, ["separate-summary"]),
        (190_000, {"compact_at": 0.95}, ["separate-summary"]),
        (180_000, {"auto_compact": False}, []),
        (180_000, {"compacted_by": "provider"}, []),
    ],
)
def test_automatic_compaction_on_a_200k_window(tokens, settings, between):
    bench = Bench(endpoint={"window": 200_000}, **settings)
    bench.say(Step(input_tokens=tokens))
    bench.say()
    assert bench.purposes == ["turn", *between, "turn"]


def test_a_tool_loop_is_compacted_between_two_steps():
    bench = Bench(endpoint={"window": 200_000})
    answer = bench.say(replace(calling(), input_tokens=181_000), Step("So far."), Step("Done."))
    assert (answer, bench.purposes) == ("Done.", ["turn", "summary", "turn"])
    (message,) = bench.bodies[-1]["messages"]
    assert message["content"][0]["text"] == compaction.OPENING + "So far."


def test_a_manual_compaction_repeats_the_last_request_however_late():
    bench = Bench()
    bench.say()
    bench.wait(600)
    bench.session.compact()
    assert bench.purposes[-1] == "summary"


def test_the_separate_request_has_no_tools_and_a_pruned_history():
    bench = Bench(functions=functions(10_000))
    bench.say(calling())
    bench.restart()
    bench.session.compact()
    assert "tools" not in bench.bodies[-1]
    assert b"from shop import cart" in bench.requests[-1].content
    assert len(bench.requests[-1].content) < 4_000


def test_a_model_that_calls_a_tool_for_a_summary_is_asked_without_tools():
    bench = Bench()
    bench.say(Step(), calling())
    bench.session.compact()
    assert bench.purposes == ["turn", "summary", "separate-summary"]


def test_a_failed_compaction_loses_nothing_and_the_retry_has_the_digest():
    bench = Bench()
    bench.say()
    stored, bench.veto = bench.session.transcript.dump(), lambda body: refusal("Busy.", 529)
    with pytest.raises(CallFailed, match="529"):
        bench.session.compact()
    assert bench.session.transcript.dump() == stored
    bench.veto = lambda body: None
    bench.session.compact()
    assert bench.requests[-1].content.count(b"## Session digest") == 1


def test_the_digest_can_be_switched_off_and_a_compaction_is_recorded(tmp_path):
    bench, metrics = Bench(), tmp_path / "metrics.jsonl"
    bench.config = replace(bench.config, compact_template=False, metrics_file=str(metrics))
    bench.restart()
    bench.say()
    bench.session.compact()
    assert b"digest" not in bench.requests[-1].content
    kinds = [json.loads(line)["kind"] for line in metrics.read_text().splitlines()]
    assert kinds.count("compaction") == 1


def test_an_empty_session_is_not_compacted():
    bench = Bench()
    bench.session.compact()
    assert bench.requests == []


def turn(*sizes):
    results = tuple(ToolResult("id", "read", "four" * size) for size in sizes)
    reply = Message("assistant", (Text("So."),))
    return (history.said("Go."), reply, Message("user", results), reply)


@pytest.mark.parametrize(
    ("oldest", "saved"), [(20_000, 0), (20_001, 20_001)], ids=["too little", "enough"]
)
def test_pruning_spares_two_turns_and_40k_tokens(oldest, saved):
    before = turn(oldest, 40_000) + turn(90_000) + turn(90_000)
    after, freed = history.pruned(before)
    assert freed == saved
    assert (after[2].parts[0].text == history.PRUNED) == bool(saved)
    assert (after[2].parts[1], after[3:]) == (before[2].parts[1], before[3:])


@pytest.mark.parametrize(("tokens", "pruned"), [(719_000, False), (720_000, True)])
def test_pruning_starts_at_80_percent_of_the_point(tokens, pruned):
    bench = Bench(endpoint={"window": 1_000_000}, functions=functions(35_000))
    bench.say(calling(), calling())
    bench.say(Step(input_tokens=tokens))
    bench.say()
    assert (history.PRUNED.encode() in bench.requests[-1].content) == pruned


@pytest.mark.parametrize(
    ("route", "settings", "due_s"),
    [
        ("claude", {}, 240),
        ("claude", {"prompt_cache_ttl": "1h"}, 3540),
        ("gpt", {}, 1740),
        ("deepseek", {"cache_lifetime_minutes": {"deepseek": 1}}, 30),
    ],
)
def test_an_idle_session_is_compacted_once_from_a_warm_cache(route, settings, due_s):
    bench = Bench(route, idle_compact=True, **settings)
    bench.say(LARGE)
    assert bench.session.idle_due() == bench.host.clock.now() + due_s
    bench.wait(due_s / 60)
    assert bench.session.compact_idle() is None
    usage = bench.receipts[-1].reply.usage
    assert usage.read > 0.9 * usage.total
    assert (bench.session.idle_due(), bench.session.compact_idle()) == (None, "already-compacted")


def test_the_timer_goes_back_to_four_minutes_after_a_refused_hour():
    bench = Bench(idle_compact=True, prompt_cache_ttl="1h")
    bench.veto = lambda body: '"ttl"' in body and refusal("ttl: Extra inputs are not permitted")
    bench.say(LARGE)
    assert bench.session.idle_due() == bench.host.clock.now() + 240


@pytest.mark.parametrize(
    ("meanwhile", "reason"),
    [
        (lambda bench: bench.configure(idleCompact=None), "feature-off"),
        (lambda bench: bench.say(LARGE, plan=True), "no-call"),
        (lambda bench: bench.restart(), "no-call"),
        (lambda bench: bench.configure(idleCompactAtTokens=200_000), "below-threshold"),
        (lambda bench: bench.wait(5), "cache-expired"),
    ],
)
def test_all_is_checked_again_when_the_timer_fires(meanwhile, reason):
    bench = Bench(idle_compact=True)
    bench.say(LARGE)
    assert bench.session.idle_due()
    meanwhile(bench)
    assert bench.session.compact_idle() == reason
    assert "summary" not in bench.purposes


def test_a_running_turn_has_cancelled_the_timer():
    run = replace(functions(1)[0], run=lambda arguments: str(bench.session.compact_idle()))
    bench = Bench(functions=[run], idle_compact=True)
    bench.say(LARGE)
    bench.say(replace(calling(), input_tokens=150_000))
    assert b"no-call" in bench.requests[-1].content


def test_a_timer_that_fires_during_a_compaction_starts_no_second_one():
    bench, reasons = Bench(idle_compact=True), []
    bench.say(LARGE)

    def fire(body):
        bench.veto = lambda body: None
        reasons.append(bench.session.compact_idle())

    bench.veto = fire
    bench.session.compact()
    assert (reasons, bench.session.transcript.generation) == (["busy"], 1)


def test_a_sub_agent_sets_no_timer():
    bench = Bench(idle_compact=True)
    parent = bench.session
    bench.session = Session(bench.dispatcher, parent.endpoint, Transcript(""), parent=parent)
    bench.say(LARGE)
    assert bench.session.compact_idle() == "child-session"


def test_the_refusals_come_in_order():
    settings = Settings(auto_compact=False, compacted_by="provider")
    state = Idleness(now=1000, last_start=None, lifetime_s=None, context_tokens=99_999)
    state = replace(state, sub_agent=True, compacted=True, busy=True)
    for reason, mend in {
        "feature-off": {"idle_compact": True},
        "auto-off": {"auto_compact": True},
        "native-strategy": {"compacted_by": "engine"},
        "engine-managed": {"compacted_by": "session"},
        "child-session": {"sub_agent": False},
        "no-call": {"last_start": 700},
        "already-compacted": {"compacted": False},
        "below-threshold": {"context_tokens": 100_000},
        "unknown-lifetime": {"lifetime_s": 300},
        "cache-expired": {"now": 999},
        "busy": {"busy": False},
    }.items():
        assert state.refusal(settings) == reason
        if mend.keys() <= set(Settings.__struct_fields__):
            settings = replace(settings, **mend)
        else:
            state = replace(state, **mend)
    assert state.refusal(settings) is None
