"""The result record itself, for programs."""

import msgspec

from cacheproof.conformance.result import Result


def render(result: Result) -> str:
    # A file's name need not be valid Unicode, and JSON must be.
    traces = [
        msgspec.structs.replace(trace, source=trace.source.encode(errors="replace").decode())
        for trace in result.traces
    ]
    record = msgspec.structs.replace(result, traces=traces)
    return msgspec.json.format(msgspec.json.encode(record)).decode() + "\n"
