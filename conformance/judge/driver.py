"""Takes a stream of calls through the judge's stages. It alone knows about time and memory.

A call is accounted for and given its parent as it arrives. The rest waits, because a later request
can show that it was a fork or a summary call. So calls are taken in batches: when one is full, the
judging of the batch before it begins, and the one before that is given out and forgotten. A call
without a body needs no later one, and is judged at once.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.conformance import workers
from cacheproof.conformance.judge import sizes
from cacheproof.conformance.judge.account import Account, Accountant
from cacheproof.conformance.judge.batches import batch_items
from cacheproof.conformance.judge.cause import Cause
from cacheproof.conformance.judge.judged import Judged, Size
from cacheproof.conformance.judge.lifetimes import KeepAlive
from cacheproof.conformance.judge.links import Linker
from cacheproof.conformance.judge.links.relations import Linked
from cacheproof.conformance.judge.pricing import paid_for
from cacheproof.conformance.judge.replay import ChanceMisses
from cacheproof.conformance.judge.sent import Sent
from cacheproof.conformance.judge.verdicts import Task, Verdict, first_verdict, verdicts_on
from cacheproof.conformance.result import TokenClasses
from cacheproof.fakes.cache.call import Call
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.fakes.cache.simulation import Simulation
from cacheproof.wire.cost import beyond_a_read
from cacheproof.wire.errors import MalformedRequest
from cacheproof.wire.exchange import Exchange
from cacheproof.wire.formats.billing import read_response

BATCH_BYTES = 32_000_000
_REQUEST_BYTES = 2000
_BLOCK_BYTES = 24
"""About what the judge keeps for each request, and for each block of it, apart from the text."""
_LOOK_BACK = 4
"""Steps before the latest call that `Driver.latest` looks at."""


class _Arrival(Struct, frozen=True):
    linked: Linked
    place: str
    by_size: Judged | None
    """The verdict on a fragment, or on a call that returns to a forgotten conversation."""


class Driver:
    """`batch_size` also ends a batch after so many calls."""

    def __init__(
        self,
        task: Task,
        rulebook: Rulebook | None = None,
        provider: str | None = None,
        batch_size: int | None = None,
    ) -> None:
        rulebook = rulebook or Rulebook()
        self._task, self._batch_size = task, batch_size
        self._simulation = Simulation(rulebook, provider)
        self._scopes = sizes.Scopes(rulebook, provider, task.prices)
        self._sizes = sizes.SizeJudge()
        self._accountant, self._linker = Accountant(), Linker()
        self._keep_alive = KeepAlive() if task.other_lifetimes else None
        self._judging: list[_Arrival] = []
        self._verdicts: Callable[[], list[Verdict]] = list
        """Gives the verdicts on that batch, and waits for them if it must. At first it has none."""
        self._waiting: list[_Arrival] = []
        self._filling: list[_Arrival] = []
        self._linked: dict[Sent, Linked] = {}
        self._count = self._bytes = 0
        self._forgotten_until = -math.inf
        self.misses = ChanceMisses()
        self.forgotten = 0
        """How many calls later ones can no longer be compared with."""
        self.memory_s: float | None = None
        """The shortest time after which a call was forgotten."""

    @property
    def forgot_sizes(self) -> bool:
        return self._sizes.threads.forgotten > 0

    def add_exchange(self, exchange: Exchange, index: int) -> list[Judged] | None:
        """Take a recorded exchange, and give the calls that it settles. None if it is no call."""
        place = exchange.place or f"exchange {index}"
        if "body" in exchange.unrecorded:
            if exchange.usage is None:
                read_response(exchange)
            size = self._scopes.size_of(exchange, index)
            return [self._sizes.add(size, exchange.labels, place)] if size else None
        calls = list(calls_in(exchange, index, self._simulation))
        return [judged for call in calls for judged in self.add(call, place)] if calls else None

    def add(self, call: Call, place: str = "") -> list[Judged]:
        """Take a call that has been served, and give the earlier ones that this settles."""
        is_full = self._bytes >= BATCH_BYTES or len(self._filling) == self._batch_size
        settled = self._next_batch(call) if is_full else []
        sent, served = Sent(self._count, call), not (call.refusal or call.failed)
        account = self._accountant.account(sent) if served else Account(TokenClasses())
        link = self._linker.link(sent, account) if served or call.refusal else None
        by_size = self._by_size(sent, place)
        self._linked[sent] = linked = Linked(sent, account, link)
        self._filling.append(_Arrival(linked, place, by_size))
        self.misses.add(call, account.tokens)
        self._count += 1
        self._bytes += account.new_bytes + _REQUEST_BYTES + _BLOCK_BYTES * len(sent.history)
        return settled

    def _by_size(self, sent: Sent, place: str) -> Judged | None:
        """The verdict on the call's size, if its body may not show what it continues."""
        call, name = sent.call, sent.call.hints.conversation
        if sent.is_fragment:
            size = replace(self._size_of(call), conversation=name and f"{name} {sent.head}")
            return self._sizes.add(size, call.labels, place)
        if name is None:
            return None
        judged = self._sizes.add(self._size_of(call), call.labels, place)
        is_forgotten = (call.ts or 0) - (judged.wait_s or 0) <= self._forgotten_until
        return judged if is_forgotten and judged.tokens.expired else None

    def rest(self) -> list[Judged]:
        """The calls that are not yet settled, as things stand. More calls may follow."""
        last = self._waiting + self._filling
        verdicts = self._verdicts_on(last)  # A worker may still be at the batch before.
        return self._all_judged(self._judging + last, self._verdicts() + verdicts)

    def latest(self) -> Judged | None:
        """The last call, as far as can be told before the next, and without a replay."""
        if not self._filling:
            return None
        thread = [self._filling[-1].linked]
        while (
            len(thread) <= _LOOK_BACK and (link := thread[0].link) and link.parent in self._linked
        ):
            thread.insert(0, self._linked[link.parent])
        return self._judged(self._filling[-1], first_verdict(thread))

    def _next_batch(self, call: Call) -> list[Judged]:
        judged = self._all_judged(self._judging, self._verdicts())
        work = partial(self._verdicts_on, self._waiting)
        self._verdicts = workers.begun(work, in_worker=self._task.needs_worker(len(self._waiting)))
        if self._judging:
            self._forget(self._judging, call)
        self._simulation.forget_idle_text()
        self._judging, self._waiting, self._filling = self._waiting, self._filling, []
        self._bytes = 0
        return judged

    def _forget(self, batch: list[_Arrival], now: Call) -> None:
        if self._keep_alive:  # The next batch to be given out may still continue this one.
            self._keep_alive.forget(self.forgotten)
        last = batch[-1].linked.sent
        self.forgotten, self._forgotten_until = last.number + 1, last.call.ts or -math.inf
        if (age_s := now.seconds_since(last.call)) is not None:
            self.memory_s = min(age_s, self.memory_s or age_s)
        self._accountant.forget(self.forgotten)
        self._linker.forget(self.forgotten)
        for arrival in batch:
            del self._linked[arrival.linked.sent]

    def _verdicts_on(self, batch: list[_Arrival]) -> list[Verdict]:
        if not batch:
            return []
        numbers = range(batch[0].linked.sent.number, batch[-1].linked.sent.number + 1)
        return verdicts_on(numbers, self._linked.values(), self.misses.rates(), self._task)

    def _all_judged(self, batch: list[_Arrival], verdicts: list[Verdict]) -> list[Judged]:
        calls = []
        for arrival, verdict in zip(batch, verdicts, strict=True):
            call, number = self._judged(arrival, verdict), arrival.linked.sent.number
            if self._keep_alive and not call.is_fragment:
                call = self._keep_alive.added(call, number, verdict.previous, verdict.lifetimes)
            calls.append(call)
        return calls

    def _judged(self, arrival: _Arrival, verdict: Verdict) -> Judged:
        sent, account, by_size = arrival.linked.sent, arrival.linked.account, arrival.by_size
        call, causes, has_parent = sent.call, verdict.causes, verdict.parent is not None
        if by_size and sent.is_fragment and not (has_parent or verdict.is_continued):
            has_peer = bool(call.usage.read and account.similar)
            return replace(by_size, call=call, is_fragment=True, has_peer=has_peer)
        size, tokens = self._size_of(call), account.tokens
        if by_size and not (sent.is_fragment or has_parent):
            tokens, causes = by_size.tokens, by_size.causes
        if causes:
            pays = {advice.cause.id: advice.cause.pays for advice, _ in verdict.savings}
            causes = [_priced(cause, size, pays.get(cause.id)) for cause in causes]
        repeats = tokens.new < tokens.total or any(x.head == sent.head for x in account.similar)
        return Judged(
            size,
            call.labels,
            arrival.place,
            tokens,
            lifetimes=None,
            causes=causes,
            parent=verdict.parent,
            wait_s=verdict.wait_s,
            basis=verdict.basis,
            in_thread=verdict.in_thread,
            call=call,
            savings=verdict.savings,
            has_peer=bool(account.similar) and repeats and not call.partial,
        )

    def _size_of(self, call: Call) -> Size:
        return Size(
            call.index,
            call.ts,
            self._scopes.scope_of(call.rules, call.prompt.model, call.host, call.account),
            call.usage,
            call.counted,
            call.hints.conversation,
            call.context,
            call.duration_s,
            *paid_for(call, self._task.prices),
        )


def calls_in(exchange: Exchange, index: int, simulation: Simulation) -> Iterator[Call]:
    """The model calls of a recorded exchange: none, one, or the items of a batch."""
    try:
        items = batch_items(exchange)
        for item in [exchange] if items is None else items:
            if call := simulation.replay(item, index):
                yield call if items is None else replace(call, batched=True)
    except MalformedRequest:
        if (exchange.status or 0) < 400:  # Otherwise the provider could not read it either.
            raise


def _priced(cause: Cause, size: Size, pays: bool | None) -> Cause:
    if size.price is None:
        return replace(cause, usd=None if cause.tokens else 0, pays=pays)
    return replace(cause, usd=beyond_a_read(cause.tokens or 0, size.usage, size.price), pays=pays)
