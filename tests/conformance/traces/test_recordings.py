import gzip
import io
import json
import sys
from pathlib import Path

import pytest

from cacheproof.conformance.traces import Recordings, read_exchanges
from cacheproof.wire.errors import InputError
from tests.conformance.traces.helpers import LINE, URL, assert_is_the_call, har, jsonl, vcr

RECORDINGS = {
    "a.jsonl": jsonl(LINE),
    "b/c.har": har(),
    "b/d/e.yaml": vcr(),
    "long.jsonl": jsonl({"body": {"text": "x" * 2_000_000}, "url": URL}),
}
OTHERS = {
    "README.md": vcr(),
    "compose.yaml": "services: {a: [unclosed",
    "empty.json": "",
    "events.jsonl": jsonl({"body": "text", "kind": "usage"}),
    "fixture.json": json.dumps({"url": URL, "body": {}}, indent=2),
    "game.yaml": "interactions: [talk, trade]",
    "list.json": "[1, 2]",
    "logging.json": json.dumps({"log": {"level": "info"}}),
}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def test_a_folder_gives_its_recordings_and_names_the_rest(tmp_path):
    fill(tmp_path, RECORDINGS | OTHERS)
    recordings = Recordings([tmp_path])
    found = {Path(each.source): len(list(each.exchanges)) for each in recordings.read()}
    assert found == {tmp_path / name: 1 for name in RECORDINGS}
    assert sorted(recordings.passed_over) == sorted(tmp_path / name for name in OTHERS)


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.yaml", vcr()[:60]), ("a.har", har()[:200]), ("a.jsonl", "oops\n" + jsonl(LINE))],
    ids=["yaml", "har", "jsonl"],
)
def test_a_broken_recording_in_a_folder_is_an_error(tmp_path, name, text):
    fill(tmp_path, {name: text})
    with pytest.raises(InputError, match=f"{name}: line"):
        [list(each.exchanges) for each in Recordings([tmp_path]).read()]


@pytest.mark.parametrize("name", ["compose.yaml", "list.json", "logging.json", "missing"])
def test_a_named_file_is_never_passed_over(tmp_path, name):
    fill(tmp_path, OTHERS)
    with pytest.raises(InputError, match=f"{name}: (it is no trace|No such file)"):
        list(read_exchanges(tmp_path / name))


def test_progress_adds_up_to_the_size(tmp_path):
    fill(tmp_path, RECORDINGS)
    (tmp_path / "f.yaml.gz").write_bytes(gzip.compress(vcr().encode()))
    recordings, steps = Recordings([tmp_path, tmp_path / "a.jsonl"]), []
    named = [each.named for each in recordings.read(steps.append) if list(each.exchanges)]
    assert sorted(named) == [False] * 4 + [True]
    assert sum(steps) == recordings.size


@pytest.mark.parametrize("text", [jsonl(LINE), har(), vcr()], ids=["jsonl", "har", "yaml"])
def test_standard_input(monkeypatch, text):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(text.encode()))))
    [exchange] = read_exchanges(Path("-"))
    assert_is_the_call(exchange)
    assert Recordings([Path("-")]).size is None
