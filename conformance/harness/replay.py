"""Takes the traffic that has passed the proxy to a recorder. No fault gets out of here."""

from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from cacheproof.conformance.harness.recorder import Recorder
from cacheproof.conformance.result import Finding
from cacheproof.fakes.cache.call import Call
from cacheproof.fakes.cache.simulation import Simulation
from cacheproof.wire.codecs.compression import plain_body
from cacheproof.wire.errors import InputError
from cacheproof.wire.exchange import Exchange, as_body
from cacheproof.wire.formats.replies import ReplyReader
from cacheproof.wire.routes import route_of


class RawExchange(Struct):
    """An exchange as the proxy saw it, with its bodies still in bytes."""

    exchange: Exchange
    request: bytes = b""
    reply: bytearray = bytearray()


def replay(
    recorder: Recorder,
    simulation: Simulation,
    on_call: Callable[[Call, Exchange, list[Finding]], None],
    raw: RawExchange,
) -> None:
    """Save and judge one exchange, and tell `on_call` if it was a model call."""
    index, exchange = recorder.count, raw.exchange
    try:
        try:
            _read_bodies(raw)
        finally:  # The request was paid for, even if its reply cannot be read.
            recorder.save(exchange)
        if call := recorder.judge.replay(simulation, exchange, index):
            on_call(call, exchange, recorder.judge.latest_findings())
    except Exception as error:
        recorder.note("unjudged", f"Request {index} could not be judged.\n{error!r}")


def _read_bodies(raw: RawExchange) -> None:
    exchange = raw.exchange
    if route := route_of(exchange.method, exchange.url):
        with suppress(InputError):  # Without a body, the request is reported as not judged.
            encoding = exchange.headers.get("content-encoding")
            exchange.body = as_body(plain_body(raw.request, encoding))
            exchange.mask_keys()
        reader = ReplyReader(route)
        reader.feed(bytes(raw.reply))
        exchange.response = reader.response()
