"""Nothing that a file holds is passed over in silence, and nothing counts twice."""

import csv
import gzip
import io
import json
import resource
import tracemalloc

import pytest

from cacheproof.conformance.traces import Recordings, order
from cacheproof.conformance.traces.importers.times import seconds
from cacheproof.wire.codecs.json import text_of
from cacheproof.wire.errors import InputError
from tests.conformance.traces.helpers import TS, chat, jsonl, read
from tests.conformance.traces.importers.test_logs import USAGES, reported, rows, table
from tests.conformance.traces.test_recordings import check, fill

BROKEN = chat(3, clock=True)
OTHER_LINES = jsonl(*[{"level": "info", "message": "Started."}] * 25)


def prefixed(prefix, text):
    return "".join(prefix + line for line in text.splitlines(keepends=True))


SAVED = {
    "array": (json.dumps(BROKEN), 1),
    "indented-array": (json.dumps(BROKEN, indent=2), 1),
    "indented": ("\n".join(json.dumps(line, indent=2) for line in BROKEN), 1),
    "logger": (prefixed("2026-12-31 05:44:45,123 INFO llm: ", jsonl(*BROKEN)), 1),
    "brackets": (prefixed("[05:44:45] {main} ", jsonl(*BROKEN)), 1),
    "docker": (jsonl(*({"log": jsonl(line), "stream": "stdout"} for line in BROKEN)), 1),
    "after-other-json": (OTHER_LINES * 60 + jsonl(*BROKEN), 2),
    "after-text": ("Starting.\n" * 9000 + jsonl(*BROKEN), 2),
    "pythons-repr": ("\n".join(map(repr, BROKEN)), 2),
    "indented-in-a-log": ("INFO sent " + json.dumps(BROKEN[0], indent=2), 2),
    "cut-array": (json.dumps(BROKEN, indent=2)[:-50], 2),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_failing_trace_beside_a_healthy_one_never_passes(tmp_path, form):
    text, status = SAVED[form]
    fill(tmp_path, {"good.jsonl": jsonl(*chat(3)), "saved.log": text})
    found, traces = check(tmp_path)
    assert (found, traces["good.jsonl"]["verdict"]) == (status, "pass")
    if status == 1 or form.startswith("after"):
        assert [each["code"] for each in traces["saved.log"]["findings"]] == ["system-changed"]


def used(at, total=2000, **fields):
    return {"ts": TS + at, "model": "gpt-5.5", "usage": {"prompt_tokens": total}} | fields


KINDS = {
    "trace": [line | {"ts": line["ts"] + 900} for line in chat(3)],
    "usage": [used(at + 600) for at in range(3)],
    "litellm": rows("litellm_payload"),
    "langfuse": [row | {"start_time": TS + 300 + n} for n, row in enumerate(rows("langfuse_api"))],
}


@pytest.mark.parametrize("first", KINDS)
def test_every_kind_of_log_in_one_file_is_read(tmp_path, first):
    others = (line for kind in KINDS if kind != first for line in KINDS[kind])
    calls, remarks = read(tmp_path, jsonl(*KINDS[first], *others))
    assert (len(calls), len(remarks)) == (12, 3)


@pytest.mark.parametrize("counts", [{"usage": {"in": 9}}, {"usage": None}, {"input_tokens": 9}])
def test_a_call_whose_usage_cannot_be_read_is_named(tmp_path, counts):
    with pytest.raises(InputError, match=r"line 2: .*`usage`"):
        read(tmp_path, jsonl(used(0), {"model": "gpt-5.5"} | counts))


@pytest.mark.parametrize("fields", [{"max_tokens": 9}, {"usage": None, "status": 429}])
def test_a_line_that_is_no_paid_call_is_left_out_with_a_remark(tmp_path, fields):
    calls, remarks = read(tmp_path, jsonl(used(0), {"model": "gpt-5.5"} | fields))
    assert (len(calls), remarks[-1]) == (1, "Lines without usage were left out.")


@pytest.mark.parametrize(
    ("delimiter", "hint"), [(";", ""), ("\t", ""), (";", "sep=;\r\n"), (",", "Calls, May\n\n")]
)
def test_a_table_with_another_delimiter(tmp_path, delimiter, hint):
    lines, text = rows("langfuse"), io.StringIO()
    writer = csv.DictWriter(text, lines[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows({name: text_of(value) for name, value in row.items()} for row in lines)
    assert reported(read(tmp_path, (hint + text.getvalue()).encode("utf-8-sig"))[0]) == USAGES


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"start_time": "46387,2394"}, "line 2: a spreadsheet has turned `start_time`"),
        ({"start_time": "1.7987E+09"}, "line 2: a spreadsheet has turned `start_time`"),
        ({"usage_details": '{"input": 3, "inp'}, "line 2: its `usage_details` is no JSON"),
    ],
)
def test_what_a_spreadsheet_has_spoilt_is_named(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, table([rows("langfuse")[0] | change]))


