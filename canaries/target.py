"""What a run measures: a model at an endpoint, with its rules, its price and the user's options."""

import re
from functools import cache
from ipaddress import ip_address
from pathlib import Path

import httpx
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.fakes.cache.rules import Rules
from cacheproof.wire.cost import Price, price_of
from cacheproof.wire.errors import InputError
from cacheproof.wire.formats.requests import Cloud
from cacheproof.wire.routes import Format

OWN_KEY = "CACHEPROOF_API_KEY"
"""The only key that goes to a `--base-url`."""


class LiveEndpoint(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    provider: str
    models: str = ""
    """A regular expression for the models that it serves."""
    format: Format = "openai-chat"
    cloud: Cloud | None = None
    url: str = "http://simulated.invalid"
    path: str = ""
    """What follows the URL, where that is not the format's usual path. `{}` is the model."""
    key: str = OWN_KEY
    """The variable that holds the key."""
    bearer: bool = False
    """The key is a bearer token, whatever the format's usual header is."""
    headers: dict[str, str] = {}
    model: str = ""
    max_output: int = 1
    """The smallest output cap that it takes."""
    effort: str | None = None
    """For a model whose reasoning the cap may not stop."""
    stream: bool = False
    system: str = ""
    """For a host that demands a system prompt."""


class CanaryOptions(Struct, frozen=True, kw_only=True):
    """All that decides which calls a run makes. A run resumes only under the same options."""

    provider: str
    model: str | None = None
    base_url: str | None = None
    waits: tuple[float, ...] = ()
    ttl: str | None = None
    sequential: bool = False
    quick: bool = False
    chains: int = 20


class CanaryTarget(Struct, frozen=True):
    options: CanaryOptions
    endpoint: LiveEndpoint
    model: str
    rules: Rules
    price: Price | None

    @property
    def prefix_tokens(self) -> int:
        """A prompt comfortably above the minimum, or above the usual ones where it is unknown."""
        rules = self.rules
        if self.options.base_url:
            usual = 1800
        else:
            usual = 1024 if rules.basis("minimum") == "assumed" else 0
        return (max(rules.minimum, usual) + rules.unread_tail) * 5 // 4 + 2 * rules.step + 256


@cache
def endpoints() -> list[LiveEndpoint]:
    text = Path(__file__).with_name("endpoints.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, list[LiveEndpoint]])["endpoints"]


def resolve_target(options: CanaryOptions, rulebook: Rulebook) -> CanaryTarget:
    """A provider that only a user's rules know is taken to speak Chat Completions."""
    provider = options.provider
    own = [each for each in endpoints() if each.provider == provider] or [
        LiveEndpoint(provider=provider)
    ]
    model = options.model or own[0].model
    if not model:
        raise InputError(f"{provider} has no default model: name one with --model")
    if not (model.isascii() and model.isprintable()):
        raise InputError(f"--model {model!a} is no model's name")
    endpoint = next(each for each in own if re.search(each.models, model))
    if options.base_url is not None:
        # Only Anthropic itself is known to take a cap of 0.
        endpoint = replace(
            endpoint,
            url=_checked(options.base_url),
            key=OWN_KEY,
            max_output=max(endpoint.max_output, 1),
        )
    rules = rulebook.rules(provider, model, endpoint.format)
    return CanaryTarget(options, endpoint, model, rules, price_of(provider, model))


def is_local(url: str) -> bool:
    host = httpx.URL(url).host
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _checked(base_url: str) -> str:
    """The messages do not repeat the URL, which may hold a key."""
    try:
        url = httpx.URL(base_url.strip())
        usable = url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16
    except (httpx.InvalidURL, ValueError):
        usable = False
    if not usable:
        raise InputError("--base-url must be an http or https URL, such as https://HOST/v1")
    if url.userinfo or url.query or url.fragment:
        raise InputError(f"--base-url takes no user, query or fragment; the key goes in {OWN_KEY}")
    return re.sub(r"(/chat/completions|/responses|/v1/messages)?/*$", "", str(url), count=1)
