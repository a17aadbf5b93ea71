"""Every call goes through here: it is waited for, paid for, retried and journalled."""

from collections import deque
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.canaries.budget import Budget, cost_of, worst_cost
from cacheproof.canaries.client import Probe, ProviderClient
from cacheproof.canaries.journal import Attempt, Journal
from cacheproof.canaries.records import Record, Sample, Spend
from cacheproof.canaries.retries import BACKOFF_S, LONGEST_WAIT_S, Pacer
from cacheproof.canaries.target import CanaryTarget


class RunHalted(Exception):
    """The whole run cannot go on. It can be resumed."""


class OutOfBudget(RunHalted):
    """The user's budget is spent. What the run has proven so far stands."""


class Inconclusive(Exception):
    """This canary can learn no more."""


class UnfitHost(Inconclusive):
    """No other canary would learn anything from this host either."""


class Time(Struct, frozen=True):
    now: Callable[[], float]
    """Wall time, which unlike a monotonic clock goes on while a laptop sleeps."""
    sleep: Callable[[float], None]
    """It may return early or late."""


ProgressListener = Callable[[Record, float, str], None]
"""Takes the record so far, the seconds until the next call, and the cause if that is a retry."""


class Caller:
    def __init__(
        self,
        target: CanaryTarget,
        client: ProviderClient,
        time: Time,
        budget: Budget,
        journal: Journal,
        progress: ProgressListener,
    ) -> None:
        self._target, self._client, self._time = target, client, time
        self._budget, self._journal, self._progress = budget, journal, progress
        self._earlier = deque(journal.earlier)
        self._spent = Spend()
        self._pacer = Pacer()

    def ask(self, record: Record, probe: Probe, not_before: float = 0) -> Sample:
        """Make the call, within the record's plan, and add its sample to the record."""
        charge = worst_cost(self._target, probe.tokens, probe.ttl, record.samples)
        used = sum(sample.total + sample.output for sample in record.samples)
        if len(record.samples) >= record.plan.calls or used + charge.tokens > record.plan.tokens:
            raise Inconclusive("the planned calls were used up before chance was ruled out")
        resumed = bool(self._earlier)
        sample = self._replay(record, probe) or self._send(
            record, probe, charge, not_before, disturbed=resumed
        )
        record.samples.append(sample)
        return sample

    def _replay(self, record: Record, probe: Probe) -> Sample | None:
        """The answer from before an interruption, if there was one."""
        charge = Spend()
        while self._earlier:
            line = self._earlier.popleft()
            if isinstance(line, Attempt):
                charge = line.charge
                self._pay(record, charge)
            elif (line.label, line.prefix, line.chars) == (probe.label, probe.prefix, probe.chars):
                self._pay(record, cost_of(self._target, line) - charge)
                return line
            else:
                raise RunHalted("the journal is of a run with other rules or another cacheproof")
        return None

    def _send(
        self, record: Record, probe: Probe, charge: Spend, not_before: float, disturbed: bool
    ) -> Sample:
        backoff, cause, limited_s = iter(BACKOFF_S), "", 0.0
        not_before = max(not_before, self._pacer.next_at)
        while True:
            if needs := self._budget.shortfall(self._spent + charge):
                raise OutOfBudget(f"the budget is spent: the next call alone needs {needs}")
            self._wait(record, not_before, cause)
            self._charge(record, charge)  # Beforehand, since a call that fails may be billed too.
            answer = self._client.attempt(probe)
            if isinstance(answer, Sample):
                self._pacer.answered(answer.sent, limited_s)
                sample = replace(answer, disturbed=disturbed, pace_s=round(self._pacer.gap_s, 2))
                self._journal.add(sample)
                self._pay(record, cost_of(self._target, sample) - charge)
                return sample
            if not answer.processed:
                self._charge(record, Spend(tokens=-charge.tokens, usd=-charge.usd))
            cause, least_s = answer.cause, next(backoff, None)
            if not answer.retryable or least_s is None:
                raise RunHalted(cause)
            delay_s = max(least_s, answer.asked_wait_s)
            if delay_s > LONGEST_WAIT_S:
                raise RunHalted(f"{cause}, and asks for a pause of {delay_s:.0f} seconds")
            if answer.rate_limited:
                limited_s += delay_s
            disturbed |= answer.processed
            not_before = self._time.now() + delay_s

    def _wait(self, record: Record, until: float, cause: str) -> None:
        while (left := until - self._time.now()) > 0:
            self._progress(record, left, cause)
            self._time.sleep(left)
        self._progress(record, 0, cause)

    def _charge(self, record: Record, charge: Spend) -> None:
        self._journal.add(Attempt(charge))
        self._pay(record, charge)

    def _pay(self, record: Record, cost: Spend) -> None:
        self._spent += cost
        record.spent += cost
