"""The cache. It does no I/O and reads no clock: a call brings its own time.

An entry's key is a hash of all that came before it: the scope (provider, model, replica and
partition), each block, and each setting at the place where it takes effect.
"""

from itertools import accumulate

from msgspec import Struct

from cacheproof.fakes.cache import breakpoints
from cacheproof.fakes.cache.call import NO_FAULT, InjectedFault, Lookup, ModelRequest
from cacheproof.fakes.cache.tokens import Sizes
from cacheproof.wire.codecs.json import text_of
from cacheproof.wire.prompt.diff import shared_length
from cacheproof.wire.prompt.model import Block, Section
from cacheproof.wire.usage import Usage

CAPACITY = 250_000
"""Entries. Past it the older half goes, as a real host evicts under load."""
_FOLLOWERS = 4
_FOLLOWER_CHARS = 64_000_000
_REPLY_SLACK = 1.2
"""The room for a reply is an estimate, so one that is this much larger still fits."""
_PLANS = {"markers": breakpoints.at_markers, "boundaries": breakpoints.at_boundaries}


class CacheEntry(Struct, gc=False):
    tokens: int
    lifetime_s: float
    expires: float
    readable: float
    reply_tokens: int = 0
    followers: tuple[tuple[int, Block], ...] = ()
    """The latest blocks that came next, and their keys, for a match that ends inside one."""


