"""A host's time, which a client can move on without waiting."""

import time

_CENTURY_S = 100 * 365 * 86_400


class Clock:
    """Wall time plus an offset. With `stopped_at`, it moves only when it is advanced."""

    def __init__(self, stopped_at: float | None = None) -> None:
        self._stopped_at = stopped_at
        self._offset = 0.0

    def now(self) -> float:
        return (time.time() if self._stopped_at is None else self._stopped_at) + self._offset

    def advance(self, seconds: float) -> None:
        if not 0 <= seconds <= _CENTURY_S - self._offset:
            raise ValueError(f"a clock only moves forward, by a century at most, not by {seconds}")
        self._offset += seconds
