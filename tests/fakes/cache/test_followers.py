"""A host without breakpoints reads into a block, as far as any live one began the same."""

import random

import pytest

from cacheproof.fakes.cache import followers
from cacheproof.wire.prompt.blocks import block
from cacheproof.wire.sequences import shared_length
from tests.traffic import CHAT, chat, sent, sentences, usages, user

DOCUMENT = sentences("document", 9000)


def read_of_last(*requests):
    return usages(CHAT, *requests)[-1].read


def asked(words, at=0):
    return sent(CHAT, chat([user(words)]), at=at)


@pytest.mark.parametrize("start", ["", DOCUMENT[:2000]], ids=["other texts", "one heading"])
def test_other_conversations_do_not_shorten_a_read(start):
    first, last = asked(f"{DOCUMENT} Why?"), asked(f"{DOCUMENT} How?")
    others = [asked(start + sentences(n, 3000)) for n in range(40)]
    assert read_of_last(first, *others, last) == read_of_last(first, last)
    assert read_of_last(first, last) > read_of_last(*others, last) + 1024


def test_a_block_that_has_expired_gives_way_to_one_that_shares_less():
    whole, half = asked(f"{DOCUMENT} Why?"), DOCUMENT[:4500]
    halves = [asked(f"{half} {n}?", at=200 * n) for n in range(1, 40)]
    last = asked(f"{DOCUMENT} How?", at=8000)
    assert read_of_last(whole, *halves, last) == read_of_last(*halves, last)
    assert read_of_last(*halves, last) > read_of_last(asked("Hello.", at=7900), last)


@pytest.mark.parametrize("seed", range(20))
def test_the_nearest_in_order_share_the_longest_start(seed):
    rng, known, kept = random.Random(seed), {}, []
    for key in range(80):
        words = "".join(rng.choices("abé", k=rng.randrange(7)))
        new = block("", "text", rng.choice(["user", "assistant"]), words)
        known = {key: old for key, old in known.items() if rng.random() < 0.97}
        readable = {key for key in known if rng.random() < 0.8}
        alike = [known[key].value for key in readable if known[key].role == new.role]
        starts = [shared_length(words, old) for old in alike if old != words]
        found = followers.longest_start(kept, new, readable.__contains__, known.__contains__)
        assert found == (max(starts, default=0), len(words))
        known[key] = new
        followers.add(kept, (key, new))
