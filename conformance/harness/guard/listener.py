"""The port to which proxy variables and hooks send a program's connections.

A connection carries one request. It may open with CONNECT, with TLS, with both or with neither.
A hook may also send the head of a POST that is bound elsewhere, with ASK as its method. It gets an
objection in plain text if that is a model call, and nothing otherwise.
"""

import selectors
import socket
import ssl
from contextlib import ExitStack, suppress
from http.client import HTTPException, parse_headers
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from cacheproof.conformance.harness.guard.authority import server_context
from cacheproof.conformance.harness.guard.destinations import Destinations, address_of
from cacheproof.fakes.loopback import HEADER_BYTES

_CONNECT_TIMEOUT_S = 30
_CHUNK_BYTES = 64 << 10
_TLS_HANDSHAKE = b"\x16"
_TUNNEL_OPEN = b"HTTP/1.1 200 OK\r\n\r\n"


class Listener(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, destinations: Destinations, hosts_url: str) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.port: int = self.socket.getsockname()[1]
        self.destinations, self.fake_hosts = destinations, address_of(hosts_url)
        self.refused: set[tuple[str, int]] = set()
        self.unreadable: set[tuple[str, int]] = set()
        self.stopped: set[tuple[str, int]] = set()


class _Unreadable(Exception):
    """The client turned our certificate down, or speaks something other than HTTP/1."""


class _Head(Struct):
    """A request without its body."""

    method: str
    target: str
    version: str
    fields: list[tuple[str, str]]

    @property
    def headers(self) -> dict[str, str]:
        return {name.lower(): value for name, value in self.fields}

    def encoded(self, target: str) -> bytes:
        fields = self.fields
        if "upgrade" not in self.headers:
            # The next request may be bound elsewhere, so it has to come on a new connection.
            dropped = ("connection", "proxy-connection")
            fields = [field for field in fields if field[0].lower() not in dropped]
            fields.append(("Connection", "close"))
        lines = [f"{self.method} {target} {self.version}", *map(": ".join, fields), "", ""]
        return "\r\n".join(lines).encode("latin-1")


class _Connection(BaseRequestHandler):
    server: Listener

    def handle(self) -> None:
        self._address: tuple[str, int] | None = None
        """Where the client wants to go, as far as it has said."""
        with suppress(OSError), ExitStack() as self._closing:  # Either side may hang up.
            try:
                self._serve()
            except _Unreadable:
                if self._address:
                    self.server.unreadable.add(self._address)

    def _serve(self) -> None:
        head = self._read_head()
        if head.method == "ASK":
            return self._object_to_model_call(head)
        is_tunnel = head.method == "CONNECT"
        if is_tunnel:
            self._address = _address_of(f"//{head.target}")
            if self.server.destinations.is_allowed(*self._address):
                return self._relay(self._address, to_client=_TUNNEL_OPEN)
            self.request.sendall(_TUNNEL_OPEN)
            head = self._read_head()

        if not head.target.startswith("/"):
            return self._dispatch(head, head.target, as_proxy=True)
        scheme = "https" if isinstance(self.request, ssl.SSLSocket) else "http"
        url = f"{scheme}://{head.headers.get('host', '')}{head.target}"
        return self._dispatch(head, url, as_proxy=is_tunnel)

    def _object_to_model_call(self, head: _Head) -> None:
        url = f"https://{head.headers.get('host', '')}{head.target}"
        destinations, (host, port) = self.server.destinations, _address_of(url)
        # The hook has already diverted a provider's host. Port 80 is tried too, since a Host header
        # without a port does not tell HTTP from HTTPS.
        if destinations.is_provider(host, port) or destinations.is_provider(host, 80):
            return
        if destinations.is_faked("POST", url, head.headers):
            self.server.stopped.add((host, port))
            self.request.sendall(f"cacheproof stopped a model call to {host}".encode())

    def _dispatch(self, head: _Head, url: str, as_proxy: bool) -> None:
        destinations, address = self.server.destinations, _address_of(url)
        method = "WS" if "upgrade" in head.headers else head.method
        if destinations.is_faked(method, url, head.headers):
            self._relay(self.server.fake_hosts, to_server=head.encoded(url))
        elif as_proxy and url.startswith("http:") and not destinations.is_provider(*address):
            path = urlsplit(url)._replace(scheme="", netloc="").geturl()
            self._relay(address, to_server=head.encoded(path or "/"))
        else:
            self.server.refused.add(address)
            self._refuse("403 Refused by cacheproof")

    def _read_head(self) -> _Head:
        try:
            if self.request.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE:
                self._start_tls()
            # Unbuffered, since what follows the head is relayed from the socket.
            with self.request.makefile("rb", buffering=0) as stream:
                line = stream.readline(HEADER_BYTES)
                if not line:
                    raise ConnectionAbortedError  # A client may connect ahead of any need.
                method, target, version = line.decode("latin-1").split()
                return _Head(method, target, version, parse_headers(stream).items())
        except ssl.SSLEOFError:
            raise
        except (ssl.SSLError, ValueError, HTTPException) as error:
            raise _Unreadable from error

    def _start_tls(self) -> None:
        def choose_certificate(connection: Any, name: str | None, _: object) -> None:
            if name:
                self._address = name.lower(), 443
            if self._address:
                connection.context = server_context(self._address[0])
            else:  # A client sends no name for an IP address, so it may be any of the providers'.
                connection.context = server_context(*self.server.destinations.numeric_hosts)

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.sni_callback = choose_certificate
        secure = context.wrap_socket(self.request, server_side=True)
        self.request = self._closing.enter_context(secure)

    def _relay(
        self, address: tuple[str, int], to_server: bytes = b"", to_client: bytes = b""
    ) -> None:
        try:
            server = socket.create_connection(address, _CONNECT_TIMEOUT_S)
        except OSError:
            return self._refuse("502 No answer")
        with server:
            server.settimeout(None)
            server.sendall(to_server)
            self.request.sendall(to_client)
            return _copy_both_ways(self.request, server)

    def _refuse(self, status: str) -> None:
        reply = f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
        self.request.sendall(reply.encode())
        # Closing on an unread body would reset the connection, and the client would retry.
        while self.request.recv(_CHUNK_BYTES):
            pass


def _address_of(url: str) -> tuple[str, int]:
    with suppress(ValueError):
        host, port = address_of(url)
        if host:
            return host, port
    raise _Unreadable


def _copy_both_ways(client: socket.socket, server: socket.socket) -> None:
    if isinstance(client, ssl.SSLSocket) and client.pending():
        server.sendall(client.recv(_CHUNK_BYTES))  # Decrypted already, so no selector would tell.
    with selectors.DefaultSelector() as selector:
        selector.register(client, selectors.EVENT_READ, (client, server))
        selector.register(server, selectors.EVENT_READ, (server, client))
        while True:
            for key, _ in selector.select():
                source, sink = key.data
                data = source.recv(_CHUNK_BYTES)
                if not data:
                    return
                sink.sendall(data)
