"""`check` and `bill` give the same bytes with one process and with several."""

import json
import subprocess
import sys

import pytest

from tests.bench import logs as sessions
from tests.bench.mixed import CLOCK, HOSTS, LONG_WAITS, MESSAGES, WINDOW, Traffic
from tests.conformance.traces.importers import logs

# A process of its own, since a test runner may have threads, and is then never forked.
# Every limit is so low that a small log meets it many times.
COMMAND = """
import atexit, multiprocessing.process, sys
from cacheproof.cli import main
from cacheproof.conformance import workers
from cacheproof.conformance.judge import driver, verdicts
from cacheproof.conformance.traces import parcels

cores, workers._START_METHOD, *arguments = sys.argv[1:]
workers._count = lambda: int(cores)
workers._WORTH_PROCESSES = workers._TASK_BYTES = verdicts._WORTH_A_WORKER = 1
driver.BATCH_BYTES, parcels._SHARED_BYTES, parcels._PARCEL_BYTES = 150_000, 200_000, 20_000
started = multiprocessing.process._process_counter
atexit.register(lambda: print(next(started) - 1, file=sys.stderr))
main(arguments)
"""
URL = HOSTS[MESSAGES][0] + "/v1/messages"
METHODS = ["fork", "spawn"] if sys.platform == "linux" else ["spawn"]


def run(cores, method, *arguments):
    """The exit status with the report, and the number of workers that were started."""
    command = [sys.executable, "-c", COMMAND, cores, method, *arguments, "--format=json"]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert "Traceback" not in done.stderr
    return (done.returncode, done.stdout), int(done.stderr.split()[-1])


def calls():
    traffic, apps = Traffic(MESSAGES), (CLOCK, WINDOW, LONG_WAITS, 5) * 3
    talks = (traffic.conversation(app, sessions.START + 40 * n) for n, app in enumerate(apps))
    return sorted((call for talk in talks for call in talk), key=lambda call: call[0])


def trace():
    return [
        {"ts": ts, "url": URL, "body": body, "response": {"usage": reply["usage"]}}
        for ts, body, reply in calls()
    ]


def with_others():
    """Lines that a worker cannot decode, among those that it can."""
    lines = trace()
    for place in range(5, len(lines), 9):
        lines[place] = {**lines[place], "body": None, "conversation": "usage alone"}
    lines[20]["body"] = {"model": "claude-sonnet-4-6", "messages": [{"role": "nobody"}]}
    lines[30]["body"] = {"messages": []}
    return [*lines[:40], "no exchange", *lines[40:]]


def deeply_nested():
    """A call whose arguments can be parsed, and are too deep to be pickled."""
    lines = trace()
    call = {"type": "tool_use", "id": "a", "name": "a", "input": json.loads("[" * 600 + "]" * 600)}
    lines[-9]["body"]["messages"].append({"role": "assistant", "content": [call]})
    return lines


INPUTS = {
    "a trace": lambda: {"a.jsonl": trace()},
    "a trace with other lines": lambda: {"a.jsonl": with_others()},
    "a trace that is deeply nested": lambda: {"a.jsonl": deeply_nested()},
    "a log that is out of order": lambda: {
        "a.jsonl": [logs.bedrock(*call) for call in calls()[9:] + calls()[:9]]
    },
    "a log in pieces": lambda: {
        f"log-{n}.jsonl": [logs.bedrock(*call) for call in calls()[n::3]] for n in range(3)
    },
    "sessions": lambda: {
        f"{n}.jsonl": sessions.transcript(n, 45, 400, with_requests=n > 0) for n in range(3)
    },
}


@pytest.mark.parametrize("command", ["check", "bill"])
@pytest.mark.parametrize("name", INPUTS)
def test_workers_change_no_figure(tmp_path, name, command):
    for file, lines in INPUTS[name]().items():
        sessions.write(tmp_path / file, lines)
    alone, workers = run(1, "fork", command, tmp_path)
    assert workers == 0
    assert "cache-expired" in alone[1]
    for method in METHODS:
        shared, workers = run(2, method, command, tmp_path)
        assert workers > 0
        assert shared == alone


@pytest.mark.skipif(sys.platform != "linux", reason="only a fork can take over a batch")
def test_each_batch_has_a_worker(tmp_path):
    path = sessions.write(tmp_path / "a.jsonl", trace())
    assert run(2, "fork", "check", path)[1] > 3 * run(2, "spawn", "check", path)[1]
