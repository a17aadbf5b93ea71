"""The user's settings are neither used nor touched, and no process is left behind."""

import json
import signal
import time
from pathlib import Path

import psutil
import pytest

from cacheproof.conformance.harness.environment import DUMMY_KEY
from tests.conformance.agents.helpers import agent_file, played
from tests.conformance.harness.helpers import finish, start


def test_the_agent_sees_only_scratch_folders_and_what_its_file_gives(tmp_path, monkeypatch):
    home, report = tmp_path / "home", tmp_path / "report"
    home.mkdir()
    for name in ("HOME", "XDG_CONFIG_HOME", "CODEX_HOME"):
        monkeypatch.setenv(name, str(home))
    for name in ("OPENAI_API_KEY", "GROQ_API_KEY", "GITHUB_TOKEN", "WANTED"):
        monkeypatch.setenv(name, "the user's")
    path = agent_file(
        tmp_path,
        "reporting",
        "{session}",
        "{{braces}} ${SHELL}",
        env={"REPORT": "{here}/report"},
        pass_env=["WANTED", "GROQ_API_KEY", "HOME", "UNSET"],
        files={"~/.puppet/settings": '{"host": {"url": "{url}"}}'},
    )
    assert [trace.verdict for trace in played(path, "resume", "new-file")] == ["pass", "pass"]

    turns = [json.loads(line) for line in report.read_text().splitlines()]
    env = turns[0]["env"]
    assert [name for name, value in env.items() if value == "the user's"] == ["WANTED"]
    assert env["OPENAI_API_KEY"] == env["GROQ_API_KEY"] == DUMMY_KEY
    assert not any(str(home) in value for value in env.values())
    assert json.loads(turns[0]["settings"]) == {"host": {"url": env["CACHEPROOF_URL"]}}
    assert turns[0]["arguments"][-1] == "{braces} ${SHELL}"
    sessions = [turn["arguments"][-2] for turn in turns]
    assert sessions[0] == sessions[1] != sessions[2] == sessions[3]
    assert list(home.iterdir()) == []
    assert not Path(env["HOME"]).exists()
    assert not Path(turns[0]["cwd"]).exists()


def assert_all_gone(report):
    *pids, project = json.loads(report.read_text())
    for pid in filter(psutil.pid_exists, pids):
        assert psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    assert not Path(project).exists()


def test_a_time_out_leaves_nothing(tmp_path):
    path = agent_file(tmp_path, "hanging", env={"REPORT": "{here}/report"})
    (trace,) = played(path, "resume", timeout_s=2)
    assert "still running after 2 s" in trace.problem
    assert_all_gone(tmp_path / "report")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_nothing(tmp_path, number):
    path = agent_file(tmp_path, "hanging", env={"REPORT": "{here}/report"})
    report = tmp_path / "report"
    report.touch()
    process = start(tmp_path, "conform", path)
    while process.poll() is None and not report.read_text():
        time.sleep(0.05)
    process.send_signal(number)
    status, _, err = finish(process)
    assert (status, err.splitlines()[-1]) == (2, "Error: interrupted")  # Progress may come first.
    assert_all_gone(report)
