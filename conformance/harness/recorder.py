"""Writes down and judges the traffic that passes the proxy. No fault gets out of here."""

from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from cacheproof.conformance.harness.harness import REMEMBERED_REQUESTS, one_problem
from cacheproof.conformance.judge import Judge
from cacheproof.conformance.result import Finding, TraceResult
from cacheproof.conformance.traces import TraceWriter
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


class Recorder:
    """For one thread at a time. It tells `on_call` of each call, and `on_problem` of its faults."""

    def __init__(
        self,
        writer: TraceWriter,
        simulation: Simulation,
        on_call: Callable[[Call, Exchange, list[Finding]], None],
        on_problem: Callable[[str], None],
    ) -> None:
        self._writer, self._simulation = writer, simulation
        self._on_call, self._on_problem = on_call, on_problem
        self._judge = Judge(str(writer.path), REMEMBERED_REQUESTS)
        self._count = 0
        self._problems: dict[str, str] = {}

    def record(self, raw: RawExchange) -> None:
        index, self._count = self._count, self._count + 1
        exchange = raw.exchange
        try:
            _fill(raw)
            self._save(exchange, index)
            if call := self._judge.replay(self._simulation, exchange, index):
                self._on_call(call, exchange, self._judge.latest_findings())
        except Exception as error:
            # Only a problem's first line survives redaction, and a message may quote the prompt.
            self._note("unjudged", f"Request {index} could not be judged.\n{error!r}")

    def trace(self) -> TraceResult:
        trace = self._judge.trace()
        trace.problem = one_problem(self._problems.values())
        return trace

    def _save(self, exchange: Exchange, index: int) -> None:
        if "unsaved" not in self._problems:  # A trace with a gap would show breaks that never were.
            try:
                self._writer.write(exchange)
            except OSError as error:
                self._note("unsaved", f"The trace ends before request {index}: {error.strerror}.")

    def _note(self, kind: str, problem: str) -> None:
        if kind not in self._problems:
            self._problems[kind] = problem
            self._on_problem(problem.partition("\n")[0])


def _fill(raw: RawExchange) -> None:
    """Other traffic keeps no body, since that of a login holds a credential."""
    exchange = raw.exchange
    if route := route_of(exchange.method, exchange.url):
        reader = ReplyReader(route)
        reader.feed(bytes(raw.reply))
        exchange.response = reader.response()
        with suppress(InputError):  # Without a body, the request is reported as not judged.
            encoding = exchange.headers.get("content-encoding")
            exchange.body = as_body(plain_body(raw.request, encoding))
            exchange.mask_keys()
