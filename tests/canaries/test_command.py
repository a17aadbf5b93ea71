"""`cacheproof canary`, over real sockets."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

from cacheproof.canaries.records import read_records
from cacheproof.canaries.run import CANARIES
from cacheproof.canaries.target import OWN_KEY
from cacheproof.cli import main
from cacheproof.fakes.host import Host
from cacheproof.fakes.server import Server
from cacheproof.reports.canaries.markdown import measured_page
from cacheproof.wire.errors import InputError
from tests.canaries.helpers import MockHost, error

KEY = "sk-test-0123456789abcdefghij"


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(OWN_KEY, KEY)


def canary(line):
    return CliRunner().invoke(main, ["canary", *line.split()], catch_exceptions=False)


def as_json(line):
    result = canary(f"{line} --format json")
    return result.exit_code, json.loads(result.stdout)


@contextmanager
def served(host):
    with Server(host) as server:
        yield f"--base-url {server.url}/v1 --model mystery"


def everything_written(result):
    files = [path.read_text("utf-8") for path in Path().rglob("*") if path.is_file()]
    return "".join([result.output, *files])


def test_without_live_the_plan_is_printed_and_nothing_is_sent():
    host = MockHost()
    with served(host) as where:
        status, record = as_json(f"lifetime {where}")
        plan = canary(f"lifetime {where} --model claude-haiku-5-5").stdout
    assert (status, record["outcome"], host.requests) == (2, "not-run", [])
    assert all(word in plan for word in ("calls", "tokens", "$", "Takes about", "--live"))
    assert list(Path().iterdir()) == []


def test_a_plan_that_does_not_fit_names_the_budget_that_it_needs():
    host = MockHost(step=64)
    with served(host) as where:
        line = f"granularity {where} --model claude-opus-4-6 --live"
        status, record = as_json(line)
        assert (status, record["outcome"], host.requests) == (2, "not-run", [])
        needed = record["reason"].partition("it needs ")[2]
        assert needed.startswith("--max-usd")
        assert as_json(f"{line} {needed}")[0] == 0


@pytest.mark.parametrize("limit", ["--max-tokens 5000", "--max-usd 0.001"])
def test_an_unknown_price_is_capped_in_tokens(limit):
    host = MockHost()
    with served(host) as where:
        status, record = as_json(f"granularity {where} --live {limit}")
    assert (status, host.requests) == (2, [])
    assert "--max-tokens" in record["reason"]


def test_spares_need_not_fit_the_budget():
    host = MockHost(step=64, minimum=1024)
    with served(host) as where:
        status, record = as_json(f"granularity {where} --live --max-tokens 200000")
    assert (status, record["step_tokens"]) == (0, 64)
    assert host.billed <= 200_000 < record["plan"]["tokens"]


def test_a_live_run_keeps_its_record_and_never_its_key():
    host = MockHost(step=128, minimum=1024)
    with served(host) as where:
        result = canary(f"granularity {where} --live --format json -o r.html --write-rules r.toml")
    record = json.loads(result.stdout)
    assert (result.exit_code, record["outcome"], record["step_tokens"]) == (0, "measured", 128)
    assert record["source"] == "local"
    assert "left" in result.stderr
    assert {request["headers"]["authorization"] for request in host.requests} == {f"Bearer {KEY}"}
    assert KEY not in everything_written(result)
    (kept,) = Path(".cacheproof/canaries").iterdir()
    assert len(read_records(kept)[0].samples) == len(host.requests)
    assert "<svg" in Path("r.html").read_text("utf-8")


def test_drift_from_written_rules_exits_with_1():
    with served(MockHost(step=128)) as where:
        canary(f"granularity {where} --live --write-rules r.toml")
    with served(MockHost(step=64)) as where:
        result = canary(f"granularity {where} --live --rules r.toml")
    assert (result.exit_code, result.stdout.split()[0]) == (1, "DRIFTED")


def test_a_host_s_words_stay_text_and_lose_the_key():
    answer = error(401, f"Bad key {KEY} \x1b[2J <script>alert(1)</script>")
    with served(MockHost(interfere=lambda host: answer)) as where:
        result = canary(f"all {where} --live -o r.html -o r.json -o r.md")
    assert result.exit_code == 2
    assert "the key was refused" in result.stdout
    assert not any(each in everything_written(result) for each in (KEY, "\x1b"))
    assert "<script>alert" not in Path("r.html").read_text("utf-8") + Path("r.md").read_text()


def test_a_halted_run_resumes():
    host = MockHost(
        step=16, interfere=lambda h: error(402, "Pay") if len(h.requests) == 9 else None
    )
    with served(host) as where:
        assert "--resume" in canary(f"granularity {where} --live").stderr
        status, record = as_json(f"granularity {where} --live --resume")
    assert (status, record["step_tokens"]) == (0, 16)
    assert record["spent"]["calls"] == len(host.requests)


def test_a_server_that_is_gone_stops_the_run_at_once():
    with served(MockHost()) as where:
        pass
    status, record = as_json(f"granularity {where} --live")
    assert (status, record["spent"]["calls"]) == (2, 1)
    assert "cannot connect" in record["reason"]


def test_all_canaries_are_simulated_and_say_so_everywhere():
    status, document = as_json("all --simulate -o r.html -o r.md -o r.txt -o kept/r.json")
    assert (status, document["outcome"]) == (0, "measured")
    assert {r["canary"]: r["source"] for r in document["records"]} == dict.fromkeys(
        CANARIES, "simulated"
    )
    for name in ("r.html", "r.md", "r.txt"):
        assert Path(name).read_text("utf-8").count("SIMULATED: predicted") == len(CANARIES)
    plots = Path("r.txt").read_text()
    assert "4m | ##\n  6m | .......\n" in plots
    assert "Tokens read against prompt size" in plots
    assert not Path(".cacheproof").exists()
    with pytest.raises(InputError, match="is simulated"):
        measured_page(Path("kept"))


def test_the_fake_hosts_are_simulated_over_a_socket_too():
    with served(Host()) as where:
        assert as_json(f"granularity {where} --live")[1]["source"] == "simulated"


def test_a_newer_record_is_refused():
    Path("r.json").write_text('{"schema": 2}')
    with pytest.raises(InputError, match="its schema is 2"):
        measured_page(Path())


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("lifetime --waits 2m,4", "'4' is no time"),
        ("lifetime --waits 0s", "'0s' is no time"),
        ("lifetime --max-usd nan", "--max-usd"),
        ("lifetime --ttl 2h", "only: 5m, 1h"),
        ("lifetime --live", "--provider"),
        ("lifetime --resume", "--live"),
        ("lifetime -o r.pdf", ".html"),
        ("lifetime --provider openai-compatible", "--model"),
        ("lifetime --model m --base-url localhost:80", "http"),
        (f"lifetime --model m --base-url https://host.invalid/?key={KEY}", OWN_KEY),
        ("ttl-1h --provider deepseek", "no ttl of 1h"),
        ("diagnostics --provider openai", "diagnostics"),
    ],
)
def test_bad_usage_names_its_cause(line, cause):
    result = canary(line)
    assert result.exit_code == 2
    assert cause in result.stderr
    assert KEY not in result.output
