"""Real providers, for a few cents each: `pytest -m cacheproof_live --cacheproof-live`."""

import subprocess
import sys
from pathlib import Path

import pytest

from cacheproof.canaries.api_keys import read_variables
from cacheproof.canaries.target import endpoints

KEYS = {each.provider: each.key for each in endpoints() if each.model}


@pytest.mark.cacheproof_live
@pytest.mark.parametrize("provider", KEYS)
def test_the_provider_reads_as_its_fake_does(provider):
    if KEYS[provider] not in read_variables(Path(".env")):
        pytest.skip(f"{KEYS[provider]} is not set")
    line = f"-m cacheproof canary granularity --provider {provider} --live"
    done = subprocess.run([sys.executable, *line.split()], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
