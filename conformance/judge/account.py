"""Stage 1, account: put every token of a request in one class. No conversation is guessed.

A prefix tree of blocks gives the longest prefix that was sent before. Behind it, blocks and
sentences lead to the earlier requests that had them, and the text is measured against those.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from itertools import islice
from operator import attrgetter

from msgspec import Struct

from cacheproof.conformance.judge import text
from cacheproof.conformance.judge.sent import Sent, size_of
from cacheproof.conformance.result import TokenClasses
from cacheproof.fakes.cache.breakpoints import positions_of
from cacheproof.fakes.cache.call import Call
from cacheproof.fakes.cache.tokens import Sizes
from cacheproof.wire.codecs.json import text_of
from cacheproof.wire.prompt.model import Block
from cacheproof.wire.prompt.outline import Outline
from cacheproof.wire.sequences import shared_length

RUNNING_S = 2
"""How long a request is taken to have run, where its log does not say."""
_SCOPES = 8
"""A prefix is looked for under this many of the latest models and accounts."""
_SAMPLED = 8
"""One sentence in this many is remembered. All are looked up, so any longer passage is found."""
_EDGE = text.SHORTEST_SENTENCE
"""This much of each end of a text counts as a sentence too."""


class Overlap(Struct, frozen=True):
    """What a request has in common with an earlier one."""

    source: Sent
    blocks: int
    """The length of their common prefix."""
    intact: int
    """The tokens of that prefix, with the start of the first block that differs."""
    behind: int
    """The tokens that both have behind it."""

    @property
    def tokens(self) -> int:
        return self.intact + self.behind


class Account(Struct, frozen=True):
    tokens: TokenClasses
    overlap: Overlap | None = None
    """With the request that has the most in common, of those to the same model and account."""
    similar: tuple[Sent, ...] = ()
    """The requests that may have the most in common with it."""
    new_bytes: int = 0
    """The size of the blocks that had not been sent before."""


class Claim(Struct):
    """The prefixes and blocks that one request was the last to send."""

    sent: Sent
    lost: list[int] = []
    """Those of its own that later requests have sent since."""


class Passage(Struct, eq=False):
    """The text of a block, and the latest request that sent it or a version with another value."""

    words: str
    sent: Sent


class Senders(Struct, frozen=True):
    """Who has sent some blocks before, as far as the index knows."""

    likeliest: list[Sent]
    """The two requests that sent the most of them."""
    of_whole_blocks: set[Sent]
    size: int
    """That of all the blocks of which anyone has sent a part."""


class Index:
    """The latest request to one model and account that sent each prefix, block and sentence."""

    def __init__(self) -> None:
        self.claims: dict[int, Claim] = {}
        """By the hash of a prefix or of a block's content."""
        self._claimants: set[int] = set()
        """The numbers of the requests whose claims were not taken over."""
        self.sentences: dict[int, Passage] = {}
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

    def appended_from(self, sent: Sent) -> int:
        """Where its last reply starts, if an earlier request had just the history before that.

        Otherwise, its end. What a step appends is new, whatever has changed in front of it.
        """
        asked, end = sent.history[: sent.last_reply.start], len(sent.prompt.blocks)
        claim = self.claims.get(asked[-1]) if asked else None
        is_next_step = claim is not None and claim.sent.history == asked
        return end - len(sent.history) + len(asked) if is_next_step else end

    def senders_of(self, blocks: list[Block], sent: Sent) -> Senders:
        """Look these blocks of `sent` up, and remember their sentences."""
        votes: defaultdict[Sent, int] = defaultdict(int)
        of_whole_blocks, size = set(), 0
        fresh: dict[int, Passage] = {}
        for block in blocks:
            if claim := self.claims.get(block.content_hash):
                votes[claim.sent] += block.size
                of_whole_blocks.add(claim.sent)
            elif shares := self._shares_in(text_of(block.value), sent, fresh):
                for sender, share in shares.items():
                    votes[sender] += int(block.size * share)
            else:
                continue
            size += block.size
        self.sentences.update(fresh)
        votes.pop(sent, None)  # It may hold two versions of one text.
        return Senders(sorted(votes, key=lambda each: -votes[each])[:2], of_whole_blocks, size)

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
        if gone := {number for number in self._claimants if number < before}:
            self._claimants -= gone
            self.claims = {k: c for k, c in self.claims.items() if c.sent.number not in gone}
        self.sentences = {k: p for k, p in self.sentences.items() if p.sent.number >= before}


