"""cacheproof beside the floor and the best peers: `nox -s bench [-- ROW...]`.

It fails if a verdict is wrong, and never because something is slow.
"""

import json
import shutil
import sys
import tempfile
import timeit
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

from cacheproof import engine
from tests.bench import bill as bill_rows
from tests.bench import logs as log_rows
from tests.bench import measure, streams, workload
from tests.bench import mixed as mixed_rows

PYTHON = sys.executable
CACHEPROOF = Path(PYTHON).with_name("cacheproof")
FLOORS = Path(__file__).with_name("floors.py")
FIXTURE_TESTS = """
import http.client, json, os, pytest

@pytest.mark.parametrize("n", range(200))
def test_two_turns(prompt_cache, n):
    connection = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].split("/")[2])
    said = [{"role": role, "content": "Hello."} for role in ("user", "assistant", "user")]
    for messages in said[:1], said:
        body = {"model": "claude-sonnet-4-6", "max_tokens": 9, "messages": messages}
        connection.request("POST", "/v1/messages", json.dumps(body))
        assert b"usage" in connection.getresponse().read()
    connection.close()
"""


def show(work, ours, floor, target=None):
    ratio = ours / floor
    verdict = f"{'meets' if ratio <= target else 'MISSES'} {target}x" if target else ""
    print(f"{work:<42}{ours * 1000:>10.2f} ms{floor * 1000:>10.2f} ms{ratio:>7.2f}x  {verdict}")


def check(trace):
    return [CACHEPROOF, "check", trace, "--format", "json"]


def assert_healthy(run, conversations, requests):
    result = json.loads(run.output)
    rows = result["traces"][0]["requests"]
    assert (result["verdict"], result["traces"][0]["findings"]) == ("pass", [])
    assert len({row["thread"] for row in rows}) == conversations
    assert sum(row["predicted"]["read"] > 0 for row in rows) == conversations * (requests - 1)


def large(folder):
    trace = workload.write_trace(folder / "large.jsonl", 10, 200)
    ours, floor = measure.best([check(trace), [PYTHON, FLOORS, "parse", trace]], folder, 5)
    assert_healthy(ours, 10, 200)
    size = f"{trace.stat().st_size / 1e6:.0f} MB"
    show(f"check, {size}, peak {ours.megabytes:.0f} MB", ours.seconds, floor.seconds, 1.0)
    peer = measure.run([PYTHON, FLOORS, "cacheeconomics", trace], folder)
    assert int(peer.output) == 10 * 199
    show(f"  cacheeconomics, peak {peer.megabytes:.0f} MB", peer.seconds, floor.seconds)


def served(folder):
    (folder / "fakellm.yaml").write_text("{version: 1, defaults: {fallback: deterministic_echo}}")
    (folder / "fx.json").write_text('{"fixtures": [{"match": {}, "response": {"content": "ok"}}]}')
    # Each command is given its port last.
    uvicorn = [PYTHON, "-m", "uvicorn", "--log-level=warning"]
    servers = {
        "floor": [PYTHON, FLOORS, "serve"],
        "serve": [CACHEPROOF, "serve", "--port"],
        "  fakellm": [*uvicorn, "fakellm.server:app", "--port"],
    }
    if aimock := shutil.which("llmock"):
        options = ["-h", "127.0.0.1", "-f", "fx.json", "--log-level", "silent"]
        servers["  aimock"] = [aimock, *options, "-p"]
    bodies = [body.encode() for body in islice(workload.conversation(0, 190), 70, None)]
    (floor, *others), replies = measure.latencies(list(servers.values()), bodies, folder, 20)
    usage = json.loads(replies[1])["usage"]
    assert usage["cache_read_input_tokens"] > 50 * usage["cache_creation_input_tokens"] > 0
    size = f"{len(bodies[70]) / 1000:.0f} KB"
    for name, seconds in zip(list(servers)[1:], others, strict=True):
        show(f"{name}, a request of {size}", seconds, floor, 1.25 if name == "serve" else None)


