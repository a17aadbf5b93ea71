"""Sends Python's connections to the guard, whatever library makes them. hook.cjs is its twin.

It runs in the program's own interpreter, from 3.7 on, which may lack cacheproof.
"""

from __future__ import annotations

import re
import socket
import ssl
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from importlib.machinery import PathFinder
from typing import Any

# What a diverted name resolves to, with no look-up. It is reserved, so it leads nowhere by itself.
_STAND_IN = "240.0.0.1"
_POST = re.compile(rb"POST( /\S* HTTP/1\.1\r\n.*?\r\n\r\n)", re.DOTALL)
_TO_LOOPBACK = re.compile(rb"\nhost: (127\.0\.0\.1|localhost)[:\r]", re.IGNORECASE)


class Hook:
    """Diverts the providers' hosts, and port 443 of every host that is not allowed.

    Other connections may be to the user's own services, so they go by. A model call on one shows
    only as it is written. It is too late to answer it then, but the guard can have it stopped.
    """

    def __init__(
        self,
        guard_port: int,
        providers: Sequence[Sequence[str]],
        allowed: Sequence[str],
        certificate: str,
    ) -> None:
        self._guard_port, self._certificate = guard_port, certificate
        self._providers, self._allowed = providers, allowed
        self._allowed_addresses: set[str] = set()

    def install(self, patch: Callable[[Any, str, Any], None] = setattr) -> Callable[[], None]:
        """Returns a way to stop patching the packages that are imported later."""

        def wrap(owner: object, name: str, wrapper: Callable[[Any], Any]) -> None:
            patch(owner, name, wrapper(getattr(owner, name)))

        def patch_socket(module: Any) -> None:
            wrap(module, "getaddrinfo", self._resolving)
            wrap(module.socket, "connect", self._connecting)
            wrap(module.socket, "connect_ex", self._connecting)

        def patch_uvloop(uvloop: Any) -> None:
            patch(uvloop.Loop, "getaddrinfo", _resolve_in_a_thread)
            wrap(uvloop.Loop, "create_connection", self._connecting_on_uvloop)

        def avoid_aiodns(aiohttp: Any) -> None:
            patch(aiohttp.connector, "DefaultResolver", aiohttp.ThreadedResolver)

        patch_socket(socket)
        wrap(ssl.SSLContext, "wrap_socket", self._trusting)
        wrap(ssl.SSLContext, "wrap_bio", self._trusting)
        wrap(socket.socket, "send", self._writing)
        wrap(socket.socket, "sendall", self._writing)
        wrap(ssl.SSLSocket, "send", self._writing)
        wrap(ssl.SSLObject, "write", self._writing)
        if hasattr(socket.socket, "sendmsg"):  # asyncio uses it from Python 3.12 on.
            wrap(socket.socket, "sendmsg", self._writing_several)
        # These resolve names or connect past the socket module.
        others = {"gevent.socket": patch_socket, "uvloop": patch_uvloop, "aiohttp": avoid_aiodns}
        return _when_imported(others)

    def _is_allowed(self, host: str) -> bool:
        named = any(fnmatchcase(host, glob) for glob in self._allowed)
        return named or host in self._allowed_addresses

    def _diverts(self, host: str, port: object) -> bool:
        is_provider = any(
            fnmatchcase(host, hosts) and fnmatchcase(str(port), ports)
            for hosts, ports in self._providers
        )
        is_https = str(port) in ("443", "https")
        return host == _STAND_IN or is_provider or (is_https and not self._is_allowed(host))

    def _resolving(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def getaddrinfo(
            host: Any, port: Any, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0
        ) -> Any:
            name = _spelling(host)
            if name and not flags & socket.AI_PASSIVE and self._diverts(name, port):
                return original(_STAND_IN, port, socket.AF_INET, type, proto)
            found = original(host, port, family, type, proto, flags)
            if self._is_allowed(name):
                self._allowed_addresses.update(address[0] for *_, address in found)
            return found

        return getaddrinfo

    def _connecting(self, original: Callable[..., Any]) -> Callable[..., Any]:
        guard_at = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::ffff:127.0.0.1"}

        def connect(sock: socket.socket, address: Any) -> Any:
            is_tcp = sock.family in guard_at and sock.type == socket.SOCK_STREAM
            if is_tcp and self._diverts(_spelling(address[0]), address[1]):
                address = guard_at[sock.family], self._guard_port
            return original(sock, address)

        return connect

    def _connecting_on_uvloop(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def create_connection(
            loop: Any, protocol_factory: Any, host: Any = None, port: Any = None, **options: Any
        ) -> Any:
            if self._diverts(_spelling(host), port):
                if options.get("ssl") and options.get("server_hostname") is None:
                    options["server_hostname"] = host
                host, port = "127.0.0.1", self._guard_port
            return original(loop, protocol_factory, host, port, **options)

        return create_connection

    def _trusting(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def wrap(context: ssl.SSLContext, *arguments: Any, **options: Any) -> Any:
            # A library may bring its own list of authorities, and read no variable.
            if options.get("server_hostname"):
                context.load_verify_locations(cadata=self._certificate)
            return original(context, *arguments, **options)

        return wrap

    def _writing(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def write(stream: Any, data: Any, *arguments: Any, **options: Any) -> Any:
            self._stop_model_call(stream, data)
            return original(stream, data, *arguments, **options)

        return write

    def _writing_several(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def sendmsg(sock: socket.socket, buffers: Any, *arguments: Any) -> Any:
            buffers = list(buffers)
            self._stop_model_call(sock, buffers[0] if buffers else b"")
            return original(sock, buffers, *arguments)

        return sendmsg

    def _stop_model_call(self, stream: Any, data: Any) -> None:
        head = _POST.match(data)
        if not head or _TO_LOOPBACK.search(head[1]) or _has_guards_certificate(stream):
            return
        objection = b""
        guard_at = "127.0.0.1", self._guard_port
        # A program may outlive the guard.
        with suppress(ConnectionError), socket.create_connection(guard_at, None) as guard:
            guard.sendall(b"ASK" + head[1])
            with guard.makefile("rb") as answer:
                objection = answer.read()
        if objection:
            raise PermissionError(objection.decode())


def _has_guards_certificate(stream: Any) -> bool:
    with suppress(AttributeError, ValueError):  # The stream has no TLS, or none yet.
        return b"cacheproof" in (stream.getpeercert(True) or b"")
    return False


def _when_imported(actions: Mapping[str, Callable[[Any], None]]) -> Callable[[], None]:
    """Call each action with the module of its name, now or later. Returns a way to stop."""

    class Finder:
        def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
            spec: Any = PathFinder.find_spec(name, path) if name in actions else None
            if spec and spec.loader:
                execute = spec.loader.exec_module
                spec.loader.exec_module = lambda module: (execute(module), actions[name](module))
            return spec

    for name, action in actions.items():
        if sys.modules.get(name):
            action(sys.modules[name])
    finder = Finder()
    sys.meta_path.insert(0, finder)
    return lambda: sys.meta_path.remove(finder)


async def _resolve_in_a_thread(loop: Any, host: Any, port: Any, **options: Any) -> Any:
    return await loop.run_in_executor(None, lambda: socket.getaddrinfo(host, port, **options))


def _spelling(host: str | bytes | None) -> str:
    text = host.decode("latin-1") if isinstance(host, bytes) else host or ""
    return text.lower().rstrip(".")
