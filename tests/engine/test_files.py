"""The configuration file and the telemetry file."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from cacheproof.engine import Config, Engine, load_config
from cacheproof.engine.config import parse_config
from cacheproof.wire.errors import InputError
from tests.engine.helpers import Bench, body_of, chat, completion


def test_the_defaults(tmp_path):
    config = load_config()
    assert (config.enabled, config.compact_template, config.log_prefix_changes) == (True,) * 3
    assert config.metrics_file.startswith(str(tmp_path))
    assert config.metrics_file.endswith("cacheproof/cache-metrics.jsonl")
    assert (config.diagnostics.enabled, config.diagnostics.dump_dir) == (False, None)
    options = msgspec.to_builtins(config.options("gpt56"))
    assert {name: value for name, value in options.items() if value is not True} == {
        "cacheRootKey": False,
        "mode": "implicit",
        "ttl": "30m",
    }


def test_a_bad_value_is_named_and_spares_its_neighbours():
    gpt = {"mode": "auto", "ttl": "12h", "cacheRootkey": True}
    given = {"enabled": "no", "policies": {"gpt56": gpt, "kimi": {"ttl": "1h"}, "grok": 1}}
    before = json.dumps(given)
    config, problems = parse_config(given)
    assert (config.enabled, config.options("gpt56").mode) == (True, "implicit")
    assert config.options("gpt56").ttl == "12h"
    said = "\n".join(problems)
    names = (
        "enabled:",
        "gpt56.mode:",
        "did you mean cacheRootKey?",
        "kimi.ttl",
        "policies.grok is",
    )
    assert [name for name in names if name not in said] == []
    assert json.dumps(given) == before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_is_read_as_editors_save_it(tmp_path, encoding, caplog):
    path = tmp_path / "engine.json"
    path.write_bytes('{\r\n"metricsFile": "é.jsonl"\r\n}\r\n'.encode(encoding))
    assert (load_config(path).metrics_file, caplog.text) == ("é.jsonl", "")


@pytest.mark.parametrize("text", ['{\n"enabled": false,}', "[]", "[" * 100_000])
def test_an_unreadable_file_gives_the_defaults_and_a_warning(tmp_path, text, caplog):
    path = tmp_path / "engine.json"
    path.write_text(text)
    assert load_config(path) == Config()
    assert f"{path}: " in caplog.text


def test_a_file_that_was_asked_for_must_exist(tmp_path):
    with pytest.raises(InputError, match="no such configuration file"):
        load_config(tmp_path / "typo.json")


def test_the_environment_beats_the_file_and_a_tilde_expands(tmp_path, monkeypatch):
    path = tmp_path / "engine.json"
    path.write_text('{"metricsFile": "file.jsonl"}')
    monkeypatch.setenv("CACHE_ENGINE_METRICS_FILE", "")
    assert load_config(path).metrics_file == "file.jsonl"
    monkeypatch.setenv("CACHE_ENGINE_METRICS_FILE", "~/logs/env.jsonl")
    Engine(load_config(path)).prepare(chat("kimi-k3"))
    assert (tmp_path / "home/logs/env.jsonl").stat().st_mode & 0o777 == 0o600


def test_a_disabled_engine_writes_nothing(tmp_path):
    bench = Bench(tmp_path, enabled=False)
    bench.send(chat("kimi-k3"), completion())
    bench.engine.compacted("s1")
    assert not bench.path.exists()


def test_a_file_that_cannot_be_written_breaks_no_request(bench, caplog):
    bench.path.mkdir()
    for _ in range(2):
        sent = bench.send(chat("gpt-6"), completion(), provider="openai")
        assert body_of(sent)["prompt_cache_key"] == "s1"
    assert caplog.text.count("cannot write") == 1


def test_a_fault_in_observing_is_recorded_and_takes_no_change_back(bench):
    odd = {"role": "assistant", "content": [{"type": "thinking"}, "no block"]}
    request = chat("glm-5.3", history=[odd])
    request = msgspec.structs.replace(request, url="https://host.test/v1/messages")
    assert body_of(bench.send(request))["messages"][0]["content"].endswith("</env>")
    [record] = bench.records("telemetry-error")
    assert (record["operation"], record["error"]) == ("observation", "MalformedRequest")


def test_a_cut_line_does_not_spoil_the_next(bench):
    bench.path.write_text('{"kind": "usa')
    bench.engine.compacted("s1")
    assert json.loads(bench.path.read_text().splitlines()[1])["kind"] == "compaction"


def test_threads_lose_and_mix_nothing(bench):
    def converse(number):
        for _ in range(5):
            bench.send(chat("kimi-k3"), completion(read=number), session=str(number))

    with ThreadPoolExecutor(64) as pool:
        list(pool.map(converse, range(64)))
    totals = {r["sid"]: r["cumulative"]["read"] for r in bench.records("usage")}
    assert totals == {str(number): 5 * number for number in range(64)}


WRITER = """
import sys
from cacheproof.engine import Config, Engine
assert not {"httpx", "httpx2", "aiohttp", "rich", "genai_prices"} & set(sys.modules)
engine = Engine(Config(metrics_file=sys.argv[1]))
print(flush=True)
sys.stdin.read()
for _ in range(200):
    engine.compacted(sys.argv[2] * 10_000)
"""


def test_processes_write_whole_lines_and_import_no_http_library(tmp_path):
    path = tmp_path / "shared.jsonl"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, path, n], **pipes) for n in "abc"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    for writer in writers:
        with writer:
            assert writer.wait() == 0
    sids = [json.loads(line)["sid"] for line in path.read_text().split("\n") if line]
    assert sorted(sids) == [letter * 10_000 for letter in "abc" for _ in range(200)]