def scaling(folder):
    """Conversations, their requests, and the size of a result."""
    pairs = {
        "requests": [(10, 20, 2400), (10, 200, 2400)],
        "conversations": [(100, 20, 40), (1000, 20, 40)],
    }
    for what, shapes in pairs.items():
        traces = [workload.write_trace(folder / f"{n}.jsonl", *s) for n, s in enumerate(shapes)]
        few, many = runs = measure.best(list(map(check, traces)), folder, 3)
        for run, shape in zip(runs, shapes, strict=True):
            assert_healthy(run, *shape[:2])
        show(f"check, ten times the {what}", many.seconds, few.seconds, 12)


def unhealthy(folder):
    """Traffic in which most text is new, or no prefix holds. Each comes with its codes."""
    shapes = {
        "600 documents of 100 KB": (workload.one_offs(600, 100_000), set()),
        "10,000 questions": (workload.one_offs(10_000, 200), set()),
        "1,000 chats with a clock": (workload.clocked(1000, 10), {"system-changed"}),
        "1,000 tool loops with a clock": (workload.clocked_agents(1000, 10), {"system-changed"}),
    }
    for what, (bodies, codes) in shapes.items():
        trace = workload.write_bodies(folder / "trace.jsonl", bodies)
        ours, floor = measure.best([check(trace), [PYTHON, FLOORS, "parse", trace]], folder, 3)
        result = json.loads(ours.output)
        assert {finding["code"] for finding in result["traces"][0]["findings"]} == codes
        assert result["verdict"] == ("fail" if codes else "pass")
        show(f"check, {what}", ours.seconds, floor.seconds, 12 if "chats" in what else 20)
        if "chats" in what:
            commands = [
                [CACHEPROOF, "bill", trace, "--format=json"],
                [PYTHON, FLOORS, "parse", trace],
            ]
            ours, floor = measure.best(commands, folder, 3)
            assert codes <= {cause["code"] for cause in json.loads(ours.output)["causes"]}
            show("  bill", ours.seconds, floor.seconds, 12)


def chained(folder):
    """GPT-5.6 caches at breakpoints, and GPT-5 after every block."""
    for model, few in (("gpt-5.6", 300), ("gpt-5", 300), ("gpt-5.6", 1000)):
        traces = [
            workload.write_bodies(
                folder / f"{n}.jsonl", workload.chain(n, model), workload.RESPONSES
            )
            for n in (few, 10 * few)
        ]
        short, long = measure.best(list(map(check, traces)), folder, 5)
        assert_healthy(long, 1, 10 * few)
        show(f"check, a chain of 10 x {few}, {model}", long.seconds, short.seconds, 12)


def endurance(folder):
    """Each prompt goes through `proxy` to `serve`, so that one run measures both."""
    with measure.connected([CACHEPROOF, "serve", "--port"], folder) as (upstream, serve):
        command = [CACHEPROOF, "proxy", "--upstream", f"http://127.0.0.1:{upstream.port}", "--port"]
        with measure.connected(command, folder) as (connection, proxy):
            bodies = workload.distinct(1000, 560_000)
            used = measure.endurance(connection, bodies, [serve, proxy])
            for name, process in {"serve": serve, "proxy": proxy}.items():
                last, first = sum(used[process][-3:]) / 300, sum(used[process][:3]) / 300
                show(f"{name}, last and first prompts", last, first, 1.1)
                peak = measure.peak_megabytes(process)
                print(f"  peak {peak:.0f} MB  {'meets' if peak < 400 else 'MISSES'} 400 MB")


def bill(folder):
    for row in bill_rows.rows(CACHEPROOF, [PYTHON, FLOORS, "parse"], folder):
        show(*row)


def logs(folder):
    for row in log_rows.rows(CACHEPROOF, folder):
        show(*row)


def mixed(folder):
    for row in mixed_rows.rows(CACHEPROOF, folder):
        show(*row)


