"""Judging recorded traffic, for `cacheproof check` and for programs."""

from collections.abc import Iterator
from pathlib import Path

from cacheproof.conformance.gate import conclude
from cacheproof.conformance.gate_config import load_gate
from cacheproof.conformance.judge import judge
from cacheproof.conformance.result import Result, TraceResult
from cacheproof.conformance.traces import Recording, Recordings
from cacheproof.conformance.traces.files import Progress, no_progress
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.wire.cost import Prices
from cacheproof.wire.errors import InputError
from cacheproof.wire.exchange import Exchange
from cacheproof.wire.rates import prices_with


def check(*paths: str | Path, provider: str | None = None) -> Result:
    """Judge files and folders as `cacheproof check` does, under the current project's gate.

    It raises InputError where there is nothing to judge.
    """
    gate, recordings = load_gate(Path.cwd()), Recordings(map(Path, paths))
    traces = judge_recordings(recordings, Rulebook(), provider, prices_with(gate.prices))
    return conclude(traces, gate)


def judge_recordings(
    recordings: Recordings,
    rulebook: Rulebook,
    provider: str | None,
    prices: Prices,
    progress: Progress = no_progress,
) -> list[TraceResult]:
    """A result for each recording, judged with a cache of its own."""

    def judged(recording: Recording) -> TraceResult:
        def in_order(exchanges: Iterator[Exchange]) -> TraceResult:
            return judge(recording.source, exchanges, rulebook, provider, prices)

        trace = recording.in_time_order(in_order, progress)
        trace.remarks += recording.notes.remarks
        trace.problem = "\n".join(filter(None, [recording.problem, trace.problem])) or None
        if recording.named and not trace.requests and not trace.problem:
            trace.problem = "It holds no model call."
        return trace

    read = [(recording, judged(recording)) for recording in recordings]
    # Only reading a file shows whether it is a recording.
    traces = [trace for recording, trace in read if not recording.is_other_file]
    if not traces:
        raise InputError(f"no recording in {', '.join(map(str, recordings.paths))}")
    if all(each.problem for each in recordings) and not any(each.requests for each in traces):
        raise InputError("\n".join(f"{each.source}: {each.problem}" for each in recordings))
    return traces
