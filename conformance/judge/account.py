"""Stage 1, account: put every token of a request in one class. No conversation is guessed.

A prefix tree of blocks gives the longest prefix that was sent before. Behind it, blocks and
sentences lead to the earlier requests that had them, and the text is measured against those.
"""

from collections import defaultdict
from itertools import islice
from operator import attrgetter

from msgspec import Struct

from cacheproof.conformance.judge import text
from cacheproof.conformance.judge.index import Index
from cacheproof.conformance.judge.sent import Sent, size_of
from cacheproof.conformance.result import TokenClasses
from cacheproof.fakes.cache.breakpoints import positions_of
from cacheproof.fakes.cache.call import Call
from cacheproof.fakes.cache.tokens import Sizes
from cacheproof.wire.codecs.json import text_of
from cacheproof.wire.sequences import shared_length

RUNNING_S = 2
"""How long a request is taken to have run, where its log does not say."""
_SCOPES = 8
"""A prefix is looked for under this many of the latest models and accounts."""
_BY_PREFIX = attrgetter("intact", "source.number")
_BY_TOKENS = attrgetter("tokens", "source.number")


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
    """Every request that it was measured against."""
    new_bytes: int = 0
    """The size of the blocks that had not been sent before."""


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
            overlaps = [Overlap(source, known, intact, 0)]
        else:
            overlaps = _overlaps(sent, own, known, source, longest, nearest)
        in_scope = [each for each in overlaps if each.source is not nearest or nearest is source]
        account = Account(
            tokens=_classes(sent, _longest(overlaps), _fullest(overlaps)),
            overlap=_fullest(in_scope),
            similar=tuple([each.source for each in overlaps]),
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
    sent: Sent, index: Index, known: int, source: Sent | None, longest: int, nearest: Sent | None
) -> list[Overlap]:
    """With the requests that may have the most in common with it.

    `source` has sent its first `known` blocks to this model and account, and `nearest` has sent
    the first `longest` to any.
    """
    blocks, before = sent.prompt.blocks, index.answered_by(sent)
    # What a step appends is new, whatever has changed in front of it.
    appended = len(sent.history) - len(before.history) if before else 0
    end = max(len(blocks) - appended, longest)
    if before and before.last_reply:  # An opening alone may be anybody's.
        senders, others = [before], [source, nearest]
    else:
        senders = index.senders_of(blocks[known:end], sent)
        others = [source or index.latest, nearest]
    likely = [*senders, nearest] if longest > known else senders
    sizes = sent.call.sizes()
    return [
        _overlap(sent, end, other, sizes, other in likely or _may_quote(sent, other))
        for other in dict.fromkeys([*senders, *others])
        if other
    ]


def _may_quote(sent: Sent, other: Sent) -> bool:
    """`sent` may be a side call that holds the conversation `other` as a transcript.

    The index cannot show that, since it does not keep the sentences of steps that only append.
    """
    return sent.head != other.head and bool(other.last_reply) and not sent.last_reply


def _overlap(sent: Sent, end: int, source: Sent, sizes: Sizes, has_passages: bool) -> Overlap:
    """What its first `end` blocks share with `source`. `has_passages` searches unequal blocks."""
    was, now = source.prompt.outline, sent.prompt.outline
    prefix = was.shared_with(now)
    old, new, intact = was.blocks[prefix:], now.blocks[prefix:end], sizes.up_to(prefix)
    if not old or not new:
        return Overlap(source, prefix, intact, 0)
    gone, own = text.unmatched(old, new)
    shared = now.sizes[end] - now.sizes[prefix] - size_of(own)
    if has_passages:
        shared += text.size(text.shared_text(text.joined(gone), text.joined(own)))
    start = 0
    if old[0].role == new[0].role and old[0].content_hash != new[0].content_hash:
        first = text_of(new[0].value)
        start = text.size(first[: shared_length(text_of(old[0].value), first)])
    rest = now.sizes[len(now.blocks)] - now.sizes[prefix]
    tokens_a_byte = (sizes.up_to(len(now.blocks)) - intact) / max(rest, 1)
    behind = int(max(shared - start if has_passages else shared, 0) * tokens_a_byte)
    return Overlap(source, prefix, intact + int(start * tokens_a_byte), behind)


def _longest(overlaps: list[Overlap]) -> Overlap | None:
    return max(overlaps, key=_BY_PREFIX, default=None)


def _fullest(overlaps: list[Overlap]) -> Overlap | None:
    return max(overlaps, key=_BY_TOKENS, default=None)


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
