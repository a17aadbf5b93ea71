import pytest

from cacheproof.conformance.gate_config import read_gate
from cacheproof.wire.cost import price_of
from cacheproof.wire.errors import InputError
from cacheproof.wire.rates import Rate, prices_with

SONNET = "claude-sonnet-4-6"


def test_a_model_without_a_rate_has_its_list_price_or_none():
    prices = prices_with({"other": Rate(discount=0.5)})
    assert prices("anthropic", SONNET) == price_of("anthropic", SONNET)
    assert prices("anthropic", "house-model") is None


def test_an_alias_has_its_models_price_less_the_discount():
    price = prices_with({"bot": Rate(model=SONNET, discount=0.25)})("openai", "bot")
    assert (price.input, price.read, price.write) == pytest.approx((2.25e-6, 0.225e-6, 2.8125e-6))


def test_own_prices_are_for_a_million_tokens():
    rate = Rate(input=2, cache_read=0.5, cache_write=3, cache_write_1h=5)
    price = prices_with({SONNET: rate})("anthropic", SONNET)
    assert (price.input, price.read, price.write, price.write_long) == pytest.approx(
        (2e-6, 0.5e-6, 3e-6, 5e-6)
    )


@pytest.mark.parametrize("rate", [Rate(discount=0.2), Rate(model="no-such-model")])
def test_a_rate_does_not_make_an_unknown_price_zero(rate):
    assert prices_with({"*": rate})("openai", "house-model") is None


def test_an_exact_name_wins_and_then_the_longest_pattern():
    discounts = {"*": 0.1, "claude-*": 0.2, "claude-sonnet-4-6*": 0.3, SONNET: 0.4}
    prices = prices_with({name: Rate(discount=share) for name, share in discounts.items()})
    shares = [
        1 - prices(provider, model).input / price_of(provider, model).input
        for provider, model in [
            ("openai", "gpt-4.1"),
            ("anthropic", "claude-opus-4-6"),
            ("anthropic", SONNET),
        ]
    ]
    assert shares == pytest.approx([0.1, 0.2, 0.4])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("discount = 20", "write 20% as 0.2"),
        ("input = 3", "give all of input, cache_read and cache_write"),
        ("input = -1\ncache_read = 1\ncache_write = 1", "0 or more"),
        ("input = nan\ncache_read = 1\ncache_write = 1", "0 or more"),
        ('model = "m"\ninput = 1\ncache_read = 1\ncache_write = 1', "not both"),
        ("inptu = 1", "inptu"),
    ],
)
def test_a_bad_rate_is_refused_with_its_file(tmp_path, table, message):
    file = tmp_path / "cacheproof.toml"
    file.write_text(f"[prices.bot]\n{table}")
    with pytest.raises(InputError, match=f"cacheproof.toml: .*{message}"):
        read_gate(file)
