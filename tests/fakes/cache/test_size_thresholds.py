"""What counts towards a prompt's size and a cache's, each from both sides."""

import pytest

from cacheproof.fakes.cache import response_chains, store
from tests.traffic import (
    ANTHROPIC,
    RESPONSES,
    assistant,
    judged,
    messages,
    responses,
    sent,
    usages,
    user,
)


def bare(*history):
    """To a model that caches from 1,024 tokens on, at 4.2 characters a token."""
    return messages(list(history), system=None, tools=None)


def is_cached(*history):
    (usage,) = usages(ANTHROPIC, bare(*history))
    return usage.write > 0


@pytest.mark.parametrize(("blocks", "cached"), [(241, False), (242, True)])
def test_the_framing_of_each_block_counts_towards_the_minimum(blocks, cached):
    assert is_cached(user(*"a" * blocks)) == cached


@pytest.mark.parametrize(("characters", "cached"), [(1900, False), (2300, True)])
def test_an_image_counts_as_a_fixed_amount_of_text_towards_the_minimum(characters, cached):
    image = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    body = bare(user(image, image, image, "a" * characters)) | {"model": "claude-haiku-4-5"}
    assert (usages(ANTHROPIC, body)[0].write > 0) == cached


@pytest.mark.parametrize(("signed", "cached"), [(5100, False), (5400, True)])
def test_reasoning_counts_as_most_of_its_signature_towards_the_minimum(signed, cached):
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "s" * signed}
    assert is_cached(user("A."), assistant(thinking, "B."), user("C.")) == cached


def says_it_forgot(*requests):
    remarks = judged(ANTHROPIC, *requests).remarks
    return any("the simulated host forgot" in remark for remark in remarks)


@pytest.mark.parametrize(("live", "said"), [(15, False), (16, True)])
def test_a_full_cache_evicts_if_over_three_quarters_of_it_are_live(monkeypatch, live, said):
    monkeypatch.setattr(store, "CAPACITY", 20)
    times = [0] * (21 - live) + [200] * live + [400, 400]
    requests = (sent(ANTHROPIC, bare(user(f"{n} " * 2500)), at=at) for n, at in enumerate(times))
    assert says_it_forgot(*requests) == said


def naming(previous, reply):
    body = responses([user(f"{reply}?")], previous_response_id=previous)
    return sent(RESPONSES, body, reply=reply)


@pytest.mark.parametrize(("remembered", "said"), [(1, True), (2, False)])
def test_a_host_that_forgot_a_reply_which_is_named_says_so(monkeypatch, remembered, said):
    monkeypatch.setattr(response_chains, "REMEMBERED", remembered)
    assert says_it_forgot(naming(None, "a"), naming(None, "b"), naming("a", "c")) == said


@pytest.mark.parametrize(("steps", "said"), [(103, False), (104, True)])
def test_a_host_holds_a_hundred_steps_of_chains_for_each_reply(monkeypatch, steps, said):
    monkeypatch.setattr(response_chains, "REMEMBERED", 1)
    chain = (naming(f"r{n - 1}" if n else None, f"r{n}") for n in range(steps))
    assert says_it_forgot(*chain) == said
