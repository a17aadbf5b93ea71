import gzip
import io
import json
import os
import sys
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner

from cacheproof.cli import main
from cacheproof.conformance import workers
from cacheproof.conformance.traces import Recordings, read_exchanges
from cacheproof.wire.errors import InputError
from tests.conformance.traces.helpers import (
    LINE,
    REPLY,
    URL,
    assert_is_the_call,
    chat,
    dump,
    har,
    jsonl,
    vcr,
    vcr_interaction,
)
from tests.conformance.traces.importers import logs

RECORDINGS = {
    "a.jsonl": jsonl(LINE),
    "b/c.har": har(),
    "b/d/e.yaml": vcr(),
    "calls.log": jsonl(LINE),
    "calls.log.2026-05-01": jsonl(LINE),
    "calls.TXT": jsonl(LINE),
    "my.stream-1-2026-05-01-10-00-00-0c0ffee0-1a2b": jsonl(LINE),
    "stream": jsonl(LINE),
    "long.jsonl": jsonl({"body": {"text": "x" * 2_000_000}, "url": URL}),
}
OTHERS = {
    "LICENSE": "Permission is granted.\n",
    "Makefile": "log:\n\tgit log\n",
    "README.md": vcr(),
    "a.jsonl.bak": jsonl(LINE),
    "a.jsonl~": jsonl(LINE),
    "app.log": 'Started.\n{"level": "info"}\n',
    "empty.log": "",
    "program": "\x7fELF\0\0",
    "compose.yaml": "services: {a: [unclosed",
    "comments.json": '{\n  // How much to say.\n  "log": {"level": "info"}\n}',
    "empty.csv": "",
    "events.jsonl": jsonl({"body": "text", "kind": "usage"}),
    "fixture.json": json.dumps({"url": URL, "body": {}}, indent=2),
    "game.yaml": "interactions: [talk, trade]",
    "list.json": "[1, 2]",
    "logging.json": json.dumps({"log": {"level": "info"}}),
    "minified.json": json.dumps({"body": [{"url": "/", "text": "x" * 2_000_000}]}),
    "reply.json": json.dumps(REPLY),
    "rows.json": "[\n" + ",\n".join([json.dumps({"url": URL, "body": {}})] * 3) + "\n]",
    "rows-minified.json": json.dumps([{"url": "https://example.com", "body": "<p>"}] * 3),
    "table.csv": "a,b\n1,2\n",
}
BROKEN = {
    "cut.yaml": (vcr()[:60], "line"),
    "cut.har": (har()[:200], "line"),
    "cut.json": (har()[:200], "line"),
    "junk.log": ("oops\n" + jsonl(LINE), "line 1"),
    "junk.jsonl": ("oops\n" + jsonl(LINE), "line 1"),
    "empty.yaml": ("", "it is empty"),
    "blank.jsonl": ("\n", "it is empty"),
    "pointer.har": ("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
    "flows.mitm": ("2345:4:type;4:http;7:version;2:21#", "--set hardump=out.har"),
}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def use_workers(monkeypatch):
    """Workers for any input. They are spawned, since a test runner may have threads."""
    monkeypatch.setattr(workers, "_WORTH_PROCESSES", 0)
    monkeypatch.setattr(workers, "_TASK_BYTES", 1)
    monkeypatch.setattr(workers, "_is_safe_to_start", lambda: True)
    monkeypatch.setattr(workers, "_count", lambda: 2)
    monkeypatch.setattr(workers, "_START_METHOD", "spawn")


def check(*paths):
    """The exit status, and the traces by the name of their file."""
    done = CliRunner().invoke(main, ["check", "--format", "json", *map(str, paths)])
    traces = json.loads(done.stdout)["traces"]
    return done.exit_code, {Path(trace["source"]).name: trace for trace in traces}


def test_a_folder_gives_its_recordings_and_names_the_rest(tmp_path):
    fill(tmp_path, RECORDINGS | OTHERS)
    recordings = Recordings([tmp_path])
    counts = {each.path: len(list(each.scan())) for each in recordings}
    found = {each.path: (counts[each.path], each.problem) for each in recordings}
    assert found == {tmp_path / name: (1, None) for name in RECORDINGS}
    assert recordings.passed_over == sorted(tmp_path / name for name in OTHERS)


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_recording_is_named_and_the_others_are_judged(tmp_path, name):
    text, cause = BROKEN[name]
    fill(tmp_path, {name: text, "good.jsonl": jsonl(*chat(3))})
    status, traces = check(tmp_path)
    assert (status, traces["good.jsonl"]["verdict"]) == (2, "pass")
    assert cause in traces[name]["problem"]


def test_a_bad_line_is_named_and_the_rest_is_judged(tmp_path):
    first, *rest = chat(3)
    fill(tmp_path, {"a.jsonl": jsonl(first) + "oops\n" * 12 + jsonl(*rest)})
    status, traces = check(tmp_path / "a.jsonl")
    lines = traces["a.jsonl"]["problem"].splitlines()
    assert (status, len(traces["a.jsonl"]["requests"])) == (2, 3)
    assert (lines[0][:7], lines[-1]) == ("line 2:", "and 2 more")


def test_what_is_no_chat_call_is_passed_over(tmp_path):
    bedrock = "https://bedrock-runtime.us-east-1.amazonaws.com/model"
    profile = "arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Aapplication-inference-profile%2Fabc"
    others = [
        (f"{bedrock}/{profile}/invoke", {"inputText": "Embed this."}),
        (f"{bedrock}/anthropic.claude-v2/invoke", {"prompt": "\n\nHuman: Hi\n\nAssistant:"}),
        ("https://api.openai.com/v1/responses", {"prompt": {"id": "pmpt_1"}}),
        (URL, None),
    ]
    requests = [{"uri": url, "body": body and json.dumps(body)} for url, body in others]
    cassette = dump({"interactions": list(map(vcr_interaction, requests))})
    fill(tmp_path, {"odd.yaml": cassette, "good.jsonl": jsonl(*chat(3))})
    status, traces = check(tmp_path)
    assert (status, traces["odd.yaml"]["passed_over"]) == (0, 4)


def test_a_linked_folder_is_followed_once(tmp_path):
    fill(tmp_path, {"in/good.jsonl": jsonl(*chat(3)), "out/bad.jsonl": jsonl(*chat(3, clock=True))})
    (tmp_path / "in/link").symlink_to(tmp_path / "out")
    (tmp_path / "in/second-link").symlink_to(tmp_path / "out")
    (tmp_path / "out/loop").symlink_to(tmp_path / "in")
    assert len(list(Recordings([tmp_path / "in"]))) == 2
    assert check(tmp_path / "in")[0] == 1


def test_a_link_to_nothing_is_named(tmp_path):
    fill(tmp_path, {"good.jsonl": jsonl(*chat(3))})
    (tmp_path / "gone.har").symlink_to(tmp_path / "nowhere")
    status, traces = check(tmp_path)
    assert (status, traces["gone.har"]["problem"]) == (2, "No such file or directory")


def test_no_report_is_written_over_a_recording(tmp_path):
    fill(tmp_path, {"a.json": har()})
    assert CliRunner().invoke(main, ["check", str(tmp_path), "-o", f"{tmp_path}/a.json"]).exit_code
    assert (tmp_path / "a.json").read_text() == har()


@pytest.mark.parametrize("name", ["compose.yaml", "list.json", "logging.json", "missing"])
def test_a_named_file_is_never_passed_over(tmp_path, name):
    fill(tmp_path, OTHERS)
    with pytest.raises(InputError, match=f"{name}: (it is no trace|No such file)"):
        list(read_exchanges(tmp_path / name))


def test_progress_adds_up_to_the_size(tmp_path):
    fill(tmp_path, RECORDINGS)
    (tmp_path / "f.yaml.gz").write_bytes(gzip.compress(vcr().encode()))
    recordings, steps = Recordings([tmp_path, tmp_path / "a.jsonl"]), []
    named = [each.named for each in recordings if list(each.scan(steps.append))]
    assert sorted(named) == [False] * len(RECORDINGS) + [True]
    assert sum(steps) == recordings.size


@pytest.mark.parametrize("text", [jsonl(LINE), har(), vcr()], ids=["jsonl", "har", "yaml"])
def test_standard_input(monkeypatch, text):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(text.encode()))))
    [exchange] = read_exchanges(Path("-"))
    assert_is_the_call(exchange)
    assert Recordings([Path("-")]).size is None


