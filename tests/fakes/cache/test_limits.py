"""The simulated host's limits, each from both sides."""

import pytest

from cacheproof.fakes.cache import refusals, response_chains, store
from tests.traffic import (
    ANTHROPIC,
    CHAT,
    DEEPSEEK,
    POINT,
    RESPONSES,
    SYSTEM,
    assistant,
    calls,
    chat,
    judged,
    messages,
    responses,
    sent,
    talk,
    usages,
    user,
)


@pytest.mark.parametrize(("place", "hit"), [(2, True), (3, False), (10, False), (11, True)])
def test_openai_tries_the_first_two_markers_and_the_last_fifty(place, hit):
    def marked(count):
        parts = [{"type": "input_text", "text": f"Part {n}.", **POINT} for n in range(count)]
        history = [user(part) for part in parts]
        return responses(history, prompt_cache_options={"mode": "explicit"})

    assert (calls(RESPONSES, marked(place), marked(60))[1].lookup.read_to == place + 1) == hit


@pytest.mark.parametrize(("reply", "fits"), [(1190, True), (1210, False)])
def test_a_reply_is_read_if_it_roughly_fits_the_next_prompt(reply, fits):
    first = chat(talk(1), model="deepseek-v4-pro")
    second = chat(talk(2)[:-1], model="deepseek-v4-pro")
    steps = (
        sent(DEEPSEEK, first, usage={"prompt_tokens": 3000, "completion_tokens": reply}),
        sent(DEEPSEEK, second, usage={"prompt_tokens": 4000}),
    )
    assert (usages(DEEPSEEK, *steps)[1].read > 3000) == fits


@pytest.mark.parametrize(("others", "follows"), [(15, 0), (16, None)])
def test_a_reply_without_an_id_is_looked_for_among_the_latest(others, follows):
    between = [responses(talk(1), model="gpt-4.1")] * others
    chained = responses(talk(1), previous_response_id="unrecorded")
    assert calls(RESPONSES, responses(talk(1)), *between, chained)[-1].follows == follows


def chain_across(tokens):
    """A chain of two, and between them a prompt that brings the stored tokens to `tokens`."""
    return [
        sent(RESPONSES, responses(talk(1)), reply="a", usage={"input_tokens": 4000}),
        sent(
            RESPONSES,
            responses(talk(1), model="gpt-4.1"),
            reply="b",
            usage={"input_tokens": tokens - 4000},
        ),
        responses(talk(1), previous_response_id="a"),
    ]


def says_it_forgot(url, *bodies):
    return any("the simulated host forgot" in remark for remark in judged(url, *bodies).remarks)


@pytest.mark.parametrize(("tokens", "follows"), [(24_000_000, 0), (24_000_001, None)])
def test_replies_are_stored_up_to_a_number_of_tokens(tokens, follows):
    assert calls(RESPONSES, *chain_across(tokens))[-1].follows == follows
    assert says_it_forgot(RESPONSES, *chain_across(tokens)) == (follows is None)


@pytest.mark.parametrize(("blocks", "follows"), [(99, 0), (1, None)])
def test_replies_are_stored_up_to_a_number_of_blocks(monkeypatch, blocks, follows):
    monkeypatch.setattr(response_chains, "_REMEMBERED_BLOCKS", blocks)
    assert calls(RESPONSES, *chain_across(8000))[-1].follows == follows
    assert says_it_forgot(RESPONSES, *chain_across(8000)) == (follows is None)


def test_replies_that_no_request_names_are_forgotten_without_a_remark(monkeypatch):
    monkeypatch.setattr(response_chains, "REMEMBERED", 1)
    steps = [sent(RESPONSES, responses(talk(n)), reply=f"r{n}") for n in range(1, 5)]
    assert not says_it_forgot(RESPONSES, *steps)


@pytest.mark.parametrize(
    ("bound", "value", "said"),
    [
        ("CAPACITY", 4, True),
        ("CAPACITY", 40, False),
        ("_FOLLOWER_CHARS", 10_000, True),
        ("_FOLLOWER_CHARS", 100_000, False),
    ],
)
def test_a_cache_that_evicts_says_so(monkeypatch, bound, value, said):
    monkeypatch.setattr(store, bound, value)
    assert says_it_forgot(CHAT, *(chat(talk(n)) for n in range(1, 6))) == said


def test_the_request_that_made_the_cache_evict_says_so_too(monkeypatch):
    monkeypatch.setattr(store, "CAPACITY", 4)
    bodies = [messages([user(f"{n} " * 2500)], system=None, tools=None) for n in range(6)]
    assert not says_it_forgot(ANTHROPIC, *bodies[:5])
    assert says_it_forgot(ANTHROPIC, *bodies)


@pytest.mark.parametrize(("pause_s", "said"), [(1, True), (100_000, False)])
def test_text_that_has_expired_takes_no_room(monkeypatch, pause_s, said):
    monkeypatch.setattr(store, "_FOLLOWER_CHARS", 50_000)
    requests = (sent(CHAT, chat(talk(2), f"{n} {SYSTEM}"), at=n * pause_s) for n in range(12))
    assert says_it_forgot(CHAT, *requests) == said


@pytest.mark.parametrize(("bindings", "said"), [(0, True), (1, False)])
def test_a_host_that_forgets_what_reasoning_is_bound_to_says_so(monkeypatch, bindings, said):
    monkeypatch.setattr(refusals, "_BINDINGS", bindings)
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    body = messages([user("A."), assistant(thinking, "B."), user("C.")], model="claude-fable-5-2")
    assert says_it_forgot(ANTHROPIC, body, body, body) == said
