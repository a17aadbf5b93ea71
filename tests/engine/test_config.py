import json

import msgspec
import pytest

from cacheproof.engine import Config, Engine, load_config
from cacheproof.engine.config import parse_config
from cacheproof.wire.errors import InputError
from tests.engine.helpers import chat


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


def test_a_lifetime_that_openai_would_refuse_is_named_and_not_used():
    config, [problem] = parse_config({"policies": {"gpt56": {"ttl": "1h"}}})
    assert config.options("gpt56").ttl == "30m"
    assert problem.startswith("policies.gpt56.ttl: ")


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
