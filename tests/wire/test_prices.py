import pytest

from cacheproof.wire.cost import price_of


def test_a_price_is_per_token_with_its_cache_rates():
    price = price_of("anthropic", "claude-sonnet-4-6")
    rates = (price.input, price.read, price.write)
    assert rates == pytest.approx((3e-6, 0.3e-6, 3.75e-6))


def test_an_unknown_seller_charges_the_makers_price_and_an_unknown_model_has_none():
    assert price_of("inhouse", "anthropic/claude-sonnet-4-6").input == pytest.approx(3e-6)
    assert price_of("inhouse", "no-such-model") is None


def test_a_retired_model_costs_what_its_replacement_does():
    assert price_of("grok", "grok-4-1-fast-non-reasoning") == price_of("grok", "grok-4.3")
