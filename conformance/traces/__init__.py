"""Recorded traffic: cacheproof's own traces, production logs, HAR files and cassettes."""

from cacheproof.conformance.traces.discover import Recordings, read_exchanges
from cacheproof.conformance.traces.recording import Recording
from cacheproof.conformance.traces.writer import TraceWriter

__all__ = ["Recording", "Recordings", "TraceWriter", "read_exchanges"]
