"""How far a live run has come, and how long it may still take."""

import time
from collections.abc import Sequence
from typing import TextIO

from cacheproof.canaries.records import Record
from cacheproof.reports.canaries.content import span
from cacheproof.reports.layout.console import clip
from cacheproof.reports.result.summary import count, dollars

_REDRAW_S, _LOG_S = 0.2, 60


class Ticker:
    """One line that a console redraws. A log gets it as each canary starts, and once a minute."""

    def __init__(self, records: Sequence[Record], stream: TextIO, width: int) -> None:
        self._records, self._stream, self._width = records, stream, width - 1
        self._shown: tuple[Record | None, float] = (None, 0)

    def __call__(self, record: Record, wait_s: float) -> None:
        now, console = time.time(), self._stream.isatty()
        if record is self._shown[0] and now - self._shown[1] < (_REDRAW_S if console else _LOG_S):
            return
        self._shown = (record, now)
        elapsed_s = now - record.samples[0].sent if record.samples else 0
        later_s = sum(r.plan.seconds for r in self._records if r is not record and not r.samples)
        left_s = max(record.plan.seconds - elapsed_s, wait_s) + later_s
        spent = record.spent
        cost = count(spent.tokens, "token") if record.plan.usd is None else dollars(spent.usd)
        line = f"{record.canary}: {count(spent.calls, 'call')}, {cost}; about {span(left_s)} left"
        line += f"; next call in {span(round(wait_s))}" if wait_s >= 1 else ""
        self._stream.write(f"\r{clip(line, self._width):{self._width}}" if console else f"{line}\n")
        self._stream.flush()

    def clear(self) -> None:
        if self._stream.isatty():
            self._stream.write(f"\r{'':{self._width}}\r")
