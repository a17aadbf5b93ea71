"""An agent that has its own key in its prompt: it gets into no report or trace."""

import json

import httpx
from click.testing import CliRunner

from cacheproof.cli import main
from cacheproof.conformance.harness.harness import Harness
from cacheproof.fakes.server import Server
from tests.conformance.harness.proxy.helpers import KEY, chat, proxying

HEADERS = {"Authorization": f"Bearer {KEY}"}
BODIES = [chat("a", system="Key: none"), chat("a", "b", "c", system=f"Key: {KEY}")]


def test_the_hosts_and_the_proxy(tmp_path):
    harness = Harness("test")
    with Server(harness.host) as hosts, proxying(hosts.url, tmp_path / "t.jsonl") as proxy:
        for body in BODIES:
            httpx.post(f"{proxy.url}/v1/chat/completions", json=body, headers=HEADERS)
    for trace in (harness.trace(), proxy.trace()):
        assert trace.findings[0].after.startswith("Key: masked-")


def test_a_recording():
    url = "https://llm.test/v1/chat/completions"
    lines = [json.dumps({"url": url, "headers": HEADERS, "body": body}) for body in BODIES]
    report = CliRunner().invoke(main, ["check", "-"], input="\n".join(lines)).stdout
    assert "Key: masked-" in report


def test_the_body_of_a_login_is_not_saved(tmp_path):
    harness = Harness("test")
    with harness.saving(tmp_path / "t"):
        harness.host.handle("POST", "http://127.0.0.1/oauth/token", {}, b"code=one-time-pass")
    line = json.loads((tmp_path / "t").read_text())
    assert (line["url"], line["body"]) == ("http://127.0.0.1/oauth/token", None)
