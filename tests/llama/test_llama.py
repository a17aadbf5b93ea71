"""The canaries and the proxy, on llama.cpp's cache. `nox -s llama` runs these."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.llama.helpers import IDLE_S, free_port, llama_server, serving

CACHEPROOF = [sys.executable, "-m", "cacheproof"]
ROUTES = {
    "chat": "--provider openai-compatible --base-url {}/v1",
    "responses": "--provider openai --base-url {}/v1",
    "messages": "--provider anthropic --base-url {}",
}


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama")) as url:
        yield url


def cacheproof(line, folder):
    done = subprocess.run(
        [*CACHEPROOF, *line.split(), "--format", "json"],
        cwd=folder,
        env=os.environ | {"CACHEPROOF_API_KEY": "unused"},
        capture_output=True,
        text=True,
    )
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def canary(line, route, url, folder):
    where = f"{ROUTES[route].format(url)} --model tiny --max-tokens 1000000"
    record = cacheproof(f"canary {line} {where} --live", folder)
    assert (record["outcome"], record["source"]) == ("measured", "local"), record["reason"]
    return record


@pytest.mark.parametrize("route", ROUTES)
def test_reads_are_exact_to_the_token(llama, route, tmp_path):
    assert canary("granularity", route, llama, tmp_path)["step_tokens"] == 1


@pytest.fixture(scope="module")
def lifetimes(tmp_path_factory):
    """These runs mostly wait, so they go side by side. Each needs its own server's idle timer."""

    def lifetime(route, folder):
        with llama_server(folder) as url:
            return canary("lifetime --waits 2s,6s --sequential", route, url, folder)

    with ThreadPoolExecutor() as pool:
        return {each: pool.submit(lifetime, each, tmp_path_factory.mktemp(each)) for each in ROUTES}


@pytest.mark.parametrize("route", ROUTES)
def test_the_idle_timer_is_bracketed(lifetimes, route):
    record = lifetimes[route].result()
    assert 2 <= record["alive_s"] < IDLE_S < 6 <= record["expired_s"]


def test_the_proxy_keeps_the_cache_and_records_its_reads(llama, tmp_path):
    port = free_port()
    proxy = [*CACHEPROOF, *f"proxy --upstream {llama} --port {port} --save trace.jsonl".split()]
    with serving(proxy, port, tmp_path) as url:
        records = [canary("miss-rate --chains 2", route, url, tmp_path) for route in ROUTES]

    assert {rate["misses"] for record in records for rate in record["rates"]} == {0}
    seen = [(s["total"], s.get("read", 0)) for record in records for s in record["samples"]]
    (trace,) = cacheproof("check trace.jsonl", tmp_path)["traces"]
    assert [(r["reported"]["total"], r["reported"]["read"]) for r in trace["requests"]] == seen
