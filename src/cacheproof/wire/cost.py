"""List prices, from the offline table of genai-prices."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec import Struct

_SELLERS = {
    "bedrock": "aws",
    "chatgpt": "openai",
    "gemini": "google",
    "glm": "zai",
    "grok": "x-ai",
    "kimi": "moonshotai",
    "vertex": "google",
}
"""The names that genai-prices has for providers, where they are not ours."""
_RETIRED_GROK = re.compile(r"grok-(4(-1)?-fast.*|4-0709|code-fast-1|3)")
"""xAI has served these as grok-4.3, at its price, since May 2026. The table has the old prices."""


class Price(Struct, frozen=True):
    """US dollars a token, at the tier of the smallest prompts."""

    input: float
    output: float
    read: float
    write: float


Prices = Callable[[str, str], Price | None]


@lru_cache(maxsize=256)
def price_of(provider: str, model: str) -> Price | None:
    """The provider's price for the model, else its maker's. None if neither is known."""
    import genai_prices  # It is slow to import, and a healthy trace needs no price.

    if provider == "grok" and _RETIRED_GROK.fullmatch(model):
        model = "grok-4.3"
    for seller, name in ((_SELLERS.get(provider, provider), model), (None, model.split("/")[-1])):
        try:
            found = genai_prices.calc_price(genai_prices.Usage(), name, provider_id=seller)
        except LookupError:
            continue
        rates = found.model_price
        if ordinary := _per_token(rates.input_mtok):
            return Price(
                input=ordinary,
                output=_per_token(rates.output_mtok),
                read=_per_token(rates.cache_read_mtok) or ordinary,
                write=_per_token(rates.cache_write_mtok) or ordinary,
            )
    return None


def _per_token(per_million: Any) -> float:
    return float(getattr(per_million, "base", per_million) or 0) / 1e6
