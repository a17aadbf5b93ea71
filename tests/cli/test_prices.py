"""A project's own prices serve every command that gives a verdict, and never change it."""

import json
import signal
from pathlib import Path

import pytest
from click.testing import CliRunner

from cacheproof.cli import main
from cacheproof.conformance.gateway import driver
from cacheproof.conformance.reference import cases
from cacheproof.testing import PromptCache
from tests.conformance.agents.helpers import agent_file
from tests.conformance.gateway.miniatures import dropping, play
from tests.conformance.harness.helpers import AGENT, finish, run
from tests.conformance.harness.proxy.helpers import SYSTEM, chat
from tests.conformance.harness.proxy.test_command import running

BROKEN_CHAT = [chat("a"), chat("a", "b", "c", system=f"It is noon. {SYSTEM}")]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    set_price(1_000_000)


def set_price(usd):
    """For a million tokens that are not read."""
    prices = f"input = {usd}\ncache_read = 0\ncache_write = {usd}\n"
    Path("cacheproof.toml").write_text(f'[prices."*"]\n{prices}')


def first_trace(outcome):
    return json.loads(outcome.stdout)["traces"][0]


def command(*arguments):
    return first_trace(CliRunner().invoke(main, [*map(str, arguments), "--format", "json"]))


def assert_costs_a_dollar_a_token(trace):
    usages = [request["reported"] or request["predicted"] for request in trace["requests"]]
    unread = sum(usage["total"] - usage["read"] for usage in usages)
    assert unread
    assert trace["input_usd"] == pytest.approx(unread)


def test_run(tmp_path):
    assert_costs_a_dollar_a_token(run(tmp_path, "--", *AGENT, "--clock")[1])


def test_proxy(tmp_path):
    with running(tmp_path, "--format=json") as (process, post, _):
        for body in BROKEN_CHAT:
            post(body)
        process.send_signal(signal.SIGINT)
        assert_costs_a_dollar_a_token(finish(process)[1])


def test_gateway(monkeypatch):
    monkeypatch.setattr(driver, "PAUSE_S", 0)
    options = ("--api", "messages", "-s", "top-level-breakpoint", "--format", "json")
    [finding] = first_trace(play(dropping("cache_control"), *options))["findings"]
    assert finding["saves_usd"] == finding["tokens_saved"] > 0


def test_conform_in_worker_processes(monkeypatch):
    monkeypatch.setattr(cases, "_WORTH_PROCESSES", 1)
    assert_costs_a_dollar_a_token(command("conform", "--fault", "clock-in-system"))


def test_conform_with_an_agent(tmp_path):
    agent = agent_file(tmp_path, "instructed")
    assert_costs_a_dollar_a_token(command("conform", agent, "-s", "edited-instructions"))


def test_the_fixture(tmp_path, prompt_cache):
    cache = PromptCache("test", prompt_cache.url, tmp_path, {})
    with cache.guard:
        for body in BROKEN_CHAT:
            cache.host.handle(
                "POST", f"{cache.url}/v1/chat/completions", {}, json.dumps(body).encode()
            )
        [trace] = cache.result().traces
    assert trace.input_usd == pytest.approx(sum(each.predicted.total for each in trace.requests))


def test_a_free_model_fails_as_any_other():
    set_price(0)
    system = "You answer one question. " * 400
    messages = [[{"role": "user", "content": f"What is {n} squared?"}] for n in range(4)]
    bodies = [{"model": "claude-sonnet-4-6", "system": system, "messages": m} for m in messages]
    lines = [{"url": "https://api.anthropic.com/v1/messages", "body": body} for body in bodies]
    Path("unmarked.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert command("check", "unmarked.jsonl")["verdict"] == "fail"
