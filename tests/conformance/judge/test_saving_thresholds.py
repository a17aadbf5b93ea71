"""When a repair pays, and how its figures and causes are worded, each from both sides."""

import pytest

from cacheproof.conformance.judge import judge, wording
from cacheproof.conformance.judge.audit import Audit
from cacheproof.conformance.judge.pricing import Saving
from cacheproof.wire.cost import Price
from tests.conformance.judge.habits import RULES, own, question, turns
from tests.traffic import (
    ANTHROPIC,
    MARK,
    PRICE,
    calls,
    exchanges,
    judged,
    messages,
    sent,
    text,
    usages,
)


def after_a_wait(wait_s):
    steps = [sent(ANTHROPIC, messages(turns(n + 1)), at=n * wait_s) for n in range(2)]
    return judged(ANTHROPIC, *steps)


def with_values(*values):
    return [question([text(f"{each}\n{RULES}", **MARK)], own(each)) for each in values]


@pytest.mark.parametrize(("wait_s", "saves"), [(3599, True), (3600, False)])
def test_a_longer_lifetime_saves_a_wait_of_less_than_an_hour(wait_s, saves):
    (finding,) = after_a_wait(wait_s).findings
    assert (finding.code, finding.tokens_saved > 0) == ("cache-expired", saves)


@pytest.mark.parametrize(("usd", "severity"), [(0.9e-9, "note"), (1.1e-9, "error")])
def test_a_saving_as_small_as_a_rounding_error_is_none(usd, severity):
    bodies = with_values(1, 2)
    scale = usd / judged(ANTHROPIC, *bodies).saves_usd
    price = Price(PRICE.input * scale, 0, PRICE.read * scale, PRICE.write * scale)
    (finding,) = judge("test", exchanges(ANTHROPIC, bodies), prices=lambda *_: price).findings
    assert finding.severity == severity


@pytest.mark.parametrize(("tokens", "pays"), [(0.9, False), (1, True)])
def test_without_a_price_a_repair_must_save_a_whole_token(tokens, pays):
    assert Saving(usd=None, at_input_price=tokens).pays == pays


@pytest.mark.parametrize("of_the_estimate", [1.2, 1, 0.996, 0.9])
def test_padding_reaches_the_minimum_and_goes_little_further(of_the_estimate):
    audit, requests = Audit(), []
    for n in range(2):
        body = question([text(RULES, **MARK)], own(n, 9000), model="claude-haiku-4-5")
        reported = int(usages(ANTHROPIC, body)[0].total * of_the_estimate)
        usage = {"input_tokens": reported, "cache_read_input_tokens": 0}
        requests.append(sent(ANTHROPIC, body, usage=usage))
    for call in calls(ANTHROPIC, *requests):
        audit.add(call)
    minimum = call.rules.minimum
    assert minimum <= audit.rest()[1].proof.after.read < 1.02 * minimum


@pytest.mark.parametrize(("usd", "shown"), [(0.4e-6, 0), (0.6e-6, 1e-6)])
def test_a_loss_is_given_to_a_millionth_of_a_dollar(usd, shown):
    bodies = with_values(1, 2)
    (finding,) = judged(ANTHROPIC, *bodies).findings
    each = usd / finding.tokens_lost
    trace = judge("test", exchanges(ANTHROPIC, bodies), prices=lambda *_: Price(each, 0, 0, each))
    assert trace.findings[0].usd_lost == shown


@pytest.mark.parametrize(("wait_s", "shown"), [(0.0004, 0), (0.0006, 0.001)])
def test_a_wait_is_given_to_a_millisecond(wait_s, shown):
    assert after_a_wait(wait_s).requests[1].wait_s == shown


@pytest.mark.parametrize(
    ("wait_s", "words"),
    [(7194, "119.9 min"), (7200, "2.0 h"), (172_440, "47.9 h"), (172_800, "2.0 days")],
)
def test_a_wait_is_worded_in_the_largest_unit_that_it_has_two_of(wait_s, words):
    assert f"The wait was {words}." in after_a_wait(wait_s).findings[0].cause


@pytest.mark.parametrize(("wait_s", "words"), [(119, "119.0 s"), (120, "2.0 min")])
def test_a_wait_of_less_than_two_minutes_is_worded_in_seconds(wait_s, words):
    assert wording.wait(wait_s) == f"The wait was {words}."


@pytest.mark.parametrize(("length", "is_id"), [(7, False), (8, True)])
def test_a_value_looks_like_an_id_from_eight_characters_on(length, is_id):
    (finding,) = judged(ANTHROPIC, *with_values("a1b2c3d4"[:length], "e5f6a7b8"[:length])).findings
    assert ("looks like an id" in finding.cause) == is_id


def test_a_cause_keeps_the_id_under_which_it_may_have_been_accepted():
    (finding,) = judged(ANTHROPIC, *with_values("The day is 1.", "The day is 2.")).findings
    assert finding.cause_id == "f5289e"


@pytest.mark.parametrize(("batched", "share"), [(False, 1), (True, 0.5)])
def test_the_items_of_a_batch_lose_half_as_much(batched, share):
    bodies = with_values(1, 2)
    batch = sent(f"{ANTHROPIC}/batches", {"requests": [{"params": body} for body in bodies]})
    (finding,) = judged(ANTHROPIC, *[batch] if batched else bodies).findings
    at_full_price = finding.tokens_lost * (PRICE.write - PRICE.read)
    assert finding.usd_lost == pytest.approx(share * at_full_price, rel=0.01)
