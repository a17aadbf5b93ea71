"""`cacheproof policy` and the generated reports."""

import json

import pytest
from click.testing import CliRunner

from cacheproof.cli import main
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.reports.pages import providers


def run(*arguments):
    return CliRunner().invoke(main, ["policy", *map(str, arguments)])


@pytest.mark.parametrize("arguments", ["", "gpt-6", "chatgpt gpt-6", "--provider openrouter glm-6"])
def test_the_explanation(arguments, snapshot):
    assert run(*arguments.split()).stdout == snapshot


def test_the_json_follows_the_configuration(tmp_path):
    path = tmp_path / "engine.json"
    path.write_text('{"policies": {"gpt56": {"ttl": "12h"}, "glm53": {"enabled": false}}}')
    gpt, glm = (
        json.loads(run("azure", model, "--config", path, "--format", "json").stdout)
        for model in ("gpt-6", "glm-5.3")
    )
    assert gpt["sdkOptions"]["promptCacheOptions"] == {"mode": "implicit", "ttl": "12h"}
    assert (glm["policy"], glm["changes"]) == ("neutral", [])


def test_too_many_names_and_a_missing_file_are_refused():
    assert run("--config", "missing.json").exit_code == 2
    assert run("--provider", "a", "b", "c").exit_code == 2


def test_every_fact_is_listed_with_its_evidence():
    rows = providers.rules_page().splitlines()
    for provider in Rulebook().providers.values():
        for table in provider.rules:
            evidence = f"| {table.evidence} | {table.date or '-'} |"
            for fact in table.facts:
                assert any(row.startswith(f"| `{fact}` |") and evidence in row for row in rows)