class Accountant:
    def __init__(self) -> None:
        self._indexes: dict[tuple[str | None, ...], Index] = {}
        """The one that was used last comes last."""

    def account(self, sent: Sent) -> Account:
        call, blocks = sent.call, sent.prompt.blocks
        if not blocks:
            return Account(_classes(sent, None, None))
        own = self._index_of(call)
        known, source = own.longest(sent.prompt.outline)
        longest, nearest = known, source
        for index in islice(reversed(self._indexes.values()), 1, _SCOPES):
            if (found := index.longest(sent.prompt.outline))[0] > longest:
                longest, nearest = found

        repeated = known if source and known == len(source.prompt.blocks) else 0
        if source and source.history and longest == repeated:
            # It only appends to an earlier request, so nothing in it follows a difference.
            was_read = known == call.lookup.read_to
            intact = call.lookup.found_tokens if was_read else call.sizes().up_to(known)
            overlaps, similar = [Overlap(source, known, intact, 0)], [source]
        else:
            end = max(own.appended_from(sent), longest)
            senders = own.senders_of(blocks[known:end], sent)
            others = filter(None, (source or own.latest, nearest))
            similar = list(dict.fromkeys([*senders.likeliest, *others]))
            overlaps = _overlaps(sent, end, similar, senders, source, nearest)
        in_scope = [each for each in overlaps if each.source is not nearest or nearest is source]
        account = Account(
            tokens=_classes(sent, _longest(overlaps), _fullest(overlaps)),
            overlap=_fullest(in_scope),
            similar=tuple(similar),
            new_bytes=size_of([b for b in blocks[known:] if b.content_hash not in own.claims]),
        )
        own.add(sent, repeated)
        return account

    def forget(self, before: int) -> None:
        """Forget the requests whose numbers are below `before`."""
        self._indexes = {
            place: index
            for place, index in self._indexes.items()
            if index.latest and index.latest.number >= before
        }
        for index in self._indexes.values():
            index.forget(before)

    def _index_of(self, call: Call) -> Index:
        place = call.rules.provider, call.host, call.account, call.prompt.model
        self._indexes[place] = self._indexes.pop(place) if place in self._indexes else Index()
        return self._indexes[place]


def _overlaps(
    sent: Sent,
    end: int,
    similar: list[Sent],
    senders: Senders,
    source: Sent | None,
    nearest: Sent | None,
) -> list[Overlap]:
    """`source` has sent its longest prefix to this model and account, and `nearest` to any.

    Once one sender has all the text that is known, only those two can have more.
    """
    sizes, overlaps, all_found = sent.call.sizes(), [], False
    for other in sorted(similar, key=senders.of_whole_blocks.__contains__, reverse=True):
        is_sender = other in senders.likeliest and not all_found
        is_elsewhere = other is nearest and other is not source
        has_passages = is_sender or is_elsewhere or _may_quote(sent, other)
        if has_passages or other is source or not all_found:
            overlap, shared = _overlap(sent, end, other, sizes, has_passages)
            overlaps.append(overlap)
            all_found |= is_sender and shared + text.SHORTEST_RUN >= senders.size
    return overlaps


def _may_quote(sent: Sent, other: Sent) -> bool:
    """`sent` may be a side call that holds the conversation `other` as a transcript.

    The index cannot show that, since it does not keep the sentences of steps that only append.
    """
    return sent.head != other.head and bool(other.last_reply) and not sent.last_reply


