"""Agent files as users write them, and the messages for those that are wrong."""

import re
import sys

import pytest
from click.testing import CliRunner

from cacheproof.cli import main
from cacheproof.conformance.agents.config import BUILT_IN, load_agent
from cacheproof.wire.errors import InputError
from tests.conformance.agents.helpers import agent_file, played


@pytest.mark.parametrize("name", ["codex", "gemini", "opencode"])
def test_a_built_in_agent_that_is_missing_says_how_to_install_it(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["conform", name], env={"PATH": str(tmp_path)})
    assert result.exit_code == 2
    assert f"cannot run {name}" in result.stderr
    assert "Install it with: npm install --global" in result.stderr


def test_a_file_from_windows_reads_as_the_clean_one(tmp_path):
    path = tmp_path / "gemini.toml"
    path.write_text(BUILT_IN["gemini"].read_text(), "utf-8-sig", newline="\r\n")
    assert load_agent(str(path))[0] == load_agent("gemini")[0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"instruction": "A.md"}, "unknown field `instruction`"),
        ({"tool": {"name": "read", "args": {}}}, "unknown field `args`"),
        ({"resume": None}, "missing required field `resume`"),
        ({"start": "agent {prompt}"}, "Expected `array`, got `str` - at `$.start`"),
        ({"start": ["agent"]}, "`start` needs {prompt}"),
        ({"start": ["agent", "{promt}"]}, "unknown placeholder {promt} in `start`"),
        ({"env": {"BASE": "{ulr}/v1"}}, "unknown placeholder {ulr} in `env`"),
        ({"modes": {"plan": ["--plan"]}}, "need each other"),
        ({"start": ["agent", "{mode}", "{prompt}"]}, "need each other"),
        ({"tool": {"name": "track"}}, "needs `returns`"),
        ({"env": {"A": "\0"}}, "NUL"),
        ({"files": {"/etc/agent.toml": ""}}, "outside the scratch folders"),
        ({"files": {"~/../agent.toml": ""}}, "outside the scratch folders"),
        ({"files": {"~//agent.toml": ""}}, "outside the scratch folders"),
        ({"instructions": "../AGENTS.md"}, "outside the scratch folders"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, keys, message):
    with pytest.raises(InputError, match=rf"puppet\.toml: .*{re.escape(message)}"):
        load_agent(str(agent_file(tmp_path, **keys)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"start = [\nresume", "line 2"),
        ("start = []".encode("utf-16"), "not UTF-8"),
        (b"a = " + b"[" * 100_000, "nested"),
        (b"#" * 1_000_001, "larger than the limit"),
    ],
    ids=["syntax", "utf-16", "deep", "large"],
)
def test_an_unreadable_file_is_refused(tmp_path, content, message):
    (tmp_path / "agent.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_agent(str(tmp_path / "agent.toml"))


def test_an_unknown_name_lists_the_built_in_ones():
    with pytest.raises(InputError, match="codex, gemini, opencode"):
        load_agent("open-code")


def test_the_version_is_part_of_the_subject(tmp_path):
    path = agent_file(tmp_path, name="mine", version=["echo", "mine-cli v1.20.3-rc1 (linux)"])
    assert played(path, "mode-switch")[0].subject == "mine 1.20.3-rc1"


def test_a_missing_library_says_how_to_install_it(tmp_path):
    path = agent_file(tmp_path, version=[sys.executable, "-c", "import absent"], install="pip it")
    with pytest.raises(InputError, match=r"No module named 'absent'.*Install it with: pip it"):
        played(path, "resume")


def test_a_path_without_here_gets_a_hint(tmp_path):
    (tmp_path / "mine.py").touch()
    (trace,) = played(agent_file(tmp_path, start=[sys.executable, "mine.py", "{prompt}"]), "resume")
    assert "write {here}/ before its files" in trace.problem
