"""The installed command, run as a user runs it."""

import json
import os
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[3] / "examples"
AGENT = [sys.executable, str(EXAMPLES / "agent.py")]


def start(folder, *arguments, env=None):
    return subprocess.Popen(
        [sys.executable, "-m", "cacheproof", *map(str, arguments)],
        cwd=folder,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """The status, the one trace of a JSON report, and stderr."""
    out, err = process.communicate(timeout=60)
    assert "Traceback" not in err or "cacheproof/" not in err
    return process.returncode, json.loads(out)["traces"][0] if out else None, err


def run(folder, *arguments, env=None):
    return finish(start(folder, "run", "--format", "json", *arguments, env=env))


def python(code):
    return ["--", sys.executable, "-c", code]
