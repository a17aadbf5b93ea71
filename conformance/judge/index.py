"""Who has sent a prefix, a block or a sentence before. The account looks its sources up here."""

from bisect import bisect_left
from collections import Counter, defaultdict

from msgspec import Struct

from cacheproof.conformance.judge import text
from cacheproof.conformance.judge.sent import Sent
from cacheproof.wire.codecs.json import text_of
from cacheproof.wire.prompt.model import Block
from cacheproof.wire.prompt.outline import Outline

_SAMPLED = 8
"""One sentence in this many is remembered. All are looked up, so any longer passage is found."""
_EDGE = text.SHORTEST_SENTENCE
"""This much of each end of a text counts as a sentence too."""
_TURNS = 12
"""How many requests of other agents may pass a text on before one agent has it again."""


class Claim(Struct):
    """The prefixes and blocks that one request was the last to send."""

    sent: Sent
    lost: list[int] = []
    """Those of its own that later requests have sent since."""


class Passage(Struct, eq=False):
    """The text of a block, and the latest request that sent it or a version with another value."""

    words: str
    sent: Sent


class Index:
    """The latest request to one model and account that sent each prefix, block and sentence."""

    def __init__(self) -> None:
        self.claims: dict[int, Claim] = {}
        """By the hash of a prefix or of a block's content."""
        self._claimants: set[int] = set()
        """The numbers of the requests whose claims were not taken over."""
        self.sentences: dict[int, Passage] = {}
        self._sources: dict[Sent, Sent] = {}
        """The request from which each had the most text."""
        self.latest: Sent | None = None

    def longest(self, outline: Outline) -> tuple[int, Sent | None]:
        """How many blocks of a prompt were sent before as a prefix, and by whom."""
        prefixes, end = outline.prefixes, len(outline.blocks) + 1
        length = bisect_left(prefixes, True, 1, end, key=lambda key: key not in self.claims) - 1
        return length, self.claims[prefixes[length]].sent if length else None

    def add(self, sent: Sent, repeated: int) -> None:
        """Make `sent` the latest sender of its prefixes and blocks.

        If its first `repeated` blocks are a whole earlier request, it takes over that request's
        claim, so that a long history is not entered again at every step.
        """
        outline, end = sent.prompt.outline, len(sent.prompt.blocks)
        claim = self.claims[outline.prefixes[repeated]] if repeated else Claim(sent)
        added = *outline.prefixes[repeated + 1 : end + 1], *outline.contents[repeated:end]
        keys = [*claim.lost, *added]
        self._claimants.discard(claim.sent.number)
        self._claimants.add(sent.number)
        claim.sent, claim.lost, self.latest = sent, [], sent
        for key in keys:
            if (earlier := self.claims.get(key, claim)) is not claim:
                earlier.lost.append(key)
            self.claims[key] = claim

    def answered_by(self, sent: Sent) -> Sent | None:
        """An earlier request whose history is just what stands before the last reply of `sent`."""
        asked = sent.history[: sent.last_reply.start]
        claim = self.claims.get(asked[-1]) if asked else None
        return claim.sent if claim and claim.sent.history == asked else None

    def senders_of(self, blocks: list[Block], sent: Sent) -> list[Sent]:
        """The two requests that sent the most of these blocks, and the agent's own before them.

        The blocks' sentences are remembered.
        """
        votes: defaultdict[Sent, int] = defaultdict(int)
        fresh: dict[int, Passage] = {}
        for block in blocks:
            if claim := self.claims.get(block.content_hash):
                votes[claim.sent] += block.size
                continue
            for sender, share in self._shares_in(text_of(block.value), sent, fresh).items():
                votes[sender] += int(block.size * share)
        self.sentences.update(fresh)
        votes.pop(sent, None)  # It may hold two versions of one text.
        senders = sorted(votes, key=lambda sender: -votes[sender])[:2]
        if senders:
            self._sources[sent] = senders[0]
            senders += self._own_source(sent)
        return senders

    def _own_source(self, sent: Sent) -> list[Sent]:
        """The last request with its head that had its text, where agents take turns at one text."""
        source = sent
        for _ in range(_TURNS):
            if source not in self._sources:
                break
            source = self._sources[source]
            if source.head == sent.head:
                return [source]
        return []

    def _shares_in(self, words: str, sent: Sent, fresh: dict[int, Passage]) -> dict[Sent, float]:
        """About how much of a text each request has sent. Its keys go into `fresh`."""
        edges = [hash(words[:_EDGE]), hash(words[-_EDGE:])]
        for known in filter(None, map(self.sentences.get, edges)):
            if text.differ_by_a_value(known.words, words):
                # Its sentences are known, so it takes them over in one step.
                sender, known.words, known.sent = known.sent, words, sent
                return {sender: 1}
        prints = text.fingerprints(words)
        fresh.update(dict.fromkeys(prints[::_SAMPLED] + edges, Passage(words, sent)))
        senders = [known.sent for known in filter(None, map(self.sentences.get, prints + edges))]
        if not senders:
            return {}
        weight = _SAMPLED / (len(prints) + len(edges))
        return {sender: min(hits * weight, 1) for sender, hits in Counter(senders).items()}

    def forget(self, before: int) -> None:
        self._sources = {new: old for new, old in self._sources.items() if old.number >= before}
        if gone := {number for number in self._claimants if number < before}:
            self._claimants -= gone
            self.claims = {k: c for k, c in self.claims.items() if c.sent.number not in gone}
        self.sentences = {k: p for k, p in self.sentences.items() if p.sent.number >= before}
