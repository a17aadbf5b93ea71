"""How long to wait: after a failed attempt, and between calls once a rate limit has been met."""

import math
import re
from contextlib import suppress
from email.utils import parsedate_to_datetime

BACKOFF_S = (0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 60, 60, 60, 120, 120, 120)
"""The least wait before each retry: eleven minutes in all."""
LONGEST_WAIT_S = 900
"""A host that asks for a longer wait has a daily limit, so the run halts and can be resumed."""

_WAIT_IN_BODY = re.compile(
    r"(?:retryDelay\W+|(?:retry|try again) (?:in|after) )"
    r"(?:(\d+) ?h(?:ours?)? ?)?(?:(\d+) ?m(?:in(?:ute)?s?)?(?![a-z]) ?)?(?:(\d+(?:\.\d+)?) ?s)?",
    re.IGNORECASE,
)
"""Hours, minutes and seconds, as in `47s`, `5 minutes` or `1h12m30.5s`."""
_BRIEF_S = 10
_SLOW_GAP_S = 5
_WINDOW_S = 60
_LONGEST_GAP_S = 30
_MARGIN, _EASING = 1.1, 0.99


def asked_wait_s(header: str, body: str, now: float) -> float:
    """The longest wait that a reply names. `Retry-After` gives seconds or a date."""
    waits = [
        3600 * float(hours or 0) + 60 * float(minutes or 0) + float(seconds or 0)
        for hours, minutes, seconds in _WAIT_IN_BODY.findall(body)
    ]
    with suppress(ValueError):
        waits.append(float(header))
    with suppress(ValueError, OverflowError):
        waits.append(parsedate_to_datetime(header).timestamp() - now)
    return max([0, *filter(math.isfinite, waits)])


class Pacer:
    """Spreads the wait that a rate limit imposed over the calls that the host allowed before it.

    Three calls and then a minute of 429s become a call every 20 seconds, plus a margin. The gap
    then shrinks a little with each call, in case the limit has gone.
    """

    def __init__(self) -> None:
        self.gap_s = 0.0
        self._last_sent = 0.0
        self._calls = 0

    @property
    def next_at(self) -> float:
        return self._last_sent + self.gap_s

    def answered(self, sent: float, limited_s: float) -> None:
        """A call went through at `sent`, after the rate limit had held it for `limited_s`."""
        # A brief 429 may be chance, unless a strict limit has already slowed the run.
        brief_s = 0 if self.gap_s > _SLOW_GAP_S else _BRIEF_S
        if limited_s > brief_s and self._calls:
            share_s = min(limited_s, _WINDOW_S) / self._calls
            self.gap_s = min((self.gap_s + share_s) * _MARGIN, _LONGEST_GAP_S)
            self._calls = 0
        else:
            self.gap_s *= _EASING
        self._last_sent = sent
        self._calls += 1
