"""A host on a loopback port, served from a thread of its own."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

from aiohttp import WSMsgType, web

from cacheproof.fakes.host import Answer
from cacheproof.fakes.loopback import HEADER_BYTES, LoopbackServer, listen, read_body
from cacheproof.wire.limits import BODY_BYTES
from cacheproof.wire.routes import route_of


class Handler(Protocol):
    """A `Host`, or something that passes each request on to one."""

    def handle(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> Answer: ...


class Server(LoopbackServer):
    """`with Server(host) as server:` serves at `server.url`. Port 0 stands for any free port.

    `server.host` may be replaced while it runs, which keeps the URL and starts afresh.
    """

    def __init__(self, host: Handler, port: int = 0) -> None:
        super().__init__(listen(port))
        self.host = host

    async def _serve(self) -> None:
        # The host undoes content encodings itself, so that the limit is the same in process.
        server = web.Server(
            self._handle, access_log=None, auto_decompress=False, max_field_size=HEADER_BYTES
        )
        await self._run_until_stopped(web.ServerRunner(server, shutdown_timeout=0.05))

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        # A proxy names the whole URL, and any other client only the path.
        target = request.raw_path
        url = self.url + target if target.startswith("/") else target
        headers: dict[str, str] = {}
        for name, value in request.headers.items():
            key, text = name.lower(), value.encode(errors="replace").decode()
            headers[key] = f"{headers[key]}, {text}" if key in headers else text
        # A client that hangs up is no fault of ours, and there is nobody left to tell.
        with suppress(ConnectionError, web.RequestPayloadError):
            if headers.get("upgrade", "").lower() == "websocket":
                return await self._converse(request, url, headers)
            if headers.get("expect", "").lower() == "100-continue":
                await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                request.writer.output_size = 0
            body = await read_body(request)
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
