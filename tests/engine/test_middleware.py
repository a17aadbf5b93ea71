"""The engine and its telemetry file, under faults, threads and processes."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import msgspec

from tests.engine.helpers import Bench, body_of, chat, completion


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
