import pytest

from cacheproof.wire.usage import has_cache_counter


@pytest.mark.parametrize(
    ("usage", "has_one"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 0}}, True),
        ({"cacheReadInputTokens": 7}, True),
        ({"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": None}}, False),
        ({"input_tokens": 9, "cache_read_input_tokens": None}, False),
        (None, False),
    ],
)
def test_only_a_number_is_a_cache_counter(usage, has_one):
    assert has_cache_counter(usage) == has_one
