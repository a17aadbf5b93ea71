"""The cache. It does no I/O and reads no clock: a request brings its own time.

An entry's key is a hash of all that came before it: the scope (provider, host, account, model,
partition and replica), each block, and each setting at the place where it takes effect.

Using it takes three steps: look up the longest entry, write the new ones, and count the usage.
A host with breakpoints does so at those only, and any other host after every block.
"""

import math
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.fakes.cache import followers
from cacheproof.fakes.cache.breakpoints import positions_of
from cacheproof.fakes.cache.call import NO_FAULT, InjectedFault, Lookup, ModelRequest
from cacheproof.fakes.cache.followers import Follower
from cacheproof.fakes.cache.rules import Rules
from cacheproof.fakes.cache.tokens import Sizes
from cacheproof.wire.codecs.json import text_of
from cacheproof.wire.prompt.model import Block, Section
from cacheproof.wire.usage import Usage

CAPACITY = 250_000
"""Entries. Near it the older half goes, as a real host evicts under load."""
_SWEEP_FROM = 4096
"""Entries. A smaller cache does not trouble to drop those that have expired."""
_FOLLOWER_CHARS = 64_000_000
"""The size of the blocks that are kept behind entries, the only text that the cache holds."""
_ROOMY = 0.75
"""The share of a limit above which live entries are dropped, once the expired ones are gone."""
_REPLY_SLACK = 1.2
"""The room for a reply is an estimate, so one that is this much larger still fits."""


class Lease(Struct, gc=False):
    """How long entries last. Those that follow each other and expire together share one.

    A request that repeats them all can then find and renew them in one step.
    """

    lifetime_s: float
    expires: float
    readable: float
    end: int = 0
    end_key: int = 0
    """The position and the key of the last entry that has this lease."""


class CacheEntry(Struct, gc=False):
    tokens: int
    lease: Lease
    reply_tokens: int = 0
    followers: list[Follower] = []


class Reach(Struct, frozen=True, gc=False):
    """How far into a prompt the entry that was found, or the longest that is kept, goes."""

    position: int = 0
    tokens: int = 0
    expires: float = math.inf
    long_write: int = 0
    """The tokens of this prefix that have just been written for the longer lifetime."""


_NOTHING = Reach()
Use = tuple[Usage, Reach, Reach, int]
"""The usage, what was found, what is kept, and the last position at which the host may write."""


class Keys:
    """The key of a request's entry at each position. That of position 0 is the scope's."""

    def __init__(self, request: ModelRequest, replica: int) -> None:
        prompt, rules = request.prompt, request.rules
        self._prefixes = prompt.outline.prefixes
        self._scope = hash((request.scope, replica, rules.entries == "prefix"))
        self._settings: list[tuple[int, str, str]] = []
        for name in sorted(prompt.settings):
            if name in rules.settings:
                start = prompt.start_of(Section[rules.settings[name].upper()])
                self._settings.append((start, name, text_of(prompt.settings[name].value)))

    def at(self, position: int) -> int:
        key = self._scope ^ self._prefixes[position]
        for start, name, value in self._settings:
            if start < position:
                key = hash((key, start, name, value))
        return key


