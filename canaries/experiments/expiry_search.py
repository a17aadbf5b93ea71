"""How long entries survive: a pool of prefixes, written early and each read once.

A read renews an entry, so no prefix serves twice. All entries age together, and any of them can be
read at any wait. One hit settles a wait, whereas it takes many misses to prove an expiry.
"""

import math
from collections.abc import Sequence

from cacheproof.canaries.caller import Inconclusive
from cacheproof.canaries.prober import CONTROL, Prober
from cacheproof.canaries.records import Bracketed, Sample
from cacheproof.canaries.statistics import HitBoundary, trials

WAIT = "wait"
FIRST_CONTROLS = 6
_SPARES = 8
_LATE = 1.1
"""An entry older than this multiple of the wait is kept for a longer wait."""
_SHORT_RUN_S = 60
"""If the cache is too small for a pool, a run no longer than this turns sequential by itself."""
_ROUNDING_S = 1e-4


def boundary_of(samples: Sequence[Sample], ttl: str | None) -> HitBoundary:
    found = trials(samples, CONTROL, WAIT)
    return HitBoundary.of(
        [(t.idle_s, t.hit) for t in found if t.sample.label == WAIT and t.sample.ttl == ttl]
        # A control that misses says how often the host misses, and nothing about expiry.
        + [(t.idle_s if t.hit else 0, t.hit) for t in found if t.sample.label == CONTROL]
    )


def expiry_of(samples: Sequence[Sample], ttl: str | None) -> float | None:
    """The idle time by which entries were gone. None unless the host still cached afterwards."""
    found = trials(samples, CONTROL, WAIT)
    own = [n for n, t in enumerate(found) if t.sample.label == WAIT and t.sample.ttl == ttl]
    still_caching = own and any(t.hit for t in found[own[-1] :])
    return boundary_of(samples, ttl).gone_by if still_caching else None


def bracket(record: Bracketed, ttl: str | None) -> None:
    """Set the record's `alive_s`, rounded down, and its `expired_s`, rounded up."""
    boundary, expired_s = boundary_of(record.samples, ttl), expiry_of(record.samples, ttl)
    if boundary.last_hit is not None:
        record.alive_s = math.floor(round(boundary.last_hit * 100, 3)) / 100
    if expired_s is not None:
        record.expired_s = math.ceil(round(expired_s * 100, 3)) / 100
        record.chance = boundary.chance


class EntryPool:
    def __init__(self, prober: Prober, ttl: str | None, waits: Sequence[float]) -> None:
        self.sequential = prober.target.options.sequential
        """Only one entry waits at a time, with no other call in between."""
        self._prober, self._ttl, self._waits = prober, ttl, waits
        self._unread: list[Sample] = []

    def survives(self, wait: float) -> bool:
        """Read entries of this age until one hits, or their expiry is certain."""
        prober = self._prober
        if wait <= prober.pause_s:
            return True  # No entry is readable this early, and the controls have lived longer.
        self.top_up(wait)
        while True:
            boundary = boundary_of(prober.samples, self._ttl)
            if (boundary.last_hit or 0) >= wait - _ROUNDING_S:
                return True
            if self._is_settled(boundary, wait):
                if expiry_of(prober.samples, self._ttl) is not None:
                    return False
                prober.controls()
            elif boundary.gone_by is None and boundary.wants_controls:
                prober.controls()
            elif not self.read_another(wait):
                self.top_up(wait)

    def read_another(self, wait: float) -> bool:
        """Read the oldest entry that is not past this age, if there is one."""
        candidates = self._young_enough(wait)
        if not candidates:
            return False
        oldest = candidates[0]
        self._unread.remove(oldest)
        self._prober.read(WAIT, oldest, oldest.received + wait)
        return True

    def top_up(self, wait: float) -> None:
        """Write entries for this wait and those after it, for as long as that delays no read."""
        prober, fresh = self._prober, self._young_enough(wait)
        waits_left = sum(each >= wait for each in self._waits)
        if len(fresh) >= (1 if self.sequential else 2 * waits_left + _SPARES - 2):
            return
        wanted = 1 if self.sequential else 3 * waits_left + _SPARES - len(fresh)
        alive_s = boundary_of(prober.samples, self._ttl).last_hit or 0
        deadline = prober.now + max(alive_s, self._waits[0]) / 2
        if fresh:
            deadline = min(deadline, fresh[0].received + wait - 4 * self._prober.latency_s)
        batch: list[Sample] = []
        while len(batch) < wanted and (prober.now < deadline or not (fresh or batch)):
            written = prober.write(WAIT, ttl=self._ttl)
            if not written.disturbed:
                batch.append(written)
        self._unread += self._uncrowded(batch)

    def _uncrowded(self, batch: list[Sample]) -> list[Sample]:
        """The unread rest of `batch`, once a read has shown that its oldest entries are there.

        A small cache evicts the oldest of a batch, which must not pass for an expiry.
        """
        prober, tries = self._prober, boundary_of(self._prober.samples, self._ttl).history.needed
        if len(batch) < 3:
            return batch
        for spent, written in enumerate(batch[:tries], 1):
            trial = prober.trial_of(
                prober.read("crowding", written, written.received + prober.pause_s)
            )
            if trial and trial.hit:
                return batch[spent:]
        if len(batch) < tries:
            return []
        if sum(self._waits) > _SHORT_RUN_S:
            raise Inconclusive("the host cannot keep many entries at once: use --sequential")
        self.sequential, self._unread = True, []
        return []

    def _is_settled(self, boundary: HitBoundary, wait: float) -> bool:
        """Whether the misses prove an expiry close enough to `wait`.

        Late reads prove only a later expiry, so up to `_SPARES` more are tried.
        """
        if boundary.gone_by is None:
            return False
        on_time = boundary.gone_by <= wait * _LATE + 3 * self._prober.latency_s
        return on_time or len(boundary.misses) >= boundary.history.needed + _SPARES

    def _young_enough(self, wait: float) -> list[Sample]:
        oldest = self._prober.now - wait * _LATE - self._prober.latency_s
        return [each for each in self._unread if each.received >= oldest]
