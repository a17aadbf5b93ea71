"""The bill: what the prompts of a log cost, why, and what each fix would save.

It has no cost model of its own. The judge's audit accounts for each call and replays it with its
repairs; `charges` prices what comes out, and `tally` and `timeline` add it up.
"""

from collections import deque
from collections.abc import Iterable, Iterator

from cacheproof.bill.ledger import BillLedger
from cacheproof.bill.record import Bill
from cacheproof.conformance.bursts import in_bursts
from cacheproof.conformance.judge import calls_in
from cacheproof.conformance.judge.audit import Audit
from cacheproof.conformance.judge.pricing import Pricing
from cacheproof.conformance.traces.records import Notes
from cacheproof.fakes.cache.call import Call
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.fakes.cache.simulation import Simulation
from cacheproof.wire.cost import Prices, price_of
from cacheproof.wire.errors import MalformedRequest
from cacheproof.wire.exchange import Exchange

_HOUR_S = 3600
_DENSE = (
    "To bound memory, some requests were forgotten within an hour. What later ones lost against"
    " them has no cause here. Bill each application's log by itself to see more."
)
_EVICTED = (
    "To bound memory, the simulated host forgot some cache entries, replies or reasoning. Later"
    " predictions are made without them."
)


def bill(
    exchanges: Iterable[Exchange],
    by: str = "model",
    rulebook: Rulebook | None = None,
    provider: str | None = None,
    prices: Prices = price_of,
) -> Bill:
    """The bill for exchanges that are in time order and share one cache."""
    simulation, notes = Simulation(rulebook or Rulebook(), provider), Notes()
    audit, ledger = Audit(batch_s=_HOUR_S, always_at_one_hour=True), BillLedger(by, Pricing(prices))
    places: deque[str] = deque()  # Where each call that the audit has not settled is logged.
    for call, place in in_bursts(_calls(in_bursts(exchanges), simulation, notes)):
        places.append(place)
        settled = audit.add(call)
        for entry in settled:
            ledger.enter(entry, places.popleft())
        if settled:
            simulation.forget_idle_text()
        if call.after_eviction:
            notes.add_remark(_EVICTED)
        if settled and audit.forgotten:
            remembered_s = call.seconds_since(settled[0].sent.call)
            if remembered_s is not None and remembered_s < _HOUR_S:
                notes.add_remark(_DENSE)
    for entry in audit.rest():
        ledger.enter(entry, places.popleft())
    return ledger.bill().with_notes(notes)


def _calls(
    exchanges: Iterable[Exchange], simulation: Simulation, notes: Notes
) -> Iterator[tuple[Call, str]]:
    """Each call, with its place in the logs. One that is malformed is noted."""
    for index, exchange in enumerate(exchanges):
        place = exchange.place or f"exchange {index}"
        try:
            for call in calls_in(exchange, index, simulation):
                yield call, place
        except MalformedRequest as error:
            notes.add_problem(f"{place}: {error}")
