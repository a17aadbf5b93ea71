"""A host on a loopback port, served from a thread of its own."""

import asyncio
import socket
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Self

from aiohttp import WSMsgType, web

from cacheproof.fakes.host import Answer, Host
from cacheproof.wire.limits import BODY_BYTES
from cacheproof.wire.routes import route_of

_LOOPBACK = "127.0.0.1"
_MAX_HEADER = 64 << 10  # Some agents put a JSON document in one.


class Server:
    """`with Server(host) as server:` serves at `server.url`. Port 0 stands for any free port.

    `server.host` may be replaced while it runs, which keeps the URL and starts afresh.
    """

    def __init__(self, host: Host, port: int = 0) -> None:
        self.host = host
        self._socket = socket.create_server((_LOOPBACK, port), backlog=512)
        self.url = f"http://{_LOOPBACK}:{self._socket.getsockname()[1]}"
        self._stop: Future[None] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.set_result(None)
        self._thread.join()

    async def _serve(self) -> None:
        # The host undoes content encodings itself, so that every door has the same limit.
        server = web.Server(
            self._handle, access_log=None, auto_decompress=False, max_field_size=_MAX_HEADER
        )
        runner = web.ServerRunner(server, shutdown_timeout=0.05)
        await runner.setup()
        await web.SockSite(runner, self._socket, backlog=512).start()
        await asyncio.wrap_future(self._stop)
        await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        url = self.url + request.raw_path
        headers: dict[str, str] = {}
        for name, value in request.headers.items():
            key, text = name.lower(), value.encode(errors="replace").decode()
            headers[key] = f"{headers[key]}, {text}" if key in headers else text
        # A client that hangs up is no fault of ours, and there is nobody left to tell.
        with suppress(ConnectionError, web.RequestPayloadError):
            if headers.get("upgrade", "").lower() == "websocket":
                return await self._converse(request, url, headers)
            body = await _read(request)
            return await _send(request, self.host.handle(request.method, url, headers, body))
        return web.Response(status=400)

    async def _converse(
        self, request: web.BaseRequest, url: str, headers: dict[str, str]
    ) -> web.StreamResponse:
        route = route_of("WS", url)
        if route is None or route.format != "openai-responses":
            return web.Response(status=426, text="Only the Responses route has a WebSocket.")
        channel = web.WebSocketResponse(max_msg_size=BODY_BYTES, compress=False, timeout=1)
        await channel.prepare(request)
        async for frame in channel:
            if frame.type is WSMsgType.ERROR:
                break
            body = frame.data.encode() if frame.type is WSMsgType.TEXT else frame.data
            answer = self.host.handle("WS", url, headers, body)
            for event in answer.chunks:
                await channel.send_frame(event, WSMsgType.TEXT)
            if answer.cut:
                break
        return channel


async def _read(request: web.BaseRequest) -> bytes:
    """The body, or just enough of it for the host to see that it is too large."""
    if request.headers.get("expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0
    chunks, size = [], 0
    while size <= BODY_BYTES and (chunk := await request.content.readany()):
        chunks.append(chunk)
        size += len(chunk)
    return b"".join(chunks)


async def _send(request: web.BaseRequest, answer: Answer) -> web.StreamResponse:
    # All events are ready at once, so one write serves a stream as well as many would.
    body = b"".join(answer.chunks)
    if not answer.cut:
        return web.Response(status=answer.status, headers=answer.headers, body=body)
    response = web.StreamResponse(status=answer.status, headers=answer.headers)
    await response.prepare(request)
    await response.write(body)
    if request.transport:
        request.transport.close()
    return response
