"""Every call goes through here: it is waited for, paid for, retried and journalled."""

from collections import deque
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.canaries.budget import Budget, cost_of, worst_cost
from cacheproof.canaries.client import Client, Probe
from cacheproof.canaries.journal import Attempt, Journal
from cacheproof.canaries.records import Record, Sample, Spend
from cacheproof.canaries.target import CanaryTarget

_BACKOFF_S = (0.25, 0.5, 1, 2, 4, 8, 15)
_MAX_ATTEMPTS = 15
_LONGEST_RETRY_AFTER_S = 900


class RunHalted(Exception):
    """The whole run cannot go on. It can be resumed."""


class OutOfBudget(RunHalted):
    """A halt that was asked for, so what has been proven by then stands."""


class Inconclusive(Exception):
    """This canary can learn no more."""


class Time(Struct, frozen=True):
    now: Callable[[], float]
    """Wall time, which unlike a monotonic clock goes on while a laptop sleeps."""
    sleep: Callable[[float], None]
    """It may return early or late."""


Progress = Callable[[Record, float], None]
"""Is told of the record so far, and of the seconds until the next call."""


class Caller:
    def __init__(
        self,
        target: CanaryTarget,
        client: Client,
        time: Time,
        budget: Budget,
        journal: Journal,
        progress: Progress,
    ) -> None:
        self._target, self._client, self._time = target, client, time
        self._budget, self._journal, self._progress = budget, journal, progress
        self._earlier = deque(journal.earlier)
        self._spent = Spend()

    def ask(self, record: Record, probe: Probe, not_before: float = 0) -> Sample:
        """Make the call, within the record's plan, and add its sample to the record."""
        charge = worst_cost(self._target, probe.tokens, probe.ttl, record.samples)
        used = sum(sample.total + sample.output for sample in record.samples)
        if len(record.samples) >= record.plan.calls or used + charge.tokens > record.plan.tokens:
            raise Inconclusive("the planned calls were used up before chance was ruled out")
        attempted = bool(self._earlier)
        sample = self._replay(record, probe) or self._send(
            record, probe, charge, not_before, disturbed=attempted
        )
        self._pay(record, cost_of(self._target, sample) - charge)
        record.samples.append(sample)
        return sample

    def _replay(self, record: Record, probe: Probe) -> Sample | None:
        """The answer from before an interruption, if there was one."""
        while self._earlier:
            line = self._earlier.popleft()
            if isinstance(line, Attempt):
                self._pay(record, line.charge)
            elif (line.label, line.prefix, line.chars) == (probe.label, probe.prefix, probe.chars):
                return line
            else:
                raise RunHalted(
                    "the journal is of a run with other rules, or of another cacheproof"
                )
        return None

    def _send(
        self, record: Record, probe: Probe, charge: Spend, not_before: float, disturbed: bool
    ) -> Sample:
        backoff, attempts = iter(_BACKOFF_S), 0
        while True:
            attempts += 1
            if needs := self._budget.shortfall(self._spent + charge):
                raise OutOfBudget(f"the budget is spent: the next call alone needs {needs}")
            while (left := not_before - self._time.now()) > 0:
                self._progress(record, left)
                self._time.sleep(left)
            self._progress(record, 0)
            self._journal.add(Attempt(charge))
            self._pay(record, charge)  # Nobody can tell whether a failed call is billed.
            answer = self._client.attempt(probe)
            if isinstance(answer, Sample):
                sample = replace(answer, disturbed=disturbed)
                self._journal.add(sample)
                return sample
            asked = answer.retry_after_s
            delay = next(backoff, None) if asked is None else asked
            if not answer.passing or delay is None or attempts == _MAX_ATTEMPTS:
                raise RunHalted(answer.cause)
            if delay > _LONGEST_RETRY_AFTER_S:
                raise RunHalted(f"{answer.cause}, and asks for a pause of {delay:.0f} seconds")
            disturbed |= answer.reached_cache
            not_before = self._time.now() + delay

    def _pay(self, record: Record, cost: Spend) -> None:
        self._spent += cost
        record.spent += cost
