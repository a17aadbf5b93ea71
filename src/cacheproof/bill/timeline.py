"""Spend over time, in periods that grow longer as the log does."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import asdict

from cacheproof.bill.record import Period
from cacheproof.conformance.result import TokenClasses

MAX_PERIODS = 72
_LENGTHS_S = (1, 10, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 86_400)
"""Each divides the next, so periods can be joined. After the last, the length doubles."""


class SpendTimeline:
    def __init__(self) -> None:
        self.start: float | None = None
        self.end: float | None = None
        self.period_s = _LENGTHS_S[0]
        self._tokens: defaultdict[int, TokenClasses] = defaultdict(TokenClasses)
        self._usd: defaultdict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        """Tokens and dollars, by the start of their period."""

    def add(self, ts: float, tokens: TokenClasses, usd: dict[str, float]) -> None:
        self.start, self.end = min(ts, self.start or ts), max(ts, self.end or ts)
        while self.end // self.period_s - self.start // self.period_s >= MAX_PERIODS:
            self._lengthen()
        self._enter(ts, tokens, usd)

    def periods(self) -> list[Period]:
        """From the first to the last, with those in which nothing was sent."""
        if not self._tokens:
            return []
        starts = range(min(self._tokens), max(self._tokens) + 1, self.period_s)
        return [
            Period(
                start,
                tokens={name: size for name, size in asdict(self._tokens[start]).items() if size},
                usd={name: round(usd, 6) for name, usd in self._usd[start].items() if usd},
            )
            for start in starts
        ]

    def _enter(self, ts: float, tokens: TokenClasses, usd: Mapping[str, float]) -> None:
        start = int(ts // self.period_s) * self.period_s
        self._tokens[start] += tokens
        for name, amount in usd.items():
            self._usd[start][name] += amount

    def _lengthen(self) -> None:
        longer = (length for length in _LENGTHS_S if length > self.period_s)
        self.period_s = next(longer, 2 * self.period_s)
        shorter = [(start, self._tokens[start], self._usd[start]) for start in self._tokens]
        self._tokens.clear()
        self._usd.clear()
        for period in shorter:
            self._enter(*period)