class Cache:
    def __init__(self) -> None:
        self._entries: dict[int, CacheEntry] = {}
        self._last_end: CacheEntry | None = None
        self._sweep_at = _SWEEP_FROM
        self._follower_chars = 0
        self._origin: float | None = None
        self._now = 0.0
        """Seconds since the first request with a time. A request without one moves no clock."""
        self.evicted = False
        """Whether a live entry has been dropped, so that reads may be less than a host's."""

    def use(
        self, request: ModelRequest, sizes: Sizes, fault: InjectedFault = NO_FAULT
    ) -> tuple[Usage, Lookup]:
        """Read what there is of the request's prompt, and write what there is not."""
        self._last_end = None
        if request.rules.entries == "none":
            return Usage(sizes.total), Lookup()
        if request.ts is not None:
            self._origin = request.ts if self._origin is None else self._origin
            self._now = request.ts - self._origin
        self._make_room()
        use = self._everywhere if request.rules.entries == "prefix" else self._at_breakpoints
        usage, found, kept, marked_to = use(request, Keys(request, fault.replica), sizes, fault)
        return usage, Lookup(
            read_to=found.position,
            found_tokens=found.tokens,
            kept_to=kept.position,
            kept_tokens=kept.tokens,
            at=self._now,
            expires=kept.expires,
            marked_to=marked_to,
            fault=fault,
        )

    def add_reply(self, tokens: int) -> None:
        """The reply to the request that last used the cache has been generated."""
        if self._last_end:
            self._last_end.reply_tokens = tokens

    def _at_breakpoints(
        self, request: ModelRequest, keys: Keys, sizes: Sizes, fault: InjectedFault
    ) -> Use:
        rules = request.rules
        positions = positions_of(request.prompt, rules)
        found = _NOTHING if fault.miss else self._look_up_at(positions.lookups, keys, sizes, rules)
        kept = self._write_at(positions.writes, found, keys, sizes, rules, fault)
        usage = Usage(sizes.total, found.tokens, kept.tokens - found.tokens, kept.long_write)
        return usage, found, kept, max(positions.writes, default=0)

    def _look_up_at(
        self, positions: Iterator[int], keys: Keys, sizes: Sizes, rules: Rules
    ) -> Reach:
        """The longest entry at one of the positions. It is renewed."""
        for position in positions:
            if (key := keys.at(position)) in self._entries and (entry := self._live(key)):
                sizes.anchor(position, entry.tokens)
                return Reach(position, sizes.up_to(position), self._renew(entry.lease, rules))
        return _NOTHING

    def _write_at(
        self,
        ttls: dict[int, str | None],
        found: Reach,
        keys: Keys,
        sizes: Sizes,
        rules: Rules,
        fault: InjectedFault,
    ) -> Reach:
        """Write at each position that is large enough, and give the longest entry."""
        kept = found
        for position, ttl in ttls.items():
            tokens, lifetime_s = sizes.up_to(position), rules.lifetime_of(ttl)
            if tokens < rules.minimum:
                continue
            entry = self._keep(keys.at(position), tokens, self._lease(lifetime_s, fault))
            expires = self._renew(entry.lease, rules)
            if position > found.position:
                is_long = lifetime_s > rules.lifetime_s
                long_write = tokens - found.tokens if is_long else kept.long_write
                kept = Reach(position, tokens, expires, long_write)
        return kept

    def _everywhere(
        self, request: ModelRequest, keys: Keys, sizes: Sizes, fault: InjectedFault
    ) -> Use:
        rules, prompt = request.rules, request.prompt
        lifetime_s = rules.lifetime_of(prompt.mark.ttl if prompt.mark else prompt.ttl)
        scope = self._keep(keys.at(0), 0, self._lease(lifetime_s, NO_FAULT))
        scope.lease.expires = max(scope.lease.expires, self._now + lifetime_s)

        read_to = self._look_up_along(keys, len(prompt.blocks), rules)
        last = self._entries[keys.at(read_to)]
        sizes.anchor(read_to, last.tokens)
        found = _NOTHING if fault.miss else Reach(read_to, sizes.up_to(read_to))
        shared = sizes.up_to(read_to) + self._beyond(last, request, read_to, sizes)

        kept_to = marked_to = len(prompt.blocks)
        if prompt.mark or not rules.needs_marker_to_write:
            lease = self._lease(lifetime_s, fault)
            last = self._last_end = self._write_along(prompt.blocks, read_to, keys, sizes, lease)
        else:
            kept_to, marked_to = read_to, 0
        kept = Reach(kept_to, _readable(sizes.up_to(kept_to), rules, 0), last.lease.expires)

        read = 0 if fault.miss else _readable(shared, rules, sizes.total - shared)
        write = max(kept.tokens - read, 0) if rules.reports_writes else 0
        usage = Usage(sizes.total, read, write, write if lifetime_s > rules.lifetime_s else 0)
        return usage, found, kept, marked_to

    def _write_along(
        self, blocks: list[Block], read_to: int, keys: Keys, sizes: Sizes, fresh: Lease
    ) -> CacheEntry:
        """Write an entry after each block that was not read, and give the last entry."""
        last, lease = self._entries[keys.at(read_to)], replace(fresh)
        if read_to and last.lease == replace(fresh, end=read_to, end_key=keys.at(read_to)):
            lease = last.lease
        for position in range(read_to + 1, len(blocks) + 1):
            key = keys.at(position)
            self._add_follower(last, key, blocks[position - 1])
            last = self._keep(key, sizes.up_to(position), lease)
            if last.lease is lease:
                lease.end, lease.end_key = position, key
            else:
                lease = replace(fresh)
        return last

    def _look_up_along(self, keys: Keys, length: int, rules: Rules) -> int:
        """How many of a prompt's blocks are cached. Their entries are renewed."""
        found = 0
        while found < length and (entry := self._live(keys.at(found + 1))):
            lease = entry.lease
            on_the_way = lease.end <= length and keys.at(lease.end) == lease.end_key
            if not (on_the_way and lease.end_key in self._entries):
                lease = self._split(lease, keys, range(found + 1, length + 1))
            self._renew(lease, rules)
            found = lease.end
        return found

    def _split(self, lease: Lease, keys: Keys, positions: range) -> Lease:
        """A lease of their own for those of its entries that a prompt repeats."""
        front = replace(lease)
        for position in positions:
            entry = self._entries.get(key := keys.at(position))
            if entry is None or entry.lease is not lease:
                break
            entry.lease, front.end, front.end_key = front, position, key
        return front

    def _beyond(self, entry: CacheEntry, request: ModelRequest, position: int, sizes: Sizes) -> int:
        """Tokens shared after the last whole block: the start of the next, or the reply."""
        rest = request.prompt.blocks[position:]
        if not rest:
            return 0
        if request.rules.covers_reply and entry.reply_tokens and rest[0].role == "assistant":
            end = next((n for n, block in enumerate(rest) if block.role != "assistant"), len(rest))
            room = sizes.total - sizes.up_to(position) - sizes.estimate_from(position + end)
            # A reply that does not fit came back without its reasoning, and so matches nothing.
            return min(entry.reply_tokens, room) if entry.reply_tokens <= _REPLY_SLACK * room else 0
        if not entry.followers:
            return 0
        start, length = followers.longest_start(entry.followers, rest[0], self._live, self._kept)
        whole = sizes.up_to(position + 1) - sizes.up_to(position)
        return whole * start // max(length, 1)

    def _live(self, key: int) -> CacheEntry | None:
        entry = self._entries.get(key)
        return entry if entry and entry.lease.readable <= self._now < entry.lease.expires else None

    def _kept(self, key: int) -> bool:
        return key in self._entries and self._now < self._entries[key].lease.expires

    def _renew(self, lease: Lease, rules: Rules) -> float:
        """Renew the lease if the rules say so, and return when it expires."""
        if rules.renews:
            lease.expires = self._now + lease.lifetime_s
        return lease.expires

    def _lease(self, lifetime_s: float, fault: InjectedFault) -> Lease:
        # Traces give whole seconds and are not always in order, so no delay means none at all.
        readable = self._now + fault.write_delay_s if fault.write_delay_s else -math.inf
        return Lease(lifetime_s, self._now + lifetime_s, readable)

    def _keep(self, key: int, tokens: int, lease: Lease) -> CacheEntry:
        """An entry that is still there keeps the lifetime that it was written with."""
        entry = self._entries.get(key)
        if entry is None or entry.lease.expires <= self._now:
            entry = self._entries[key] = CacheEntry(tokens, lease)
        return entry

    def _add_follower(self, entry: CacheEntry, key: int, block: Block) -> None:
        followers.add(entry.followers, (key, block))
        self._follower_chars += block.size

    def _make_room(self) -> None:
        has_much_text = self._follower_chars > _FOLLOWER_CHARS
        if len(self._entries) <= min(self._sweep_at, CAPACITY) and not has_much_text:
            return
        live = [item for item in self._entries.items() if item[1].lease.expires > self._now]
        if len(live) > CAPACITY * _ROOMY:
            live = sorted(live, key=lambda item: item[1].lease.expires)[len(live) // 2 :]
            self.evicted = True
        self._entries = dict(live)
        self._sweep_at = max(2 * len(live), _SWEEP_FROM)
        if has_much_text:
            self._drop_followers()

    def _drop_followers(self) -> None:
        """Drop the expired followers, or else all. Whole blocks still match without them."""
        self._follower_chars = 0
        for entry in self._entries.values():
            entry.followers = [each for each in entry.followers if each[0] in self._entries]
            self._follower_chars += sum(block.size for _, block in entry.followers)
        if self._follower_chars > _FOLLOWER_CHARS * _ROOMY:
            self._follower_chars, self.evicted = 0, True
            for entry in self._entries.values():
                entry.followers = []


def _readable(shared: int, rules: Rules, added: int) -> int:
    """How many of the shared tokens the host reads, when the request adds `added` more."""
    waived = rules.tail_read_after is not None and added >= rules.tail_read_after
    tokens = max(shared - (0 if waived else rules.unread_tail), 0)
    return tokens - tokens % rules.step if shared >= rules.minimum else 0
