from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cacheproof.wire.errors import InputError
from cacheproof.wire.exchange import trace_line
from tests.conformance.traces.helpers import CASSETTES, LINE, jsonl, read

SAMPLES = CASSETTES | {"trace": jsonl(LINE, LINE)}
SYNTAX = [b'"', b"'", b"\n", b": ", b"- ", b"&a ", b"*a", b"!!binary ", b"[", b"{", b"\\ud83d"]


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=400,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    kind=st.sampled_from(sorted(SAMPLES)),
    start=st.integers(0, 1200),
    length=st.integers(0, 30),
    damage=st.sampled_from(SYNTAX) | st.binary(max_size=4),
)
def test_a_damaged_recording_is_read_or_refused_and_never_crashes(
    tmp_path, kind, start, length, damage
):
    content = bytearray(SAMPLES[kind].encode())
    content[start : start + length] = damage
    with suppress(InputError):
        exchanges, _ = read(tmp_path, bytes(content))
        assert all(trace_line(each).count(b"\n") == 1 for each in exchanges)
