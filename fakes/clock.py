"""A host's time, which a client can move on without waiting."""

import math
import time


class Clock:
    """Wall time plus an offset. With `stopped_at`, it moves only when it is advanced."""

    def __init__(self, stopped_at: float | None = None) -> None:
        self._stopped_at = stopped_at
        self._offset = 0.0

    def now(self) -> float:
        return (time.time() if self._stopped_at is None else self._stopped_at) + self._offset

    def advance(self, seconds: float) -> None:
        if not 0 <= seconds < math.inf:
            raise ValueError(f"a clock only moves forward, by a finite time, not by {seconds}")
        self._offset += seconds
