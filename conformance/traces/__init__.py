"""Recorded traffic: cacheproof's own traces, HAR files, and the cassettes of test recorders."""

from cacheproof.conformance.traces.discover import Recording, Recordings, read_exchanges
from cacheproof.conformance.traces.writer import TraceWriter

__all__ = ["Recording", "Recordings", "TraceWriter", "read_exchanges"]
