"""The bill: what the prompts of a log cost, why, and what each fix would save.

It has no cost model of its own. The judge accounts for each call, prices it and replays it with
its repairs. `tally` and `timeline` add that up.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from cacheproof.bill.ledger import BillLedger, Span
from cacheproof.bill.record import Bill
from cacheproof.conformance.judge.driver import Driver
from cacheproof.conformance.judge.judged import Judged
from cacheproof.conformance.judge.ledger import EVICTED
from cacheproof.conformance.judge.verdicts import Task
from cacheproof.conformance.traces.records import Notes
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.wire.cost import Prices, price_of
from cacheproof.wire.errors import MalformedRequest
from cacheproof.wire.exchange import Exchange

_HOUR_S = 3600


def bill(
    exchanges: Iterable[Exchange],
    by: str = "model",
    rulebook: Rulebook | None = None,
    provider: str | None = None,
    prices: Prices = price_of,
    span: Span | None = None,
    parallel: bool = False,
) -> Bill:
    """The bill for exchanges that are in time order and share one cache.

    Calls outside `span` are judged but not charged, since later calls may have read them.
    """
    driver = Driver(Task(prices, other_lifetimes=True, parallel=parallel), rulebook, provider)
    notes, ledger = Notes(), BillLedger(by, span)

    def enter(calls: Iterable[Judged]) -> None:
        for judged in calls:
            ledger.enter(judged)
            if judged.call and judged.call.after_eviction:
                notes.add_remark(EVICTED)

    for index, exchange in enumerate(exchanges):
        try:
            enter(driver.add_exchange(exchange, index) or ())
        except MalformedRequest as error:
            notes.add_problem(f"{exchange.place or f'exchange {index}'}: {error}")
    enter(driver.rest())
    forgot_early = driver.memory_s is not None and driver.memory_s < _HOUR_S
    forgetful = forgot_early or driver.forgot_sizes
    return replace(ledger.bill(driver.misses.rates()), forgetful=forgetful).with_notes(notes)
