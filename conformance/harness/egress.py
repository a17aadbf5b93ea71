"""An HTTPS proxy that refuses, so that a hard-coded URL cannot spend money unnoticed."""

import select
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import urlsplit

from cacheproof.conformance.harness.environment import LOOPBACK
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.wire.errors import InputError

_CONNECT_TIMEOUT_S = 30
_MAX_NAMED = 8


class Guard:
    """Lets by the hosts that fit a glob in `allow`, but never a provider's."""

    def __init__(self, rulebook: Rulebook, allow: Sequence[str] = ()) -> None:
        self._rulebook = rulebook
        self._allow = [pattern.lower() for pattern in allow]
        for pattern in self._allow:
            if rulebook.provider_at(pattern):
                raise InputError(
                    f"{pattern} is a provider's host: calls to it would cost money and go unjudged"
                )
        self.refused: set[str] = set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), lambda *args: _Visit(self, *args))
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    @property
    def environment(self) -> dict[str, str]:
        """To be set last: an inherited NO_PROXY could name a provider."""
        proxies = {"HTTPS_PROXY": self.url, "NO_PROXY": ",".join(LOOPBACK)}
        lower_case = {name.lower(): value for name, value in proxies.items()}
        # Node's fetch heeds a proxy only when told to.
        return proxies | lower_case | {"NODE_USE_ENV_PROXY": "1"}

    def lets_by(self, host: str) -> bool:
        allowed = any(fnmatchcase(host, pattern) for pattern in self._allow)
        return allowed and not self._rulebook.provider_at(host)

    def problem(self) -> str | None:
        hosts = self._refused(providers=True)
        return hosts and (
            f"The program tried to reach {hosts} itself. That was refused, and went unjudged."
            " Let it take its base URL from the environment."
        )

    def remarks(self) -> list[str]:
        hosts = self._refused(providers=False)
        return [f"HTTPS to {hosts} was refused. --allow-host lets a host by."] if hosts else []

    def _refused(self, providers: bool) -> str | None:
        provider_at = self._rulebook.provider_at
        hosts = [host for host in sorted(self.refused) if bool(provider_at(host)) == providers]
        return ", ".join(hosts[:_MAX_NAMED]) or None


class _Visit(BaseHTTPRequestHandler):
    rbufsize = 0  # What follows the request belongs to the tunnel.

    def __init__(self, guard: Guard, *args: Any) -> None:
        self._guard = guard
        with suppress(OSError, ValueError):  # The client hung up, or named no host.
            super().__init__(*args)

    def do_CONNECT(self) -> None:
        target = urlsplit(f"//{self.path}")
        host = (target.hostname or "").rstrip(".")
        if not self._guard.lets_by(host):
            return self._refuse(host)
        try:
            far = socket.create_connection((host, target.port or 443), _CONNECT_TIMEOUT_S)
        except OSError:
            return self.send_error(502)
        with far:
            self.send_response(200)
            self.end_headers()
            return _relay(self.connection, far)

    def do_GET(self) -> None:
        """Some clients hand a proxy the whole URL, where others ask for a tunnel."""
        self._refuse((urlsplit(self.path).hostname or "").rstrip("."))

    do_POST = do_PUT = do_PATCH = do_DELETE = do_HEAD = do_GET

    def _refuse(self, host: str) -> None:
        if host:
            self._guard.refused.add(host)
        self.send_error(403, "Refused by cacheproof")

    def log_message(self, format: str, *args: Any) -> None:
        """Refusals belong in the report, not among the program's output."""


def _relay(near: socket.socket, far: socket.socket) -> None:
    other = {near: far, far: near}
    while True:
        for end in select.select(list(other), [], [])[0]:
            data = end.recv(1 << 16)
            if not data:
                return
            other[end].sendall(data)
