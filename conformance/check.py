"""Judging recorded traffic, for `cacheproof check` and for programs."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from cacheproof.conformance import workers
from cacheproof.conformance.gate import conclude
from cacheproof.conformance.gate_config import load_gate, rulebook_of
from cacheproof.conformance.judge import judge
from cacheproof.conformance.result import Result, TraceResult
from cacheproof.conformance.traces import Recording, Recordings
from cacheproof.conformance.traces.calls import Calls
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
    gate, recordings = load_gate(Path.cwd()), Recordings(map(Path, paths), parallel=False)
    traces = judge_recordings(recordings, rulebook_of(gate), provider, prices_with(gate.prices))
    return conclude(traces, gate)


def judge_recordings(
    recordings: Recordings,
    rulebook: Rulebook,
    provider: str | None,
    prices: Prices,
    progress: Progress = no_progress,
) -> list[TraceResult]:
    """A result for each recording, or group of a log's files, judged with a cache of its own."""
    groups = recordings.groups()
    sizes = [sum(each.size for each in files) for files in groups]
    judged = partial(_judged, rulebook=rulebook, provider=provider, prices=prices)
    are_allowed = all(each.allows_workers for each in recordings)
    is_spread = len(groups) > 1 and are_allowed and workers.would_help(sum(sizes))
    if is_spread:
        results = workers.in_order(judged, groups, sizes)
    else:
        results = (judged(files, progress) for files in groups)
    traces = []
    for files, size, (trace, copies) in zip(groups, sizes, results, strict=True):
        if is_spread:
            progress(size)
            for recording, copy in zip(files, copies, strict=True):
                recording.take_findings(copy)
        if not files[0].is_other_file:  # Only reading a file shows whether it is a recording.
            traces.append(trace)
    if not traces:
        raise InputError(f"no recording in {', '.join(map(str, recordings.paths))}")
    if all(each.problem for each in recordings) and not any(each.requests for each in traces):
        raise InputError("\n".join(f"{each.source}: {each.problem}" for each in recordings))
    return traces


def _judged(
    files: list[Recording],
    progress: Progress = no_progress,
    *,
    rulebook: Rulebook,
    provider: str | None,
    prices: Prices,
) -> tuple[TraceResult, list[Recording]]:
    """The result for files that share a cache, and the files as reading has left them."""
    first, *others = files
    source = f"{first.source} and {len(others):,} more" if others else first.source

    def in_order(exchanges: Iterator[Exchange]) -> TraceResult:
        return judge(source, exchanges, rulebook, provider, prices, parallel=first.allows_workers)

    trace = Calls(files, is_lone_trace=not others).in_time_order(in_order, progress)
    if others:
        problems = [f"{each.source}: {each.problem}" for each in files if each.problem]
    else:
        problems = [first.problem or ""]
    trace.remarks += dict.fromkeys(remark for each in files for remark in each.notes.remarks)
    trace.problem = "\n".join(filter(None, [*problems, trace.problem])) or None
    if first.named and not trace.requests and not trace.problem:
        trace.problem = "It holds no model call."
    return trace, files
