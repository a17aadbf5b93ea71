"""Gemini's explicit caches."""

from datetime import UTC, datetime

import pytest

from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.fakes.cache.simulation import Simulation
from cacheproof.wire.errors import MalformedRequest
from tests.traffic import GEMINI, START, SYSTEM, calls, sent

STORE = GEMINI.partition("models")[0] + "cachedContents"
STORED = {"model": "models/gemini-2.5-flash", "contents": [{"parts": [{"text": SYSTEM}]}]}
ASK = {"cachedContent": "cachedContents/abc", "contents": [{"parts": [{"text": "Why?"}]}]}


def managed(url, body, **fields):
    return Simulation(Rulebook()).manage(sent(url, body, at=0, **fields))


@pytest.mark.parametrize(
    "lifetime",
    [{"ttl": "60s"}, {"expireTime": datetime.fromtimestamp(START + 60, UTC).isoformat()}],
)
def test_it_is_read_whole_until_it_expires(lifetime):
    create = sent(STORE, STORED | lifetime, at=0, reply="cachedContents/abc")
    _, soon, late = calls(GEMINI, create, sent(GEMINI, ASK, at=59), sent(GEMINI, ASK, at=61))
    assert soon.predicted.read > 0.99 * soon.predicted.total
    assert late.predicted.read == 0


@pytest.mark.parametrize(
    ("url", "fields", "message"),
    [
        (GEMINI, {"systemInstruction": "Be brief."}, "can not be used with"),
        (GEMINI.replace("flash", "pro"), {}, "The model differs"),
    ],
)
def test_a_request_that_does_not_fit_it_is_refused(url, fields, message):
    _, asked = calls(url, sent(STORE, STORED, reply="cachedContents/abc"), ASK | fields)
    assert message in asked.refusal.message


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"contents": ASK["contents"]}, "min_total_token_count=1024"),
        ({"model": "models/gemma-3"}, "does not support cached content"),
    ],
)
def test_what_cannot_be_stored(fields, message):
    assert message in managed(STORE, STORED | fields).message


def test_a_bad_ttl_is_malformed_and_an_unknown_name_is_not_found():
    with pytest.raises(MalformedRequest, match="not a duration"):
        managed(STORE, STORED | {"ttl": "soon"})
    assert managed(f"{STORE}/abc", None, method="GET").status == 403
