import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_example_workflow_turns_red_and_names_the_cause(tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    *_, gate, upload = yaml.safe_load((EXAMPLES / "workflow.yml").read_text())["jobs"][
        "prompt-cache"
    ]["steps"]
    summary = tmp_path / "step summary"
    environment = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath]),
        "GITHUB_STEP_SUMMARY": str(summary),
    }
    command = ["bash", "-e", "-c", f"{gate['run']} --clock"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert done.returncode == 1
    assert "::error title=cacheproof%3A system-changed::" in done.stdout
    assert "system[0].text" in summary.read_text("utf-8")
    uploaded = (tmp_path / upload["with"]["path"]).iterdir()
    assert {file.name for file in uploaded} == {"junit.xml", "report.html"}
