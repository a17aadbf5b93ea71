"""What recurs among the remembered requests, whatever their threads."""

from bisect import bisect_left
from collections import Counter, defaultdict

from cacheproof.conformance.judge.account import Account
from cacheproof.conformance.judge.sent import Sent

HABIT = 3
"""This many similar calls are a habit. Two, such as a question and its title, may be chance."""
_CONTINUED = 0.25
"""If this share of first requests is continued, a write's premium of a quarter pays."""
_NEIGHBOURS = 4


class Variety:
    """Whether `HABIT` different values have been seen under a key. It keeps no more than that."""

    def __init__(self) -> None:
        self._values: dict[int, tuple[object, ...]] = {}

    def add(self, key: int, value: object) -> None:
        known = self._values.get(key, ())
        if len(known) < HABIT and value not in known:
            self._values[key] = (*known, value)

    def is_habit(self, key: int) -> bool:
        return len(self._values.get(key, ())) >= HABIT


class Census:
    def __init__(self) -> None:
        self._keys: Counter[str] = Counter()
        self._by_head: defaultdict[int, list[Sent]] = defaultdict(list)
        self._settings, self._tools = Variety(), Variety()
        """The settings by head, and the names of the tools by system text."""
        self._repeaters: dict[Sent, Sent] = {}
        """The latest request that has more in common with a request than with any other."""
        self._uncontinued: set[Sent] = set()
        self._starts: Counter[int] = Counter()
        self._continued: Counter[int] = Counter()
        """These two are by head: the threads, and those that have a second step."""
        self._read: set[int] = set()
        """The last block of each entry that was read."""

    def add(self, sent: Sent, account: Account, parent: Sent | None) -> None:
        if parent is None:
            self._uncontinued.add(sent)
            self._starts[sent.head] += 1
        elif parent in self._uncontinued:
            self._uncontinued.remove(parent)
            self._continued[parent.head] += 1
        self._keys[_key_of(sent)] += 1
        if sent.head not in self._by_head:
            self._tools.add(sent.system, sent.tool_names)
        self._by_head[sent.head].append(sent)
        self._settings.add(sent.head, sent.settings)
        if account.overlap:
            self._repeaters[account.overlap.source] = sent
        if read_to := sent.call.lookup.read_to:
            self._read.add(sent.prompt.blocks[read_to - 1].content_hash)

    def repeats_key(self, sent: Sent) -> bool:
        """Another request has its cache key."""
        return self._keys[_key_of(sent)] > 1

    def repeater_of(self, sent: Sent) -> Sent | None:
        """A later request that has more in common with it than with any other."""
        return self._repeaters.get(sent)

    def opens_conversations(self, sent: Sent) -> bool:
        """Requests with its tools and system text often get a second step."""
        continued = self._continued[sent.head]
        return continued > 0 and continued >= _CONTINUED * self._starts[sent.head]

    def has_unique_head(self, sent: Sent) -> bool:
        return len(self._by_head.get(sent.head, ())) == 1

    def neighbours(self, sent: Sent) -> list[Sent]:
        """The few requests with its tools and system text that came just before or after it."""
        alike, place = self._among_its_head(sent)
        return (
            alike[max(place - _NEIGHBOURS, 0) : place] + alike[place + 1 : place + 1 + _NEIGHBOURS]
        )

    def was_read(self, sent: Sent) -> bool:
        """Some request read the longest entry that it left."""
        return sent.prompt.blocks[sent.call.lookup.kept_to - 1].content_hash in self._read

    def varies_settings(self, sent: Sent) -> bool:
        """Its tools and system text are sent with one setting after another."""
        return self._settings.is_habit(sent.head)

    def varies_tools(self, sent: Sent) -> bool:
        """Its system text is sent with one set of tools after another."""
        return self._tools.is_habit(sent.system)

    def previous_of_habit(self, sent: Sent) -> Sent | None:
        """The previous request with its tools and system text, if at least `HABIT` have those."""
        alike, place = self._among_its_head(sent)
        return alike[place - 1] if place and len(alike) >= HABIT else None

    def _among_its_head(self, sent: Sent) -> tuple[list[Sent], int]:
        """The requests with its tools and system text, and its place among them."""
        alike = self._by_head[sent.head]
        return alike, bisect_left(alike, sent.number, key=lambda each: each.number)


def _key_of(sent: Sent) -> str:
    key = sent.prompt.settings.get("cache_key")
    return str(key.value) if key else ""
