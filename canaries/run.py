"""A run: one or more canaries on one target, under one budget."""

import datetime
from collections.abc import Sequence
from typing import Any, Protocol

import httpx

from cacheproof.canaries.api_keys import Access
from cacheproof.canaries.budget import UNKNOWN_USD_PER_MILLION, Budget
from cacheproof.canaries.caller import (
    Caller,
    Inconclusive,
    OutOfBudget,
    ProgressListener,
    RunHalted,
    Time,
    UnfitHost,
)
from cacheproof.canaries.client import ProviderClient
from cacheproof.canaries.experiments import diagnostics, granularity, lifetime, miss_rate, ttl_1h
from cacheproof.canaries.journal import Journal
from cacheproof.canaries.prober import Prober
from cacheproof.canaries.records import Plan, Record, Source, Spend
from cacheproof.canaries.target import CanaryTarget, is_local
from cacheproof.fakes.host import Host
from cacheproof.fakes.interception import transport
from cacheproof.wire.errors import InputError

ALL = "all"


class Canary(Protocol):
    """A module that holds one experiment."""

    @property
    def RECORD(self) -> type[Record]: ...

    def why_unsupported(self, target: CanaryTarget, /) -> str | None:
        """Why it cannot run on this target."""

    def plan(self, target: CanaryTarget, /) -> Plan: ...

    def probe(self, prober: Prober, /) -> None:
        """Make the calls."""

    def conclude(self, record: Any, target: CanaryTarget, /) -> bool:
        """Fill in what the record's samples prove, and say whether that is a measurement."""


CANARIES: dict[str, Canary] = {
    "granularity": granularity,
    "miss-rate": miss_rate,
    "diagnostics": diagnostics,
    "lifetime": lifetime,
    "ttl-1h": ttl_1h,
}
"""The quick ones come first."""


def plan_records(name: str, target: CanaryTarget, simulated: bool, note: str = "") -> list[Record]:
    """A record with a plan for each canary that `name` stands for."""
    chosen = list(CANARIES.values()) if name == ALL else [CANARIES[name]]
    # Under `all`, a canary that the provider has no use for is left out. A bad option is not.
    for canary in [lifetime] if name == ALL else chosen:
        if reason := canary.why_unsupported(target):
            raise InputError(reason)
    url = target.endpoint.url
    source: Source = "local" if is_local(url) else "live"
    return [
        canary.RECORD(
            source="simulated" if simulated else source,
            date=datetime.datetime.now(datetime.UTC).date(),
            provider=target.options.provider,
            model=target.model,
            url=url,
            note=note,
            plan=canary.plan(target),
        )
        for canary in chosen
        if not canary.why_unsupported(target)
    ]


def overrun(records: Sequence[Record], budget: Budget) -> str | None:
    """Why the plans may not start, if they need more than the budget."""
    needs = budget.shortfall(sum((record.plan.needs for record in records), Spend()))
    why = "the plan does not fit the budget"
    if budget.usd_per_million == UNKNOWN_USD_PER_MILLION:
        why += f" at the ${UNKNOWN_USD_PER_MILLION} a million tokens assumed of an unknown price"
    return needs and f"{why}: it needs {needs}"


def execute(records: Sequence[Record], target: CanaryTarget, caller: Caller, seed: int) -> bool:
    """Fill in the records. False if the run was halted, and so can be resumed."""
    for done, record in enumerate(records, 1):
        stop: BaseException | None = None
        try:
            CANARIES[record.canary].probe(Prober(caller, target, record, seed))
        except (Inconclusive, RunHalted, OSError, KeyboardInterrupt) as error:
            stop = error
        cause = "" if stop is None else str(stop) or "interrupted"
        halted = isinstance(stop, RunHalted | OSError | KeyboardInterrupt)
        _conclude(record, target, cause, complete=not halted or isinstance(stop, OutOfBudget))
        if halted or isinstance(stop, UnfitHost):
            for skipped in records[done:]:
                skipped.reason = cause
            return not halted
    return True


def _conclude(record: Record, target: CanaryTarget, cause: str, complete: bool) -> None:
    """Set the record's outcome.

    `cause` is what stopped the canary early, if anything did. Only a `complete` record can count as
    measured.
    """
    if any(sample.simulated for sample in record.samples):
        record.source = "simulated"
    if CANARIES[record.canary].conclude(record, target) and complete:
        record.outcome, record.reason = "measured", record.reason or cause
    else:
        record.outcome = "inconclusive" if record.spent.calls else "not-run"
        record.reason = cause or record.reason or "chance could not be ruled out"
        record.checks = []


def simulate(
    records: Sequence[Record],
    target: CanaryTarget,
    budget: Budget,
    host: Host,
    journal: Journal | None = None,
    progress: ProgressListener = lambda record, wait_s, cause: None,
) -> bool:
    """Run on a fake host, whose clock does the waiting."""
    time, journal = Time(host.clock.now, host.clock.advance), journal or Journal()
    with httpx.Client(transport=transport(host)) as http:
        client = ProviderClient(target, Access(target, None), http, time.now)
        caller = Caller(target, client, time, budget, journal, progress)
        return execute(records, target, caller, journal.seed)
