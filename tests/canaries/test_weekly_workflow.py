"""The weekly job's script, with the real command pointed at a mock."""

import json
import os
import subprocess
import sys
from pathlib import Path

import yaml

from cacheproof.fakes.server import Server
from tests.canaries.helpers import MockHost, at_request, error

WORKFLOW = Path(__file__).parents[2] / ".github/workflows/canaries.yml"


def test_the_job_resumes_a_halted_run(tmp_path):
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["measure"]["steps"]
    (script,) = (step["run"] for step in steps if "cacheproof canary" in step.get("run", ""))
    host = MockHost(step=64, interfere=at_request(9, lambda: error(402, "Pay")))
    environment = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath]),
        "PROVIDER": "openai-compatible",
        "KEY_NAME": "CACHEPROOF_API_KEY",
        "KEY": "dummy",
    }
    with Server(host) as server:
        quick = f"granularity --base-url {server.url}/v1 --model m --max-tokens 1000000"
        script = "sleep() { :; }\n" + script.replace("canary all", f"canary {quick}")
        command = ["bash", "-e", "-c", script]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)

    assert done.returncode == 0, done.stderr
    record = json.loads((tmp_path / "results/openai-compatible.json").read_text())
    assert (record["step_tokens"], record["spent"]["calls"]) == (64, len(host.requests))
    assert host.requests[-1]["headers"]["authorization"] == "Bearer dummy"
