"""The judge: which tokens were paid for again, why, and what would have saved them.

`driver` takes each call through the stages, and `ledger` makes a trace's result of what comes out.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from cacheproof.conformance.judge.driver import Driver, calls_in
from cacheproof.conformance.judge.fold import Fold
from cacheproof.conformance.judge.ledger import Ledger
from cacheproof.conformance.judge.verdicts import Task
from cacheproof.conformance.result import Finding, TraceResult
from cacheproof.fakes.cache.call import Call
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.fakes.cache.simulation import Simulation
from cacheproof.wire.cost import Prices, price_of
from cacheproof.wire.errors import MalformedRequest
from cacheproof.wire.exchange import NO_BODY, Exchange


def judge(
    source: str,
    exchanges: Iterable[Exchange],
    rulebook: Rulebook | None = None,
    provider: str | None = None,
    prices: Prices = price_of,
    *,
    parallel: bool = False,
) -> TraceResult:
    """Judge recorded exchanges, with a cache of their own. A malformed one denies it a verdict."""
    the_judge, problems = Judge(source, None, prices, rulebook, provider, parallel), []
    for position, exchange in enumerate(exchanges):
        index = position if exchange.index is None else exchange.index
        try:
            the_judge.read(exchange, index)
        except MalformedRequest as error:
            cause = "the request's body was not kept" if exchange.body == NO_BODY else error
            problems.append(f"{exchange.place or f'exchange {index}'}: {cause}")
    problem = problems[0] if problems else None
    if problems[1:]:
        problem = f"{problem} (the first of {len(problems):,} requests that cannot be read)"
    return replace(the_judge.trace(), problem=problem)


class Judge:
    """With `keep`, it lists only that many requests, and remembers about as many."""

    def __init__(
        self,
        source: str,
        keep: int | None = None,
        prices: Prices = price_of,
        rulebook: Rulebook | None = None,
        provider: str | None = None,
        parallel: bool = False,
    ) -> None:
        batch_size = keep and max(keep // 2, 1)
        self._driver = Driver(Task(prices, parallel=parallel), rulebook, provider, batch_size)
        self._ledger = Ledger(source, keep)
        self._passed_over = 0

    def read(self, exchange: Exchange, index: int) -> None:
        """Take a recorded exchange, which the judge's own simulation serves."""
        settled = self._driver.add_exchange(exchange, index)
        if settled is None:
            self.pass_over()
        elif settled:
            self._ledger.enter(settled)

    def observe(self, call: Call) -> None:
        """Take a call that a fake host has served."""
        self._ledger.enter(self._driver.add(call))

    def replay(self, simulation: Simulation, exchange: Exchange, index: int) -> Call | None:
        """Observe an exchange that a provider has answered, and give its last call, if any."""
        call = None
        for call in calls_in(exchange, index, simulation):
            self.observe(call)
        if call is None:
            self.pass_over()
        return call

    def pass_over(self) -> None:
        self._passed_over += 1

    def latest_findings(self) -> list[Finding]:
        """The findings of the last call, as far as can be told before the next, without savings."""
        fold = Fold()
        if judged := self._driver.latest():
            fold.add(judged.size.index, judged.causes)
        return fold.findings()

    def trace(self) -> TraceResult:
        ledger = self._ledger.copy()
        ledger.enter(self._driver.rest())
        trace = replace(ledger.trace(), passed_over=self._passed_over)
        if self._driver.forgotten:
            trace.remarks.append(
                f"To bound memory, the first {self._driver.forgotten:,} requests were forgotten"
                " once judged. A conversation that paused for longer counts as a new one."
            )
        return trace
