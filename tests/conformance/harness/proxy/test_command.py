import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx
from click.testing import CliRunner

from cacheproof.cli import main
from cacheproof.fakes.host import Host
from cacheproof.fakes.loopback import listen
from cacheproof.fakes.server import Server
from tests.conformance.harness.proxy.helpers import SYSTEM, chat


@contextmanager
def running(tmp_path, *options, base="/openai/v1", route="/chat/completions"):
    """The process, a function that posts to it, and the stream that it reports on."""
    with Server(Host()) as hosts, httpx.Client(trust_env=False) as client:
        command = [sys.executable, "-m", "cacheproof", "proxy", "--port=0", *options]
        folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"], str(tmp_path))
        with subprocess.Popen(
            [*command, "--upstream", hosts.url + base],
            cwd=tmp_path,
            env=os.environ | folders,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                log = process.stderr if "--format=json" in options else process.stdout
                url = re.search(r"http://\S+", log.readline())[0] + route
                yield process, lambda body, **more: client.post(url, json=body, **more), log
            finally:
                process.kill()


def read_until(log, word):
    text = ""
    while word not in text:
        text += (line := log.readline())
        assert line, text
    return text


def test_a_break_is_shown_as_it_happens_and_fails_the_verdict(tmp_path):
    with running(tmp_path) as (process, post, log):
        post(chat("a"))
        post(chat("a", "b", "c"))
        post(chat("a", "b", "c", "d", "e", system="Secret noon. " + SYSTEM))
        live = read_until(log, "fix")
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 1
        assert process.stderr.read() == ""
    assert re.search(r"1  predicted [\d,]{5} of \S+ read; reported [\d,]{5} of", live)
    assert re.search(r"2  predicted 0 of .*\nerror system-changed(?s:.*)Secret noon", live)
    [trace] = tmp_path.glob("cacheproof-*.jsonl")
    assert CliRunner().invoke(main, ["check", str(trace)]).exit_code == 1


def test_the_engine_with_a_redacted_json_report(tmp_path):
    options = ("--engine", "--redact", "--format=json", "--save=t.jsonl")
    with running(tmp_path, *options) as (process, post, log):
        post(chat("a"), headers={"x-session-id": "ses_1"})
        post(
            chat("a", "b", "c", system="Secret noon. " + SYSTEM), headers={"x-session-id": "ses_1"}
        )
        live = read_until(log, "fix")
        process.terminate()
        document = process.stdout.read()
    assert "Secret" not in live + document
    assert json.loads(document)["traces"][0]["findings"][0]["code"] == "system-changed"
    assert (tmp_path / "t.jsonl").read_text().count('"prompt_cache_key"') == 2


def test_repair_makes_an_unmarked_claude_client_cache(tmp_path):
    body = {"model": "claude-sonnet-4-6", "max_tokens": 9, "system": SYSTEM}
    options = ("--repair", "--provider=anthropic")
    with running(tmp_path, *options, base="", route="/v1/messages") as (_, post, _):
        replies = [
            post(body | {"messages": chat(*texts)["messages"][1:]}) for texts in ("a", "abc")
        ]
    reads = [reply.json()["usage"]["cache_read_input_tokens"] for reply in replies]
    assert reads[0] == 0 < reads[1]


def test_a_repair_that_the_upstream_refuses_is_taken_back(tmp_path):
    body = {"model": "claude-sonnet-4-6", "max_tokens": 9, "system": SYSTEM}
    # Kimi's repair is a request-level breakpoint, for which four on blocks leave Claude no room.
    marked = {"type": "text", "text": "a", "cache_control": {"type": "ephemeral"}}
    messages = [{"role": "user", "content": [marked] * 4 + [{"type": "text", "text": "b"}]}]
    options = ("--repair", "--provider=kimi")
    with running(tmp_path, *options, base="", route="/v1/messages") as (_, post, log):
        assert post(body | {"messages": messages}).status_code == 200
        read_until(log, "predicted")  # The telemetry is written after the reply, and before this.
    assert "repair_refused" in next(tmp_path.rglob("*metrics.jsonl")).read_text()


def test_an_earlier_trace_is_never_overwritten(tmp_path):
    (trace := tmp_path / "t.jsonl").write_text("earlier")
    options = ["--upstream=https://a.test", "--port=0", f"--save={trace}"]
    result = CliRunner().invoke(main, ["proxy", *options])
    assert (result.exit_code, trace.read_text()) == (2, "earlier")


def test_a_port_that_cannot_serve(tmp_path):
    with listen(0) as taken:
        host, port = taken.getsockname()
        command = ["proxy", f"--port={port}", f"--save={tmp_path}/t.jsonl"]
        busy = CliRunner().invoke(main, [*command, "--upstream=https://a.test"])
        looped = CliRunner().invoke(main, [*command, f"--upstream=http://localhost:{port}"])
    assert host == "127.0.0.1"
    assert f"cannot listen on port {port}" in busy.stderr
    assert "the proxy itself" in looped.stderr
