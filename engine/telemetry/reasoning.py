"""Whether a client replays reasoning as the model wrote it. Nothing is ever repaired."""

from collections import Counter
from collections.abc import Iterable

from xxhash import xxh3_64_intdigest

_REMEMBERED = 5000


class ReasoningTrail:
    """Hashes of what the last request replayed, followed by those of its reply."""

    def __init__(self) -> None:
        self._known: list[int] = []

    def replied(self, texts: Iterable[str]) -> None:
        self._known = (self._known + _hashes(texts))[-_REMEMBERED:]

    def check(self, texts: list[str]) -> list[str]:
        """The faults in the reasoning that a request replays, each reported only once.

        Dropping reasoning is not a fault.
        """
        known = self._known
        self._known = sent = _hashes(texts[-_REMEMBERED:])
        if sent == known:
            return []
        # A model may well think the same thing twice, so only surplus copies are the client's.
        written, replayed = Counter(known), Counter(sent)
        surplus = {part for part, count in replayed.items() if count > max(written[part], 1)}
        source = iter(known)
        faults = {
            "reasoning_duplicate_detected": bool(surplus),
            "reasoning_reordered": not all(
                part in source for part in sent if part in written and part not in surplus
            ),
            "reasoning_modified": bool(replayed.keys() - written and written.keys() - replayed),
        }
        return [reason for reason, found in faults.items() if found]


def _hashes(texts: Iterable[str]) -> list[int]:
    return [xxh3_64_intdigest(text.encode()) for text in texts if text]
