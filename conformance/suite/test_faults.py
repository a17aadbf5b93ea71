"""The harness can fail: on a broken agent, and on a scenario that declares something untrue."""

import pytest
from msgspec.structs import replace

from cacheproof.conformance.reference.broken_agents import FAULTS
from cacheproof.conformance.reference.cases import play
from cacheproof.conformance.reference.matrix import BY_NAME
from cacheproof.conformance.reference.runner import FAITHFUL, Variant
from cacheproof.conformance.scenarios import Break, load_scenarios
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.reports.result.summary import open_codes

RULEBOOK = Rulebook()


def caught(name, subject="claude smart", variant=FAITHFUL, **changes):
    scenario = replace(load_scenarios([name])[0], **changes)
    trace = play(scenario, BY_NAME[subject], RULEBOOK, variant).trace
    assert trace.verdict == "fail"
    return open_codes(trace)


def memory_break(steps=(4,), still_hits="tools"):
    return (Break(code="system-changed", reason="A memory.", steps=steps, still_hits=still_hits),)


@pytest.mark.parametrize("name", FAULTS)
def test_a_broken_variant_is_caught_with_its_code_alone(name):
    fault = FAULTS[name]
    assert caught(fault.scenario, fault.subject, fault.variant) == [fault.code]


@pytest.mark.parametrize("subject", BY_NAME)
def test_a_clock_is_caught_for_every_subject(subject):
    assert "system-changed" in caught("tool-loop", subject, FAULTS["clock-in-system"].variant)


def test_an_undeclared_note_fails():
    assert caught("compaction-manual", breaks=()) == ["compaction"]


def test_a_declared_break_that_does_not_happen_fails():
    assert caught("prompt-focus", breaks=memory_break()) == ["accepted-break-missing"]


def test_a_declared_break_must_happen_in_each_of_its_steps():
    assert caught("new-memory", breaks=memory_break((4, 6))) == ["accepted-break-missing"]


def test_a_declared_break_excuses_no_other_step():
    assert "system-changed" in caught("new-memory", breaks=memory_break((2,)))


def test_a_declared_break_excuses_one_request_of_its_step():
    def restless_after_a_find(request, moment):
        return replace(request, tools=(*request.tools, replace(request.tools[0], name="late")))

    variant = Variant(sends=lambda r, m: restless_after_a_find(r, m) if m.request >= 3 else r)
    assert caught("tool-found", variant=variant) == ["tools-added"]


@pytest.mark.parametrize(
    ("subject", "still_hits"),
    [("claude smart", "system"), ("claude legacy", "tools"), ("gpt smart", "unchanged")],
)
def test_what_must_still_hit_is_checked(subject, still_hits):
    breaks = memory_break(still_hits=still_hits)
    assert caught("new-memory", subject, breaks=breaks) == ["read-missing"]


def test_a_break_that_the_judge_takes_for_a_new_conversation_is_caught():
    def stranger(request, moment):
        words = replace(request.messages[0].parts[0], text="Something else altogether.")
        opening = replace(request.messages[0], parts=(words,))
        return replace(request, system="Be brief.", tools=(), messages=(opening,))

    variant = Variant(sends=lambda r, m: stranger(r, m) if m.request == 2 else r)
    assert caught("prompt-focus", variant=variant) == ["read-missing"]
