"""The one address that the proxy forwards to."""

from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from cacheproof.wire.errors import InputError


class Upstream:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url.strip())
            self.port = parts.port
        except ValueError:
            raise InputError("--upstream has a bad host or port") from None
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise InputError("--upstream needs a whole URL, such as https://api.anthropic.com")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise InputError("--upstream takes no user, password or query; the client sends those")
        self._origin, self._path = f"{parts.scheme}://{parts.netloc}", parts.path.rstrip("/")
        self.url = self._origin + self._path
        self.is_loopback = parts.hostname in ("localhost", "127.0.0.1", "::1")
        is_direct = self.is_loopback or proxy_bypass(parts.hostname)
        self.via = None if is_direct else getproxies().get(parts.scheme)
        """The network's own proxy, as HTTPS_PROXY and NO_PROXY have it."""

    def url_of(self, target: str) -> str:
        """Where a request goes. A `/v1` that ends the upstream and starts `target` counts once."""
        path = self._path
        cuts = (at for at, character in enumerate(path) if character == "/")
        overlap = next((at for at in cuts if target.startswith(path[at:] + "/")), len(path))
        return self._origin + path[:overlap] + target
