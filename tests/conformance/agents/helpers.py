"""Agent files for a small agent that misbehaves to order, and ways to play them."""

import sys
from pathlib import Path

import msgspec

from cacheproof.conformance.agents import play
from cacheproof.conformance.gate import conclude
from cacheproof.conformance.scenarios import load_scenarios
from cacheproof.fakes.cache.rulebook import Rulebook

EXAMPLES = Path(__file__).parents[3] / "examples"
PUPPET = str(Path(__file__).with_name("puppet.py"))
RULEBOOK = Rulebook([Path(__file__).with_name("pretend-provider.toml")])


def agent_file(folder, *quirks, **keys):
    """A key that is None is left out."""
    command = [sys.executable, "-S", PUPPET, "{prompt}", *quirks]
    table = {
        "start": command,
        "resume": command,
        "instructions": "RULES.md",
        "tool": {"name": "read", "arguments": {"path": "{file}"}},
        **keys,
    }
    path = folder / "puppet.toml"
    lines = (f"{key} = {_toml(value)}\n" for key, value in table.items() if value is not None)
    path.write_text("".join(lines))
    return path


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    return msgspec.json.encode(value).decode()


def played(path, *scenarios, timeout_s=60, save=None, jobs=1):
    """The concluded traces."""
    wanted = load_scenarios(scenarios)
    traces = play(str(path), wanted, RULEBOOK, timeout_s, save=save, jobs=jobs)
    return conclude(traces).traces


def errors(trace):
    return [(f.code, f.path) for f in trace.findings if f.severity == "error"]
