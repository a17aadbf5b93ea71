"""Conversations that the host holds, in which a request names the reply before it."""

import itertools

import pytest

from cacheproof.fakes.cache import response_chains
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.fakes.cache.simulation import Simulation
from tests.traffic import (
    ANTHROPIC,
    MARK,
    RESPONSES,
    SYSTEM,
    calls,
    found,
    judged,
    messages,
    responses,
    sent,
    talk,
    tool_loop,
    user,
)


def chained(previous, reply, history, **fields):
    return sent(RESPONSES, responses(history, previous_response_id=previous, **fields), reply=reply)


def test_a_chain_is_followed_and_its_replies_are_recognised_when_resent():
    steps = [chained(None, "r1", talk(1)), chained("r1", "r2", talk(2)[-1:]), responses(talk(3))]
    trace = judged(RESPONSES, *steps)
    assert trace.findings == []
    for earlier, later in itertools.pairwise(request.predicted for request in trace.requests):
        assert later.read == earlier.read + earlier.write > 0


def test_a_chain_does_not_carry_the_instructions():
    steps = [chained(None, "r1", talk(1)), chained("r1", "r2", talk(2)[-1:], instructions=None)]
    assert found(RESPONSES, *steps) == [("system-changed", [1], "instructions")]


def test_an_anthropic_thread_carries_tools_and_system():
    first = sent(ANTHROPIC, messages(tool_loop(0), thread={"type": "create"}), reply="m1")
    thread = {"type": "continue", "previous_message_id": "m1"}
    second = messages([user("More.")], system=None, tools=None, thread=thread)
    trace = judged(ANTHROPIC, first, second)
    assert trace.findings == []
    assert trace.requests[1].predicted.read == trace.requests[0].predicted.write


def test_a_thread_keeps_none_of_its_old_markers():
    def step(n):
        thread = {"type": "continue", "previous_message_id": f"m{n - 1}"}
        body = messages([user(f"More {n}.")], system=None, tools=None, thread=thread)
        return sent(ANTHROPIC, body, reply=f"m{n}")

    first = sent(ANTHROPIC, messages(tool_loop(0), **MARK), reply="m0")
    assert found(ANTHROPIC, first, *map(step, range(1, 7))) == []


def test_a_chain_whose_start_is_missing_is_not_judged_as_truncated():
    trace = judged(RESPONSES, chained("gone", "r2", talk(1)))
    assert (trace.findings, trace.compared) == ([], 0)
    assert "does not hold" in trace.remarks[0]


@pytest.mark.parametrize("link", [{"conversation": "c1"}, {"previous_response_id": "unrecorded"}])
def test_a_chain_is_followed_without_recorded_reply_ids(link):
    first = responses(talk(1), conversation=link.get("conversation"))
    healthy = judged(RESPONSES, first, responses(talk(2)[-1:], **link))
    assert (healthy.findings, healthy.compared) == ([], 1)
    broken = responses(talk(2)[-1:], instructions=SYSTEM + "!", **link)
    assert found(RESPONSES, first, broken) == [("system-changed", [1], "instructions")]


def test_only_so_many_replies_can_be_named(monkeypatch):
    monkeypatch.setattr(response_chains, "REMEMBERED", 2)
    openers = [chained(None, name, talk(1, name)) for name in "abc"]
    *_, newest, oldest = calls(
        RESPONSES, *openers, *(chained(name, f"{name}2", talk(1)) for name in "ca")
    )
    assert (newest.follows, oldest.follows, oldest.partial) == (2, None, True)


def test_guessed_reply_ids_are_forgotten_as_recorded_ones_are(monkeypatch):
    monkeypatch.setattr(response_chains, "REMEMBERED", 2)
    simulation = Simulation(Rulebook())
    for n in range(5):
        body = responses(talk(1), previous_response_id=f"r{n}" if n else None)
        simulation.replay(sent(RESPONSES, body), n)
    assert [n for n in range(5) if simulation.recall(f"r{n}")] == [3, 4]