def policy(folder):
    layer = engine.Engine(engine.Config(metrics_file=str(folder / "metrics.jsonl")))
    for model in ("openai/gpt-5.6", "z-ai/glm-5.3"):
        body = json.dumps(workload.chat_body(400_000) | {"model": model}).encode()
        request = engine.Request("https://openrouter.ai/api/v1/chat/completions", {}, body)

        def prepare(request=request, model=model):
            return layer.prepare(request, engine.Context(session=model)).request

        assert prepare().body != body
        jobs = (prepare, lambda body=body: json.loads(body))
        ours, floor = (min(timeit.repeat(job, number=20, repeat=20)) / 20 for job in jobs)
        show(f"policy layer, {model}", ours, floor, 1.0)


def transport(folder):
    for row in streams.rows(folder):
        show(*row)


def start_up(folder):
    trace = workload.write_trace(folder / "small.jsonl", 1, 5)
    commands = [[CACHEPROOF, "check", trace], [PYTHON, "-c", "pass"]]
    ours, floor = measure.best(commands, folder, 20)
    assert b"PASS" in ours.output
    show("check, 5 requests", ours.seconds, floor.seconds, 15)
    broken = folder / "broken.jsonl"
    *lines, last = trace.read_text().splitlines(keepends=True)
    broken.write_text(
        "".join(lines) + last.replace("tool_9", "tool_x").replace("_read_", "_creation_")
    )
    ours, floor = measure.best([[CACHEPROOF, "check", broken], commands[1]], folder, 20)
    assert b"FAIL" in ours.output
    show("check, 5 requests and a priced finding", ours.seconds, floor.seconds, 15)
    first = ["env", "CACHEPROOF_PRICE_CACHE=", *commands[0]]
    ours, floor = measure.best([first, commands[1]], folder, 10)
    show("check, 5 requests and a new model", ours.seconds, floor.seconds)
    ours, floor = measure.best([[CACHEPROOF, "--help"], [PYTHON, "-c", "import click"]], folder, 20)
    assert b"check" in ours.output
    show("--help, to importing click", ours.seconds, floor.seconds, 2)


def plugin(folder):
    (folder / "test_nothing.py").write_text("def test_nothing(): pass")
    pytest = [PYTHON, "-m", "pytest", "-q", "test_nothing.py"]
    # The floor lacks the plugins of our dependencies too, since installing us brings them.
    off = [f"-pno:{name}" for name in ("cacheproof", "respx", "syrupy", "anyio")]
    ours, alone, floor = measure.best([pytest, [*pytest, off[0]], [*pytest, *off]], folder, 15)
    assert b"1 passed" in ours.output
    show("pytest, with and without our plugin", ours.seconds, alone.seconds, 1.1)
    show("  and without our dependencies' plugins", ours.seconds, floor.seconds)


def fixture(folder):
    """Idle time is the part of the wall time in which the process uses no processor."""
    (folder / "test_calls.py").write_text(FIXTURE_TESTS)
    [ours] = measure.best([[PYTHON, "-m", "pytest", "-q", "test_calls.py"]], folder, 3)
    assert b"200 passed" in ours.output
    show("fixture, wall time to processor time", ours.seconds / 200, ours.processor_seconds / 200)


ROWS = {
    row.__name__: row
    for row in (
        large,
        served,
        scaling,
        unhealthy,
        chained,
        endurance,
        bill,
        logs,
        mixed,
        policy,
        transport,
        start_up,
        plugin,
        fixture,
    )
}


def run_row(name):
    with tempfile.TemporaryDirectory() as scratch:
        ROWS[name](Path(scratch))


if __name__ == "__main__":
    print(f"{'work':<42}{'time':>13}{'floor':>13}{'ratio':>8}", flush=True)
    for name in sys.argv[1:] or ROWS:
        # A child's peak memory starts at its parent's, so no row may grow the next one's parent.
        with ProcessPoolExecutor(1, get_context("fork")) as pool:
            pool.submit(run_row, name).result()
