"""A fake host wired to a judge, and to a trace file if one is wanted."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from urllib.parse import urlsplit

from msgspec.structs import replace

from cacheproof.conformance.judge import Judge
from cacheproof.conformance.result import TraceResult
from cacheproof.conformance.traces import TraceWriter
from cacheproof.fakes.cache.call import Call
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.fakes.clock import Clock
from cacheproof.fakes.faults import Faults
from cacheproof.fakes.host import Host
from cacheproof.fakes.script import Script
from cacheproof.wire.exchange import Exchange
from cacheproof.wire.routes import route_of

REMEMBERED_REQUESTS = 2_000
"""By the judge of a server or a proxy, which may run for days."""
_MAX_UNROUTED = 5


def one_problem(problems: Iterable[str | None]) -> str | None:
    """Their first lines make up its first, which is free of quotations and survives redaction."""
    split = [problem.partition("\n") for problem in problems if problem]
    lines = [" ".join(first for first, _, _ in split), *(rest for _, _, rest in split)]
    return "\n".join(filter(None, lines)) or None


class Harness:
    """Send requests to `.host`, by any door, and ask for `.trace()` at any time."""

    def __init__(
        self,
        source: str,
        *,
        rulebook: Rulebook | None = None,
        provider: str | None = None,
        clock: Clock | None = None,
        script: Script | None = None,
        faults: Faults | None = None,
        max_requests: int | None = None,
        keep: int | None = None,
        listener: Callable[[Exchange], None] | None = None,
    ) -> None:
        self.host = Host(rulebook, clock, script, faults, provider, self._observe, max_requests)
        self.called = False
        """A model call has arrived, whatever came of it."""
        self._judge = Judge(source, keep)
        self._writer: TraceWriter | None = None
        self._listener = listener
        self._save_error: str | None = None
        self._malformed: str | None = None
        self._unrouted: dict[str, None] = {}

    @contextmanager
    def saving(self, path: Path | None) -> Iterator[None]:
        """Meanwhile, write every exchange to a new trace at `path`, if there is one."""
        with TraceWriter(path) if path else nullcontext() as self._writer:
            try:
                yield
            finally:
                self._writer = None

    def trace(
        self, problems: Iterable[str | None] = (), remarks: Iterable[str] = ()
    ) -> TraceResult:
        """What the judge makes of it so far. Any of `problems` denies it a verdict."""
        with self.host.lock:
            trace = self._judge.trace()
            return replace(
                trace,
                problem=one_problem([*problems, *self._problems()]),
                remarks=[*trace.remarks, *self._remarks(), *remarks],
            )

    def _problems(self) -> Iterable[str | None]:
        if self.host.capped:
            yield (
                f"The client went past the cap of {self.host.max_requests:,} requests."
                " If it is not in a loop, raise --max-requests."
            )
        if self.host.crash:
            yield f"A request went unjudged, by a fault in cacheproof.\n{self.host.crash!r}"
        yield self._malformed
        yield self._save_error

    def _remarks(self) -> Iterable[str]:
        if self._unrouted:
            yield f"The hosts have no route for {', '.join(self._unrouted)}, and answered 404."
        if unused := self.host.script.remaining:
            yield f"Scripted replies that no request took: {unused:,}."

    def _observe(self, exchange: Exchange, call: Call | None) -> None:
        if call:
            self.called = True
            self._judge.observe(call)
        else:
            self._judge.pass_over()
            self._note_failure(exchange)
        if self._listener:
            self._listener(exchange)
        if self._writer and not self._save_error:
            try:
                self._writer.write(exchange)
            except OSError as error:
                # The client is still answered, but a trace with a gap would mislead: it ends here.
                self._save_error = f"The trace could not be saved in full: {error}."

    def _note_failure(self, exchange: Exchange) -> None:
        route = route_of(exchange.method, exchange.url)
        if route is None:
            if exchange.status == 404 and len(self._unrouted) < _MAX_UNROUTED:
                self._unrouted[f"{exchange.method} {urlsplit(exchange.url).path}"] = None
        elif route.action == "generate":
            self.called = True
            if exchange.status in (400, 413) and exchange.response and not self._malformed:
                index, cause = self.host.requests - 1, exchange.response.error["message"]
                self._malformed = f"Request {index} could not be read, and was refused.\n{cause}"
