"""Stops the model calls that this process writes to a host which the hook did not divert.

A test's other HTTPS has to go by untouched, so such a call shows only as it is written. By then it
is too late to answer it.
"""

import io
import re
import socket
import ssl
from collections.abc import Callable
from http.client import parse_headers
from typing import Any

from cacheproof.conformance.harness.guard.destinations import Destinations, address_of

_POST = re.compile(rb"POST (/\S*) HTTP/1\.1\r\n(.*?\r\n\r\n)", re.DOTALL)
_WRITERS = [
    (socket.socket, "send"),
    (socket.socket, "sendall"),
    (ssl.SSLSocket, "send"),
    (ssl.SSLObject, "write"),
]


class Outgoing:
    def __init__(self, destinations: Destinations) -> None:
        self._destinations = destinations
        self.stopped: set[str] = set()
        """The hosts for which a model call was meant."""

    def install(self, patch: Callable[[Any, str, Any], None]) -> None:
        for owner, name in _WRITERS:
            patch(owner, name, self._checking(getattr(owner, name)))

    def problem(self) -> str | None:
        if not self.stopped:
            return None
        return (
            f"A model call to {', '.join(sorted(self.stopped))} was stopped, since it could cost"
            " money. To have it answered, list the host under `hosts` in a rules file. To let it"
            " by, name the host in the marker's `allow_host`."
        )

    def _checking(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def write(stream: object, data: Any, *arguments: Any, **options: Any) -> Any:
            if request := _POST.match(data):
                self._check(request[1].decode("latin-1"), request[2])
            return original(stream, data, *arguments, **options)

        return write

    def _check(self, path: str, fields: bytes) -> None:
        headers = {name.lower(): value for name, value in parse_headers(io.BytesIO(fields)).items()}
        url = f"https://{headers.get('host', 'localhost')}{path}"
        host, port = address_of(url)
        # The hook has diverted these. Without a port, the header does not tell HTTP from HTTPS.
        if any(self._destinations.is_provider(host, each) for each in (port, 80)):
            return
        if self._destinations.is_faked("POST", url, headers):
            self.stopped.add(host)
            raise PermissionError(self.problem())
