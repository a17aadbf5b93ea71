import json

import pytest

from cacheproof.engine import Context, Entry
from cacheproof.engine.policy.keys import affinity_id
from cacheproof.engine.telemetry.usage import percent
from cacheproof.wire.usage import Usage
from tests.engine.helpers import Bench, chat, completion


def reply(number, read, model="kimi-k3", created=...):
    created = number if created is ... else created
    return Entry(f"m{number}", created, Usage(read + 10, read), "acme", model)


def reads(bench):
    return [record["read"] for record in bench.records("usage")]


def test_percentages_round_halves_up():
    assert [percent(*pair) for pair in ((1, 8), (5, 8), (1, 3), (0, 0))] == [13, 63, 33, None]


@pytest.mark.parametrize(
    ("model", "own"),
    [
        ("kimi-k3", {}),
        ("glm-6", {"promptTokens": 1000, "glmHitRate": 60}),
        ("mimo-v3", {"promptTokens": 800, "cachedTokens": 600, "cacheHitRate": 75}),
    ],
)
def test_each_family_has_its_ratio(bench, model, own):
    bench.send(chat(model), completion(1000, read=600, write=200))
    [record] = bench.records("usage")
    assert [record[k] for k in ("read", "write", "input", "sampleHitRate")] == [600, 200, 200, 75]
    names = ("promptTokens", "glmHitRate", "cachedTokens", "cacheHitRate")
    assert {name: record[name] for name in names if name in record} == own


@pytest.mark.parametrize("sticky", [True, False])
def test_sticky_session_governs_the_record_and_not_the_header(tmp_path, sticky):
    bench = Bench(tmp_path, policies={"mimo26": {"stickySession": sticky}})
    sent = bench.send(chat("mimo-v3"), completion(), provider="openrouter")
    assert sent.headers == {"x-session-id": affinity_id("s1")}
    assert (affinity_id("s1") in bench.path.read_text()) == sticky


def test_a_total_miss_is_recorded_and_an_error_is_not(bench):
    bench.send(chat("kimi-k3"), completion(500))
    bench.send(chat("kimi-k3"), {"error": {"message": "No."}}, status=429)
    [record] = bench.records("usage")
    assert (record["input"], record["sampleHitRate"]) == (500, None)


def test_finishing_twice_counts_once(bench):
    flight = bench.engine.prepare(chat("kimi-k3"), Context(session="s1"))
    flight.begin(200, "application/json")
    flight.feed(json.dumps(completion(read=7)).encode())
    flight.finish()
    flight.finish()
    assert reads(bench) == [7]


def test_a_compaction_is_recorded_with_the_totals_so_far(bench):
    bench.send(chat("kimi-k3"), completion(read=100, write=300))
    bench.send(chat("kimi-k3"), {"error": {"message": "No."}}, status=500, compaction=True)
    bench.send(chat("kimi-k3"), {"error": {"message": "No."}}, status=200, compaction=True)
    bench.send(chat("kimi-k3"), completion(read=200), compaction=True)
    bench.engine.compacted("s1")
    assert bench.records("usage")[-1]["cumulativeHitRate"] == 50
    totals = [(r["usageSamples"], r["cumulative"]) for r in bench.records("compaction")]
    assert totals == [(2, {"read": 300, "write": 300})] * 2


def test_an_idle_credits_each_model_with_its_own_replies(bench):
    history = [Entry("m0", 0), reply(1, 5), reply(2, 7, "glm-6"), reply(3, 6)]
    for _ in range(2):
        bench.engine.idle("s1", history)
        bench.engine.idle("s1", [])
    seen = [(r["policy"], r["read"], r["messages"], r["cursor"]) for r in bench.records("usage")]
    assert seen == [("kimi", 11, 2, "m3"), ("glm53", 7, 1, "m3")]


def test_without_times_a_lost_cursor_counts_nothing(bench):
    a, b, c = (reply(n, n, created=None) for n in (1, 2, 4))
    for history in ([a], [a, b], [a], [a, b], [a, c]):
        bench.engine.idle("s1", history)
    assert reads(bench) == [1, 2]


def test_a_reply_as_old_as_the_watermark_is_not_new(bench):
    bench.engine.idle("s1", [reply(1, 5), Entry("gone", 1)])
    bench.engine.idle("s1", [reply(1, 5)])
    assert reads(bench) == [5]


def test_a_restart_goes_on_from_the_last_record(bench):
    bench.engine.idle("s1", [reply(1, 5)])
    bench.engine.idle("s2", [reply(9, 100)])
    bench.restart()
    bench.engine.idle("s1", [reply(1, 5), reply(2, 7)])
    assert bench.records("usage")[-1]["cumulative"]["read"] == 12
    assert reads(bench) == [5, 100, 7]


def test_a_record_without_a_watermark_is_bounded_by_its_time(bench):
    theirs = {"kind": "usage", "sid": "s1", "ts": 2, "read": 5, "cursor": "gone", "cumulative": {}}
    bench.path.write_text(json.dumps(theirs) + "\n")
    bench.engine.idle("s1", [reply(1, 5), reply(3, 7)])
    assert reads(bench) == [5, 7]


@pytest.mark.parametrize("restart", [True, False])
def test_a_reply_counted_on_the_wire_is_not_counted_at_idle(bench, restart):
    bench.send(chat("kimi-k3"), completion(read=5))
    if restart:
        bench.restart()
    bench.engine.idle("s1", [reply(1, 5, created=bench.now * 1000 - 900)])
    assert reads(bench) == [5]
