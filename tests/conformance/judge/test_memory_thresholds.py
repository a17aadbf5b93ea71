"""What counts towards the judge's bound on memory, each from both sides."""

import pytest

from cacheproof.conformance.judge import audit
from tests.traffic import ANTHROPIC, judged, messages, user


def forgets(count, blocks):
    """It forgets the first batch when a request comes behind the third."""
    body = messages([user(*"a" * blocks)], marked=False, system=None, tools=None)
    return any("forgotten" in remark for remark in judged(ANTHROPIC, *[body] * count).remarks)


@pytest.mark.parametrize(("count", "said"), [(30, False), (31, True)])
def test_requests_take_room_even_if_they_bring_no_text(monkeypatch, count, said):
    monkeypatch.setattr(audit, "BATCH_BYTES", 20_000)
    assert forgets(count, blocks=1) == said


@pytest.mark.parametrize(("count", "said"), [(12, False), (13, True)])
def test_blocks_take_room_even_if_their_text_is_known(monkeypatch, count, said):
    monkeypatch.setattr(audit, "BATCH_BYTES", 90_000)
    assert forgets(count, blocks=1000) == said
