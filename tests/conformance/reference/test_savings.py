import pytest

from cacheproof.conformance.reference.matrix import BY_NAME
from cacheproof.conformance.reference.savings import best_possible, moves_of, spent
from cacheproof.conformance.scenarios.steps import Compact, Recall, Restart, Say
from cacheproof.fakes.cache.rulebook import Rulebook

RULEBOOK = Rulebook()
TURN = Say("Go on.", tool_steps=2)


@pytest.mark.parametrize("route", ["claude", "gpt", "grok"])
def test_strict_lies_between_smart_and_the_best_possible(route):
    work = [TURN, Recall(("CI is slow.",)), TURN, Restart(), Compact(), TURN]
    smart, strict = (moves_of(RULEBOOK, BY_NAME[f"{route} {m}"], work) for m in ("smart", "strict"))
    assert best_possible(strict).cost <= spent(strict).cost < spent(smart).cost


def test_at_best_the_first_prompt_is_written_and_read_and_the_last_is_not_written():
    moves = moves_of(RULEBOOK, BY_NAME["claude strict"], [Say("Hello."), Say("Again.")])
    rules, last = moves[1].call.rules, moves[1].call.predicted
    unread_write = last.write * (rules.write_price - 1)
    assert best_possible(moves).cost == pytest.approx(spent(moves).cost - unread_write, abs=1)