def test_a_pipe_that_is_newest_first(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_text, args=[jsonl(*chat(3)[::-1])]).start()
    assert check(pipe)[0] == 0


@pytest.mark.parametrize(("clock", "status"), [(False, 0), (True, 1)])
def test_a_log_that_arrives_in_pieces_is_judged_whole(tmp_path, clock, status):
    names = ["11/calls-9.json", "12/calls.log.1", "12/calls-f00d"]
    rows = [jsonl(logs.bedrock(*call)) for call in logs.calls(clock)]
    fill(tmp_path, dict(zip(names, rows, strict=True)) | {"another-run.json": rows[0]})
    found, traces = check(tmp_path)
    assert (found, sorted(traces)) == (status, ["another-run.json", "calls-9.json and 2 more"])
    assert len(check(*(tmp_path / name for name in names))[1]) == 3


def test_a_bad_line_in_a_piece_of_a_log_names_its_file(tmp_path):
    first, *rest = [logs.bedrock(*call) for call in logs.calls()]
    fill(tmp_path, {"1.json": jsonl(first), "2.json": jsonl({}, *rest)})
    status, traces = check(tmp_path)
    assert (status, "2.json: line 1" in traces["1.json and 1 more"]["problem"]) == (2, True)


def test_workers_give_the_same_result(tmp_path, monkeypatch):
    files = {"bad.jsonl": jsonl(*chat(3, clock=True)), "junk.jsonl": "oops\n" + jsonl(*chat(2))}
    fill(tmp_path, files | {"other.json": "[1]"})
    alone = check(tmp_path)
    use_workers(monkeypatch)
    assert check(tmp_path) == alone
    assert sorted(alone[1]) == sorted(files)
