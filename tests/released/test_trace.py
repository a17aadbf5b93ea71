"""A trace that the first release's `TraceWriter` wrote."""

import json
from pathlib import Path

from cacheproof.conformance.traces import read_exchanges
from cacheproof.wire.exchange import trace_line

TRACE = Path(__file__).with_name("trace-1.jsonl")


def test_it_is_read_whole():
    again = [json.loads(trace_line(exchange)) for exchange in read_exchanges(TRACE)]
    assert again == [json.loads(line) for line in TRACE.read_text().splitlines()]
