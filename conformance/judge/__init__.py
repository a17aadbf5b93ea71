"""The judge: calls go in, and a trace's requests and findings come out.

A later request can show that a divergence was a fork, or that a side call was a summary, so nothing
is entered in the ledger before a verdict is asked for or the request has to be forgotten.
"""

from collections import deque
from collections.abc import Iterable

from cacheproof.conformance.judge.ledger import Ledger, findings_of
from cacheproof.conformance.judge.lineage import Lineage
from cacheproof.conformance.judge.threads import Node
from cacheproof.conformance.result import Finding, TraceResult
from cacheproof.fakes.cache.call import Call
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.fakes.cache.simulation import Simulation
from cacheproof.wire.cost import Prices, price_of
from cacheproof.wire.errors import InputError, MalformedRequest
from cacheproof.wire.exchange import NO_BODY, Exchange


def judge(
    source: str,
    exchanges: Iterable[Exchange],
    rulebook: Rulebook | None = None,
    provider: str | None = None,
    prices: Prices = price_of,
) -> TraceResult:
    """Judge recorded exchanges, with a cache of their own."""
    simulation = Simulation(rulebook or Rulebook(), provider)
    bench = Judge(source, prices=prices)
    for index, exchange in enumerate(exchanges):
        try:
            bench.replay(simulation, exchange, index)
        except MalformedRequest as error:
            cause = "the request's body was not kept" if exchange.body == NO_BODY else error
            place = exchange.place or f"exchange {index}"
            raise InputError(f"{source}: {place}: {cause}") from None
    return bench.trace()


class Judge:
    """With `keep`, it remembers and lists only that many requests. Findings are all kept."""

    def __init__(self, source: str, keep: int | None = None, prices: Prices = price_of) -> None:
        self._lineage, self._keep = Lineage(), keep
        self._open: deque[Node] = deque()
        self._ledger = Ledger(source, prices, keep)

    def observe(self, call: Call) -> None:
        self._open.append(self._lineage.add(call))
        if self._keep and len(self._open) > self._keep:
            oldest = self._open.popleft()
            self._ledger.enter(oldest)
            self._lineage.forget(oldest)

    def replay(self, simulation: Simulation, exchange: Exchange, index: int) -> Call | None:
        """Observe an exchange that a provider has answered, or pass over it if it is no call."""
        try:
            call = simulation.replay(exchange, index)
        except MalformedRequest:
            if (exchange.status or 0) < 400:
                raise
            call = None  # The provider could not read it either.
        if call:
            self.observe(call)
        else:
            self.pass_over()
        return call

    def pass_over(self) -> None:
        self._ledger.passed_over += 1

    def latest_findings(self) -> list[Finding]:
        """Those of the last call, as far as can be told before the next."""
        return findings_of(self._open[-1], self._ledger.prices) if self._open else []

    def trace(self) -> TraceResult:
        ledger = self._ledger.copy()
        for node in self._open:
            ledger.enter(node)
        return ledger.trace()