class Cache:
    def __init__(self) -> None:
        self._entries: dict[int, CacheEntry] = {}
        self._last_end: CacheEntry | None = None
        self._follower_chars = 0
        self._origin: float | None = None
        self._now = 0.0

    def use(
        self, request: ModelRequest, sizes: Sizes, fault: InjectedFault
    ) -> tuple[Usage, Lookup]:
        """Read what there is of the call's prompt, and write what there is not."""
        self._last_end = None
        if request.rules.entries == "none":
            return Usage(sizes.total), Lookup()
        self._make_room()
        use = self._everywhere if request.rules.entries == "prefix" else self._at_breakpoints
        return use(request, _digests(request, fault.replica), sizes, self._time_of(request), fault)

    def _time_of(self, request: ModelRequest) -> float:
        """Seconds since the first call that had a time. One without follows the last at once."""
        if request.ts is not None:
            self._origin = request.ts if self._origin is None else self._origin
            self._now = request.ts - self._origin
        return self._now

    def add_reply(self, tokens: int) -> None:
        """The reply to the call that last used the cache has been generated."""
        if self._last_end:
            self._last_end.reply_tokens = tokens

    def _make_room(self) -> None:
        if len(self._entries) > CAPACITY:
            by_expiry = sorted(self._entries.items(), key=lambda item: item[1].expires)
            self._entries = dict(by_expiry[len(by_expiry) // 2 :])
        if self._follower_chars > _FOLLOWER_CHARS:
            # They are the only text that the cache holds. Whole blocks still match without them.
            self._follower_chars = 0
            for entry in self._entries.values():
                entry.followers = ()

    def _live(self, key: int, now: float) -> CacheEntry | None:
        entry = self._entries.get(key)
        return entry if entry and entry.readable <= now < entry.expires else None

    def _keep(
        self, key: int, tokens: int, lifetime_s: float, now: float, fault: InjectedFault
    ) -> CacheEntry:
        """An entry that is still there keeps the lifetime that it was written with."""
        entry = self._entries.get(key)
        if entry is None or entry.expires <= now:
            # Traces give whole seconds and are not always in order, so no delay means none at all.
            readable = now + fault.write_delay_s if fault.write_delay_s else float("-inf")
            entry = self._entries[key] = CacheEntry(tokens, lifetime_s, now + lifetime_s, readable)
        return entry

    def _at_breakpoints(
        self,
        request: ModelRequest,
        digests: tuple[int, ...],
        sizes: Sizes,
        now: float,
        fault: InjectedFault,
    ) -> tuple[Usage, Lookup]:
        rules = request.rules
        plan = _PLANS[rules.entries](request.prompt, rules)
        read_to, kept = 0, {}
        for position in [] if fault.miss else sorted(plan.lookups, reverse=True):
            if entry := self._live(hash(digests[: position + 1]), now):
                read_to, kept = position, {position: entry}
                sizes.anchor(position, entry.tokens)
                break
        read = long_until = sizes.up_to(read_to)
        for position, ttl in plan.writes.items():
            if (tokens := sizes.up_to(position)) >= rules.minimum:
                lifetime_s = rules.lifetime_of(ttl)
                key = hash(digests[: position + 1])
                kept[position] = self._keep(key, tokens, lifetime_s, now, fault)
                if lifetime_s > rules.lifetime_s:
                    long_until = max(long_until, tokens)
        if rules.renews:
            for entry in kept.values():
                entry.expires = now + entry.lifetime_s
        kept_to = max(kept, default=0)
        usage = Usage(sizes.total, read, sizes.up_to(kept_to) - read, long_until - read)
        return usage, Lookup(
            read_to=read_to,
            kept_to=kept_to,
            kept_tokens=sizes.up_to(kept_to),
            at=now,
            expires=kept[kept_to].expires if kept else float("inf"),
            marked_to=max(plan.writes, default=0),
            faulted=fault != NO_FAULT,
        )

    def _everywhere(
        self,
        request: ModelRequest,
        digests: tuple[int, ...],
        sizes: Sizes,
        now: float,
        fault: InjectedFault,
    ) -> tuple[Usage, Lookup]:
        rules, prompt, blocks = request.rules, request.prompt, request.prompt.blocks
        ttl = prompt.mark.ttl if prompt.mark else prompt.ttl
        lifetime_s = rules.lifetime_of(ttl)
        keys = list(accumulate(digests, lambda before, digest: hash((before, digest))))
        last = self._keep(keys[0], 0, lifetime_s, now, NO_FAULT)
        last.expires = max(last.expires, now + lifetime_s)
        read_to = 0
        while read_to < len(blocks) and (entry := self._live(keys[read_to + 1], now)):
            last, read_to = entry, read_to + 1
            if rules.renews:
                entry.expires = now + entry.lifetime_s
        sizes.anchor(read_to, last.tokens)
        shared = sizes.up_to(read_to) + self._beyond(last, request, read_to, sizes, now)
        read = 0 if fault.miss else _readable(shared, request, sizes.total - shared)

        writes = bool(prompt.mark) or not rules.needs_marker_to_write
        kept_to = len(blocks) if writes else read_to
        for position in range(read_to + 1, kept_to + 1):
            follower = (keys[position], blocks[position - 1])
            self._follower_chars += blocks[position - 1].size
            last.followers = (follower, *last.followers[: _FOLLOWERS - 1])
            last = self._keep(keys[position], sizes.up_to(position), lifetime_s, now, fault)
        self._last_end = last if writes else None
        kept_tokens = _readable(sizes.up_to(kept_to), request, 0)
        write = max(kept_tokens - read, 0) if rules.reports_writes else 0
        usage = Usage(sizes.total, read, write, write if lifetime_s > rules.lifetime_s else 0)
        return usage, Lookup(
            read_to=0 if fault.miss else read_to,
            kept_to=kept_to,
            kept_tokens=kept_tokens,
            at=now,
            expires=last.expires,
            marked_to=len(blocks) if writes else 0,
            faulted=fault != NO_FAULT,
        )

    def _beyond(
        self, entry: CacheEntry, request: ModelRequest, position: int, sizes: Sizes, now: float
    ) -> int:
        """Tokens shared after the last whole block: the start of the next, or the reply."""
        rest = request.prompt.blocks[position:]
        if not rest:
            return 0
        if request.rules.covers_reply and entry.reply_tokens and rest[0].role == "assistant":
            end = next((n for n, block in enumerate(rest) if block.role != "assistant"), len(rest))
            room = sizes.total - sizes.up_to(position) - sizes.estimate_from(position + end)
            # A reply that does not fit came back without its reasoning, and so matches nothing.
            return min(entry.reply_tokens, room) if entry.reply_tokens <= _REPLY_SLACK * room else 0
        text = text_of(rest[0].value)
        starts = [
            shared_length(text_of(block.value), text)
            for key, block in entry.followers
            # The same block under another key was sent with other settings.
            if block.role == rest[0].role
            and block.cache_hash != rest[0].cache_hash
            and self._live(key, now)
        ]
        whole = sizes.up_to(position + 1) - sizes.up_to(position)
        return whole * max(starts, default=0) // max(len(text), 1)


def _readable(shared: int, request: ModelRequest, added: int) -> int:
    """How many of the shared tokens the host reads, when the request adds `added` more."""
    rules = request.rules
    waived = rules.tail_read_after is not None and added >= rules.tail_read_after
    tokens = max(shared - (0 if waived else rules.unread_tail), 0)
    return tokens - tokens % rules.step if shared >= rules.minimum else 0


def _digests(request: ModelRequest, replica: int) -> tuple[int, ...]:
    """The scope, then each block. A setting is mixed into the first block that it affects."""
    prompt, rules = request.prompt, request.rules
    partition = prompt.settings.get("cache_key") if rules.key_partitions else None
    scope = hash(
        (
            rules.provider,
            request.host,
            prompt.model,
            replica,
            partition and text_of(partition.value),
        )
    )
    digests = [block.cache_hash for block in prompt.blocks]
    for name, setting in prompt.settings.items():
        if name in rules.settings:
            start = prompt.start_of(Section[rules.settings[name].upper()])
            if start < len(digests):
                digests[start] ^= hash((name, text_of(setting.value)))
    return (scope, *digests)