def _overlap(
    sent: Sent, end: int, source: Sent, sizes: Sizes, has_passages: bool
) -> tuple[Overlap, int]:
    """What two requests share, and how many bytes of that are behind their common prefix.

    Only with `has_passages` are unequal blocks searched.
    """
    was, now = source.prompt.outline, sent.prompt.outline
    prefix = was.shared_with(now)
    old, new, intact = was.blocks[prefix:], now.blocks[prefix:end], sizes.up_to(prefix)
    if not old or not new:
        return Overlap(source, prefix, intact, 0), 0
    had = set(was.contents[prefix : len(was.blocks)])
    shared = size_of([block for block in new if block.content_hash in had])
    if has_passages:
        shared += text.size(text.shared_text(*text.unmatched(old, new)))
    start = 0
    if old[0].role == new[0].role and old[0].content_hash != new[0].content_hash:
        first = text_of(new[0].value)
        start = text.size(first[: shared_length(text_of(old[0].value), first)])
    rest = now.sizes[len(now.blocks)] - now.sizes[prefix]
    tokens_a_byte = (sizes.up_to(len(now.blocks)) - intact) / max(rest, 1)
    behind = int(max(shared - start if has_passages else shared, 0) * tokens_a_byte)
    return Overlap(source, prefix, intact + int(start * tokens_a_byte), behind), shared


def _longest(overlaps: list[Overlap]) -> Overlap | None:
    return max(overlaps, key=attrgetter("intact", "source.number"), default=None)


def _fullest(overlaps: list[Overlap]) -> Overlap | None:
    return max(overlaps, key=attrgetter("tokens", "source.number"), default=None)


def _classes(sent: Sent, longest: Overlap | None, fullest: Overlap | None) -> TokenClasses:
    """Split a prompt's tokens into classes, which follow each other in this order:

    read | could have been read | intact, but with no live entry | behind a change | new
    """
    call = sent.call
    total, read = call.usage.total, call.usage.read
    if longest is None or fullest is None:
        return TokenClasses(read=read, new=total - read)
    readable = max(call.predicted.read, read)
    intact = min(max(longest.intact, readable), total)
    repeated = min(max(fullest.tokens, intact), total)
    reason, covered = _why_unread(sent, longest) if intact > readable else ("unmarked", 0)
    covered = min(max(covered, readable), intact)
    classes = defaultdict(int, unmarked=intact - covered, behind_change=repeated - intact)
    classes[reason] += covered - readable
    if readable > read:
        classes["not_ready" if was_running(longest, call) else "unexplained"] += readable - read
    return TokenClasses(read=read, new=total - repeated, **classes)


def _why_unread(sent: Sent, overlap: Overlap) -> tuple[str, int]:
    """The class of an intact prefix that was not read, and how far the source's entries reached."""
    call, earlier = sent.call, overlap.source.call
    if sent.setup != overlap.source.setup:
        reason = "behind_change" if call.scope == earlier.scope else "elsewhere"
        return reason, overlap.intact
    if call.lookup.at >= earlier.lookup.expires:
        reason = "expired"
    elif earlier.lookup.fault.write_delay_s and was_running(overlap, call):
        reason = "not_ready"
    elif call.lookup.fault.miss or call.lookup.fault.replica != earlier.lookup.fault.replica:
        reason = "unexplained"
    else:
        return "unmarked", 0
    if earlier.rules.entries == "prefix":
        return reason, min(overlap.intact, earlier.lookup.kept_tokens)
    tokens = call.sizes().up_to(last_entry(earlier, overlap.blocks))
    return reason, tokens if tokens >= call.rules.minimum else 0


def last_entry(call: Call, position: int) -> int:
    """The last place up to `position` at which the call read an entry or asked for one."""
    places = (call.lookup.read_to, *positions_of(call.prompt, call.rules).writes)
    return max((place for place in places if place <= position), default=0)


def was_running(overlap: Overlap, call: Call) -> bool:
    """Whether the source was still writing the shared prefix when `call` was sent.

    It was not if `call` continues it, because `call` then holds its reply.
    """
    earlier, wait_s = overlap.source.call, call.seconds_since(overlap.source.call)
    answered = overlap.blocks == len(earlier.prompt.blocks) < len(call.prompt.blocks)
    writing = 2 * earlier.usage.read < overlap.intact
    running = wait_s is not None and wait_s < (earlier.duration_s or RUNNING_S)
    return running and writing and not answered
