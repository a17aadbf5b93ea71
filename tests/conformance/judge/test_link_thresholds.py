"""How much evidence makes a call a summary call or a router's, each from both sides."""

import json

import pytest

from tests.conformance.judge.habits import own, turns
from tests.conformance.judge.helpers import loud, side_call
from tests.traffic import ANTHROPIC, assistant, judged, messages, user


def has_summary_call(*bodies):
    return "compaction-unshared" in [finding.code for finding in loud(judged(ANTHROPIC, *bodies))]


def quoted(history):
    """A thread of three steps, and a call that quotes all of it."""
    said = "\n".join(f"User: {message['content'][0]['text']}" for message in history)
    return [*(messages(history[:n]) for n in (1, 3, 5)), side_call("Read this.", [user(said)])]


def opening(topic, size):
    return messages([user(own(f"opening {topic}", size))])


def unrelated_calls():
    """So many that no call before them is recent."""
    return [side_call(own(n, 80), [user(own(-n, 80))]) for n in range(1, 71)]


@pytest.mark.parametrize(("went_on", "threads", "is_summary"), [(1, 2, False), (2, 5, True)])
def test_a_call_is_routine_if_half_of_the_threads_that_it_quoted_go_on(
    went_on, threads, is_summary
):
    bodies = []
    for n in range(threads):
        bodies += [*quoted(turns(3, n, 200)), opening(n, 600)]
    later = [messages(turns(4, n, 200)) for n in range(went_on)]
    assert has_summary_call(*bodies, *later) == is_summary


@pytest.mark.parametrize(("long", "threads", "is_summary"), [(1, 2, True), (2, 5, False)])
def test_a_call_sums_up_if_half_of_its_uses_lead_to_a_long_opening(long, threads, is_summary):
    bodies = []
    for n in range(threads):
        bodies += [*quoted(turns(3, n, 200)), opening(n, 600 if n < long else 200)]
    assert has_summary_call(*bodies, *quoted(turns(3, "last", 200))) == is_summary


@pytest.mark.parametrize(("size", "is_summary"), [(799, False), (800, True)])
def test_a_summary_is_twice_as_long_as_the_opening_of_its_thread(size, is_summary):
    first, last = (quoted(turns(3, topic, 400)) for topic in "ab")
    assert has_summary_call(*first, opening("a", size), *last) == is_summary


@pytest.mark.parametrize(("unquoted", "is_summary"), [(1, True), (2, False)])
def test_a_summary_that_a_step_overtook_reaches_the_last_two_dropped_messages(unquoted, is_summary):
    before = [messages(turns(n)) for n in range(1, 6)]
    asking = side_call("Sum up.", [user(json.dumps(turns(5)[:-unquoted]))])
    after = messages(turns(6)), messages([user("So far."), *turns(7)[9:]])
    assert has_summary_call(*before, asking, *after) == is_summary


@pytest.mark.parametrize(("checks", "found"), [(7, True), (8, False)])
def test_an_old_summary_call_must_be_among_the_latest_calls_about_its_thread(checks, found):
    history = turns(3, size=200)
    last = history[-1]["content"][0]["text"]
    checking = [side_call(own(f"check {n}"), [user(f"{n}: {last}")]) for n in range(checks)]
    bodies = *quoted(history), *checking, *unrelated_calls(), opening("a", 600)
    assert has_summary_call(*bodies) == found


@pytest.mark.parametrize(("stop", "found"), [(". ", True), ("; ", False)])
def test_an_old_summary_call_is_found_by_the_first_sentence_of_a_message(stop, found):
    def history(stop):
        said = [f"{own(n, 36)}{stop}{own(-n, 36)}" for n in range(1, 6)]
        return [(assistant if n % 2 else user)(words) for n, words in enumerate(said)]

    *steps, _ = quoted(history(". "))
    *_, asking = quoted(history(stop))
    assert has_summary_call(*steps, asking, opening("a", 600))
    assert has_summary_call(*steps, asking, *unrelated_calls(), opening("a", 600)) == found


@pytest.mark.parametrize(("back", "codes"), [(4, set()), (5, {"history-windowed"})])
def test_a_router_sees_two_of_the_last_four_blocks(back, codes):
    bodies, whole, shown = [], [], []
    for turn in range(5):
        parts = [own((turn, n), 100) for n in range(5)]
        whole.append(user(*parts))
        shown.append(user(parts[-back], parts[-1]))
        bodies += [messages(whole), side_call("Name the right desk.", shown[-3:])]
        whole.append(assistant(own(turn)))
        shown.append(assistant(f"Desk {turn}."))
    assert {finding.code for finding in loud(judged(ANTHROPIC, *bodies))} == codes