def test_a_table_with_other_columns_is_refused_for_that_cause(tmp_path):
    with pytest.raises(InputError, match="it is a table, but"):
        read(tmp_path, "when;model\n1;gpt-5.5\n", "calls.csv")


@pytest.mark.parametrize(
    "spelt",
    [
        "2026-11-02 01:00:00 PM",
        "Nov 2, 2026, 1:00:00\u202fPM",
        "2 Nov 2026 01:00:00 pm",
        "November 2, 2026 at 1:00 PM",
        "20261102130000",
        20261102130000,
        "20261102T130000Z",
        "2026-11-02 14:00:00 CET",
        "Mon, 02 Nov 2026 14:00:00 CET",
        "Mon Nov  2 08:00:00 EST 2026",
        "Mon Nov 02 2026 14:00:00 GMT+0100 (Central European Standard Time)",
        "2026-11-02 14:00:00 +0100 CET",
    ],
)
def test_a_time_in_any_plain_spelling(spelt):
    assert seconds(spelt) == seconds("2026-11-02T13:00:00Z")


@pytest.mark.parametrize(
    "spelt",
    ["11/02/2026 1:00 PM", "Mon, 02 Nov 2026 13:00:00 IST", "2 Nov 2026 13:00:00 Europe/Berlin"],
)
def test_a_time_that_leaves_doubt_is_refused(tmp_path, spelt):
    with pytest.raises(InputError, match="month and zone"):
        read(tmp_path, jsonl(used(0) | {"ts": spelt}))


def count(folder, files):
    fill(folder, files)
    recordings = Recordings([folder])
    calls = recordings.in_time_order(lambda found: sum(1 for _ in found))
    assert not any(each.problem for each in recordings)
    return calls


DAY = [used(at // 2 * 10, 2000 + at // 4) for at in range(20)]


def test_a_log_beside_its_gzipped_copy(tmp_path):
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(jsonl(*DAY).encode()))
    assert count(tmp_path, {"a.jsonl": jsonl(*DAY)}) == 20


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_exports_that_overlap(tmp_path, names):
    assert count(tmp_path, dict(zip(names, (jsonl(*DAY[:14]), jsonl(*DAY[6:])), strict=True))) == 20


def test_two_servers_whose_calls_happen_to_look_alike(tmp_path):
    files = {name: jsonl(used(0, first), used(9)) for name, first in (("a", 1500), ("b", 1600))}
    assert count(tmp_path, files) == 4


def test_one_reply_at_two_times(tmp_path):
    assert count(tmp_path, {"a": jsonl(used(0, id="resp_1"), used(900, id="resp_1"))}) == 1


def test_more_overlapping_files_than_may_be_open(tmp_path):
    files = {f"{n}.jsonl": jsonl(used(0, 2000 + n), used(99, 3000 + n)) for n in range(400)}
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        assert count(tmp_path, files) == 800
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_two_servers_logs_joined_in_one_file_are_not_held_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(order, "_HELD_SIZE", 500_000)
    body = {"text": "x" * 100_000}
    lines = [
        {"ts": TS + at * 9, "url": "/v1/messages", "body": body | {"n": at}} for at in range(200)
    ]
    fill(tmp_path, {"a.jsonl": jsonl(*lines[::2], *lines[1::2])})
    tracemalloc.start()
    times = Recordings([tmp_path]).in_time_order(lambda calls: [call.ts for call in calls])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert times == [line["ts"] for line in lines]
    assert peak < 8_000_000
