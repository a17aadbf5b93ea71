"""What calls with bodies would have cost with other lifetimes, as they were sent otherwise."""

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.conformance.judge.judged import Judged, Lifetimes
from cacheproof.conformance.judge.pricing import cost_of
from cacheproof.conformance.judge.repairs.marks import with_lifetime
from cacheproof.conformance.judge.replay import MissRates, as_reported, replay
from cacheproof.conformance.judge.sizes import SizeJudge
from cacheproof.conformance.judge.step import Step
from cacheproof.fakes.cache.call import Call
from cacheproof.wire.cost import Prices
from cacheproof.wire.usage import Usage


class Replayed(Struct, frozen=True, gc=False):
    """The change in a call's cost with each lifetime that a provider may offer."""

    one_hour: float | None = None
    five_minutes: float | None = None


def offers_an_hour(step: Step) -> bool:
    return "1h" in step.sent.call.rules.ttls


def replayed_lifetimes(
    steps: list[Step], batch: range, prices: Prices, rates: MissRates
) -> dict[int, Replayed]:
    """The changes for the steps in `batch` whose models offer an hour, by their numbers."""

    def changes(replayed: list[Step], ttl: str) -> dict[Step, float]:
        """How much more each step costs in a replay in which every breakpoint asks for `ttl`."""
        calls = [step.sent.call for step in replayed]
        plays = replay(calls), replay(with_lifetime(call, ttl) for call in calls)
        return {
            step: _more(call, as_reported(call, was, rates), as_reported(call, now, rates), prices)
            for step, call, was, now in zip(replayed, calls, *plays, strict=True)
            if step.sent.number in batch
        }

    # An hour reads more only where something expired, and five minutes less where an hour held.
    expiring = {step.job for step in steps if step.account.tokens.expired}
    long_lived = {step.job for step in steps if step.sent.call.predicted.write_long}
    hour = changes([step for step in steps if step.job in expiring], "1h")
    short = changes([step for step in steps if step.job in long_lived], "5m")
    return {
        step.sent.number: Replayed(
            hour[step] if step in hour else _surcharge(step.sent.call, prices), short.get(step, 0)
        )
        for step in steps
        if step.sent.number in batch and offers_an_hour(step)
    }


def _surcharge(call: Call, prices: Prices) -> float:
    return _more(call, call.usage, replace(call.usage, write_long=call.usage.write), prices)


def _more(call: Call, before: Usage, after: Usage, prices: Prices) -> float:
    if before == after:
        return 0
    more = cost_of(call, after, prices) - cost_of(call, before, prices)
    return more.in_tokens if more.usd is None else more.usd


class KeepAlive:
    """Prices keep-alive pings, which needs only the sizes of each thread."""

    def __init__(self) -> None:
        self._sizes = SizeJudge()
        self._threads: dict[int, str] = {}
        """The name of each call's thread, by the call's number."""

    def added(self, call: Judged, number: int, previous: int | None, replayed: Replayed) -> Judged:
        """The call with its `lifetimes`. `previous` is the number of the call that it continues."""
        thread = None if previous is None else self._threads.get(previous)
        self._threads[number] = thread = thread or str(number)
        size = replace(call.size, conversation=thread, counted=True)
        by_size = self._sizes.add(size, call.labels).lifetimes
        pings = by_size.keep_alive if by_size else None
        return replace(call, lifetimes=Lifetimes(replayed.one_hour, replayed.five_minutes, pings))

    def forget(self, before: int) -> None:
        self._threads = {number: name for number, name in self._threads.items() if number >= before}
