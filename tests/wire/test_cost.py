from datetime import UTC, datetime

import pytest

from cacheproof.wire.cost import Price, cost, price_of
from cacheproof.wire.usage import Usage


def test_a_price_is_per_token_with_its_cache_rates():
    price = price_of("anthropic", "claude-sonnet-4-6")
    rates = (price.input, price.read, price.write)
    assert rates == pytest.approx((3e-6, 0.3e-6, 3.75e-6))


def test_an_unknown_seller_charges_the_makers_price_and_an_unknown_model_has_none():
    assert price_of("inhouse", "anthropic/claude-sonnet-4-6").input == pytest.approx(3e-6)
    assert price_of("inhouse", "no-such-model") is None


def test_a_retired_model_costs_what_its_replacement_does():
    assert price_of("grok", "grok-4-1-fast-non-reasoning") == price_of("grok", "grok-4.3")


def test_each_kind_of_token_is_paid_at_its_own_rate():
    price = Price(input=10, output=50, read=1, write=12.5)
    usage = Usage(total=1111, read=1000, write=110, write_long=100, output=2)
    assert cost(usage, price) == 10 + 1000 + 110 * 12.5 + 100
    assert cost(usage, price.with_long_write(2)) == 10 + 1000 + 125 + 2000 + 100


@pytest.mark.parametrize(("tokens", "per_million"), [(200_000, 3), (200_001, 6)])
def test_a_long_prompt_is_priced_at_its_tier(tokens, per_million):
    price = price_of("anthropic", "claude-sonnet-4-5", None, tokens)
    rates = (price.input, price.read, price.write_long)
    assert rates == pytest.approx([per_million * share / 1e6 for share in (1, 0.1, 2)])


def test_the_hour_of_the_request_sets_the_price_and_one_with_no_date_is_priced_at_noon():
    peak, noon = (datetime(2026, 12, 30, hour, tzinfo=UTC).timestamp() for hour in (9, 12))
    prices = [price_of("deepseek", "deepseek-flash", at).input for at in (peak, noon, None, 7200)]
    assert prices == pytest.approx([0.3e-6, 0.15e-6, 0.15e-6, 0.15e-6])
