import json
import signal
import sys
from pathlib import Path

import psutil
import pytest

from tests.conformance.harness.helpers import AGENT, EXAMPLES, finish, python, run, start
from tests.fakes.helpers import ACME_RULES

EARLIER = '{"version": 1, "url": "https://llm.test/v1/responses", "body": {}}\n'
THE_AGENT = f"import runpy; runpy.run_path({AGENT[1]!r}, run_name='__main__')\n"


def test_a_healthy_agent_passes_and_its_saved_trace_says_the_same(tmp_path):
    script = EXAMPLES / "script.toml"
    status, trace, _ = run(tmp_path, "--script", script, "--save", "t.jsonl", "--", *AGENT)
    assert (status, trace["findings"]) == (0, [])
    assert [each["predicted"]["read"] > 0 for each in trace["requests"]] == [0, 1, 1, 1]

    saved = (tmp_path / "t.jsonl").read_text()
    assert "on its way to zone 12" in saved
    assert "dummy" not in saved
    assert json.loads(saved.splitlines()[0])["response"]["id"].startswith("msg_")
    status, checked, _ = finish(start(tmp_path, "check", "--format", "json", "t.jsonl"))
    assert (status, checked["requests"]) == (0, trace["requests"])
    assert [each["reported"] for each in checked["requests"]] == [None] * 4


def test_a_clock_in_the_system_prompt_fails(tmp_path):
    process = start(tmp_path, "run", *AGENT, "--clock")
    out, _ = process.communicate(timeout=60)
    assert process.returncode == 1
    assert "system-changed" in out
    assert "system[0].text" in out


def test_no_request_gives_no_verdict_and_the_childs_output_stays_out_of_the_json(tmp_path):
    status, trace, err = run(tmp_path, *python("print('Hello from the child.')"), "--key=sk-1")
    assert status == 2
    assert "ANTHROPIC_BASE_URL" in trace["problem"]
    assert "Hello from the child." in err
    assert "sk-1" not in trace["source"]


def test_a_child_that_fails_gives_no_verdict_whatever_it_sent(tmp_path):
    status, trace, _ = run(tmp_path, *python(f"{THE_AGENT}exit(3)"))
    assert (status, len(trace["requests"])) == (2, 3)
    assert "exited with status 3" in trace["problem"]


def test_a_runaway_client_is_stopped_at_the_cap(tmp_path):
    loop = f"import contextlib\nwhile True:\n  with contextlib.suppress(OSError): {THE_AGENT}"
    status, trace, _ = run(tmp_path, "--max-requests", 5, *python(loop))
    assert (status, len(trace["requests"])) == (2, 5)
    assert "--max-requests" in trace["problem"]


def test_a_hard_coded_url_is_judged_and_telemetry_does_not_cost_the_verdict(tmp_path):
    (tmp_path / "acme.toml").write_text(ACME_RULES)
    child = python(f"""
import contextlib, os, urllib.request
assert "sk-real" not in str(os.environ)
for host in ("api.acme.test", "telemetry.test"):
    with contextlib.suppress(OSError):
        urllib.request.urlopen(f"https://{{host}}/events", b"secret")
os.environ["ANTHROPIC_BASE_URL"] = "https://api.acme.test"
{THE_AGENT}""")
    inherited = {"OPENAI_API_KEY": "sk-real", "LLM_API_KEY": "sk-real", "no_proxy": "*"}
    status, trace, _ = run(tmp_path, "--rules", "acme.toml", "--save", "t", *child, env=inherited)
    assert (status, [each["provider"] for each in trace["requests"]]) == (0, ["acme"] * 3)
    assert any("telemetry.test" in remark for remark in trace["remarks"])
    assert "/events" not in (tmp_path / "t").read_text()


def test_faults_from_the_command_line_are_not_blamed_on_the_client(tmp_path):
    status, trace, _ = run(tmp_path, "--fault", "miss=1", "--", *AGENT)
    assert [each["predicted"]["read"] for each in trace["requests"]] == [0, 0, 0]
    assert (status, {finding["severity"] for finding in trace["findings"]}) == (0, {"warning"})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--", "./no-such-program"], "no-such-program"),
        (["--fault", "mis=1", *AGENT], "`mis`"),
        (["-o", "json=t.jsonl", *AGENT], "t.jsonl"),
    ],
)
def test_bad_usage_is_named_and_spares_an_earlier_trace(tmp_path, arguments, cause):
    (tmp_path / "t.jsonl").write_text(EARLIER)
    status, trace, err = run(tmp_path, "--save", "t.jsonl", *arguments)
    assert (status, trace, (tmp_path / "t.jsonl").read_text()) == (2, None, EARLIER)
    assert cause in err


def test_a_run_without_a_model_call_spares_an_earlier_trace(tmp_path):
    (tmp_path / "t.jsonl").write_text(EARLIER)
    code = "import os, urllib.request as r; r.urlopen(os.environ['OPENAI_BASE_URL'] + '/models')"
    status, trace, _ = run(tmp_path, "--save", "t.jsonl", *python(code))
    assert (status, trace["passed_over"], (tmp_path / "t.jsonl").read_text()) == (2, 1, EARLIER)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_on_a_full_disk_the_agent_is_still_answered_but_there_is_no_verdict(tmp_path):
    status, trace, _ = run(tmp_path, "--save", "/dev/full", "--", *AGENT)
    assert (status, len(trace["requests"])) == (2, 3)
    assert "No space left" in trace["problem"]


# A child, one process in its group, and one that has left it.
FAMILY = """
import os, subprocess, sys, time
sleep = [sys.executable, "-c", "import time; time.sleep(60)"]
others = [subprocess.Popen(sleep, start_new_session=new).pid for new in (False, True)]
print(os.getpid(), *others, file=sys.stderr, flush=True)
time.sleep(float(sys.argv[1]))
"""


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize(
    ("options", "seconds", "sent", "problem"),
    [
        ([], 60, signal.SIGINT, "interrupted"),
        ([], 60, signal.SIGTERM, "interrupted"),
        (["--timeout", 1], 60, None, "still running after 1 s"),
        ([], 0.5, None, "No model call"),
    ],
)
def test_no_process_is_left_behind(tmp_path, options, seconds, sent, problem):
    process = start(tmp_path, "run", "--format", "json", *options, *python(FAMILY), seconds)
    pids = list(map(int, process.stderr.readline().split()))
    assert list(map(is_alive, pids)) == [True] * 3
    if sent:
        process.send_signal(sent)
    status, trace, _ = finish(process)
    assert (status, list(map(is_alive, pids))) == (2, [False] * 3)
    assert problem in trace["problem"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_no_process_outlives_a_sigkill(tmp_path):
    process = start(tmp_path, "run", *python(FAMILY), 600, env={"TMPDIR": str(tmp_path)})
    pids = list(map(int, process.stderr.readline().split()))
    process.kill()
    process.communicate(timeout=30)  # The pipes end with the last process that has them.
    assert list(map(is_alive, pids)) == [False] * 3
