"""Plays each scenario as a conversation, and gives a verdict only where all of it took effect."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from cacheproof.conformance.agents.config import load_agent
from cacheproof.conformance.agents.session import Setting, conversation
from cacheproof.conformance.agents.step_checks import why_unplayable, why_unprovoked
from cacheproof.conformance.agents.workspace import Calendar, Change
from cacheproof.conformance.result import TraceResult
from cacheproof.conformance.scenarios import Scenario
from cacheproof.conformance.scenarios.steps import Say
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.wire.errors import InputError

_VERSION = re.compile(r"\d+(\.\d+)+[\w.+-]*")
_UNREACHABLE = "The agent reached no fake host in an earlier scenario."
_NO_TOOL = "The agent file has no `[tool]`, so the turns had no tool steps."


class _ControlFailed(Exception):
    """The new conversation that was to show a step's effect went wrong."""


def play(
    agent: str,
    scenarios: Sequence[Scenario],
    rulebook: Rulebook,
    timeout_s: float,
    on_done: Callable[[TraceResult], None],
    save: Path | None = None,
) -> list[TraceResult]:
    """A trace for each scenario, yet to be concluded. `agent` is a built-in name or a file.

    `timeout_s` is for one turn. The folder `save` gets each scenario's requests.
    """
    setting = Setting(*load_agent(agent), rulebook, timeout_s)
    subject = _identify(setting)
    if save:
        save.mkdir(parents=True, exist_ok=True)
    traces: list[TraceResult] = []
    for scenario in scenarios:
        source = f"{subject}: {scenario.name}"
        # An agent that cannot start would only take as long to fail again.
        unreachable = any(trace.problem and not trace.requests for trace in traces)
        why = _UNREACHABLE if unreachable else why_unplayable(setting.agent, scenario.steps)
        if why:
            trace = TraceResult(source=source, not_run=why)
        else:
            trace = _play(setting, scenario, source, save and save / f"{scenario.name}.jsonl")
        traces.append(replace(trace, scenario=scenario.name, subject=subject))
        on_done(traces[-1])
    return traces


def _identify(setting: Setting) -> str:
    """The agent's name, and its version if the file says how to ask."""
    agent = setting.agent
    if not agent.version:
        return agent.name
    with conversation(setting, Calendar(datetime.now(UTC))) as talk:
        failure = talk.run(agent.version)
        found = _VERSION.search(talk.workspace.output())
        if found and not failure:
            return f"{agent.name} {found[0]}"
        last_line = talk.last_output().rpartition("\n")[2]
    hint = f" Install it with: {agent.install}" if failure and agent.install else ""
    why = failure or "`version` printed no number."
    raise InputError(f"{agent.name}: {why} Its last line was {last_line!r}.{hint}")


def _play(setting: Setting, scenario: Scenario, source: str, save: Path | None) -> TraceResult:
    calendar = Calendar(datetime.now(UTC))
    with conversation(setting, calendar, source, save) as talk:
        trace = talk.play(scenario.steps)
    if trace.problem:
        return trace
    if not setting.agent.tool:
        trace.remarks.append(_NO_TOOL)

    def opening(changes: Sequence[Change]) -> str:
        with conversation(setting, calendar) as control:
            if problem := control.play([*changes, Say("Hello.")]).problem:
                raise _ControlFailed(problem)
        return control.turns[len(changes)].text()

    try:
        why = why_unprovoked(scenario.steps, talk.turns, trace, calendar.next_day, opening)
    except _ControlFailed as failure:
        return replace(trace, problem=f"A second conversation, for comparison, failed. {failure}")
    return replace(trace, not_run=why)
