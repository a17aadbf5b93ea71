"""What becomes of a program's traffic, by where it is bound."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from cacheproof.conformance.harness.environment import LOOPBACK
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.fakes.replies.side_routes import serves
from cacheproof.wire.errors import InputError
from cacheproof.wire.routes import route_of

_PORTS = {"http": 80, "https": 443}


def address_of(url: str) -> tuple[str, int]:
    """The host, in the one spelling that is compared, and the port. Raises ValueError."""
    parts = urlsplit(url)
    return (parts.hostname or "").rstrip("."), parts.port or _PORTS.get(parts.scheme, 443)


class Destinations:
    """`allow` holds globs of hosts, and `gateways` the URLs that count as a provider's."""

    def __init__(
        self, rulebook: Rulebook, allow: Iterable[str] = (), gateways: Iterable[str] = ()
    ) -> None:
        self.allowed = [*LOOPBACK, *(glob.lower() for glob in allow)]
        """Globs of the hosts that the program may reach, unless they are a provider's."""
        # The fake hosts and the user's own services are on loopback, whatever the rules say.
        hosts = [glob.lower() for each in rulebook.providers.values() for glob in each.hosts]
        self.providers = [(glob, "*") for glob in hosts if glob not in LOOPBACK]
        """Globs of a host and of its port."""
        for url in gateways:
            with suppress(ValueError):  # No client can reach a malformed URL either.
                host, port = address_of(url)
                self.providers.append((host, str(port)))
        for glob in self.allowed:
            if self.is_provider(glob, 0):
                raise InputError(
                    f"{glob} is a provider's host: calls to it would cost money and go unjudged"
                )

    @property
    def numeric_hosts(self) -> list[str]:
        """The providers' hosts that are IP addresses, after our own."""
        hosts = (host for host, _ in self.providers)
        return ["127.0.0.1", *(host for host in hosts if re.fullmatch(r"[\d.]+|.*:.*", host))]

    @property
    def provider_domains(self) -> list[str]:
        """Names that cover every provider's host, for a list that knows no globs."""
        return sorted({re.sub(r"^.*[*?\]][^.]*", "", host) for host, _ in self.providers} - {""})

    def is_provider(self, host: str, port: int) -> bool:
        return any(
            fnmatchcase(host, hosts) and fnmatchcase(str(port), ports)
            for hosts, ports in self.providers
        )

    def is_allowed(self, host: str, port: int) -> bool:
        named = any(fnmatchcase(host, glob) for glob in self.allowed)
        return named and not self.is_provider(host, port)

    def is_faked(self, method: str, url: str, headers: Mapping[str, str]) -> bool:
        """Whether the fake hosts answer a request that the guard gets to read."""
        host, port = address_of(url)
        if self.is_provider(host, port):
            return serves(method, url)
        return not self.is_allowed(host, port) and _is_model_call(method, url, headers)


def _is_model_call(method: str, url: str, headers: Mapping[str, str]) -> bool:
    """Stricter than a route, since mail and survey APIs have /messages and /responses too."""
    route = route_of(method, url)
    if route is None:
        return False
    if route.format == "anthropic-messages" and not route.model:
        return "anthropic-version" in headers
    return route.format != "openai-responses" or "/v1/responses" in url
