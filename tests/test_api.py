"""The names that `cacheproof` exports."""

import json
import subprocess
import sys

import pytest

import cacheproof
from tests.traffic import CHAT, SYSTEM, chat, talk


@pytest.fixture
def broken_trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bodies = [chat(talk(turns), f"It is 10:0{turns}. {SYSTEM}") for turns in (1, 2, 3)]
    lines = [json.dumps({"url": CHAT, "body": body}) + "\n" for body in bodies]
    (tmp_path / "trace.jsonl").write_text("".join(lines))
    return "trace.jsonl"


@pytest.mark.parametrize("name", cacheproof.__all__)
def test_every_name_can_be_imported(name):
    assert getattr(cacheproof, name).__name__ == name


def test_importing_the_package_imports_none_of_its_modules():
    code = "import sys, cacheproof; print([m for m in sys.modules if m.startswith('cacheproof.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_check_gives_the_result(broken_trace):
    result = cacheproof.check(broken_trace)
    assert result.verdict == "fail"
    assert [finding.code for finding in result.traces[0].findings] == ["system-changed"]


def test_check_follows_the_projects_gate(broken_trace, tmp_path):
    accept = '[[accept]]\ncode = "system-changed"\nreason = "The clock is needed."\n'
    (tmp_path / "cacheproof.toml").write_text(accept)
    assert cacheproof.check(broken_trace).verdict == "pass"


@pytest.mark.parametrize("path", [".", "missing.jsonl"])
def test_check_of_nothing_is_an_error(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(cacheproof.InputError, match=path):
        cacheproof.check(path)
