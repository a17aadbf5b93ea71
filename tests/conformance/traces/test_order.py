import json
import tracemalloc
from itertools import chain
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cacheproof.conformance import workers
from cacheproof.conformance.traces import Recordings, order
from cacheproof.wire.exchange import Exchange
from tests.conformance.traces.helpers import LINE, TS, URL, USAGE, chat, jsonl, read
from tests.conformance.traces.test_recordings import check, fill


def line(offset, name, **fields):
    return LINE | {"ts": TS + offset, "response": {"id": name, "usage": USAGE}} | fields


def merged(folder, files):
    fill(folder, files)
    return Recordings([folder]).in_time_order(list)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.lists(st.integers(1, 20))), st.sampled_from([1, 500, 10**6]))
def test_any_order_is_sorted_in_memory_or_through_a_file(files, held):
    exchanges = [[Exchange(ts=ts, url=URL) for ts in times] for times in files]
    with mock.patch.multiple(order, _HELD_SIZE=held, _BLOCK_SIZE=150):
        assert [each.ts for each in order.merged(exchanges)] == sorted(chain(*files))


@pytest.mark.parametrize("offsets", [(0, 0, 1), (1, 1, 0)], ids=["oldest-first", "newest-first"])
def test_requests_of_one_second_follow_the_direction_of_the_file(tmp_path, offsets):
    exchanges, _ = read(tmp_path, jsonl(*(line(at, "a") for at in offsets)))
    assert [each.index for each in exchanges] == ([2, 1, 0] if offsets[0] else [0, 1, 2])


def test_a_trace_that_is_newest_first_is_judged_by_time_and_keeps_its_numbers(tmp_path):
    fill(tmp_path, {"good": jsonl(*chat(4)[::-1]), "bad": jsonl(*chat(2, clock=True)[::-1])})
    _, traces = check(tmp_path / "good", tmp_path / "bad")
    assert (traces["good"]["verdict"], traces["good"]["findings"]) == ("pass", [])
    assert [(f["code"], f["requests"]) for f in traces["bad"]["findings"]] == [
        ("system-changed", [0])
    ]


def test_files_are_merged_by_time(tmp_path):
    files = {
        "a.jsonl": jsonl(line(30, "d"), line(10, "b")),
        "b.jsonl": jsonl(line(0, "a"), line(20, "c"), line(40, "e")),
    }
    exchanges = merged(tmp_path, files)
    assert [each.response.id for each in exchanges] == list("abcde")
    assert exchanges[1].place == f"{tmp_path}/a.jsonl: line 2"


def test_one_file_is_sorted_and_loses_its_copies_as_several_do(tmp_path):
    exchanges = merged(tmp_path, {"a.jsonl": jsonl(line(9, "b"), line(0, "a"), line(9, "b"))})
    assert [each.place for each in exchanges] == [f"{tmp_path}/a.jsonl: line {n}" for n in (2, 1)]


def test_a_call_that_two_files_hold_is_counted_once(tmp_path):
    logged = {"ts": TS + 1, "id": "a", "model": "claude-sonnet-4-6", "usage": USAGE, "team": "x"}
    trace = jsonl(line(0, "a"))
    [call] = merged(tmp_path, {"a.jsonl": trace, "copy.jsonl": trace, "log.jsonl": jsonl(logged)})
    assert (call.unrecorded, call.labels) == (set(), {"team": "x"})


def test_calls_with_ids_of_their_own_are_all_counted(tmp_path):
    files = {f"{name}.jsonl": jsonl(line(0, name)) for name in "ab"}
    assert len(merged(tmp_path, files)) == 2


def test_merging_names_a_bad_line_and_tells_its_progress(tmp_path):
    fill(tmp_path, {"a.jsonl": jsonl(line(0, "a")) + "oops\n", "other.json": json.dumps([1])})
    recordings, steps = Recordings([tmp_path]), []
    assert len(recordings.in_time_order(list, steps.append)) == 1
    assert [each.problem[:7] for each in recordings] == ["line 2:"]
    assert sum(steps) == pytest.approx(recordings.size, abs=5)


def test_merging_holds_only_a_part_of_the_files(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_MOST_WORKERS", 1)
    body = {"text": "x" * 100_000}
    files = {
        f"{n}.jsonl": jsonl(*(line(n * 100 + at, None, body=body) for at in (0, 10)))
        for n in range(120)
    }
    fill(tmp_path, files)
    tracemalloc.start()
    count = Recordings([tmp_path]).in_time_order(lambda calls: sum(1 for _ in calls))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 240
    assert peak < 8_000_000
