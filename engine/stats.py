"""Sums up telemetry files and diagnostics logs, ours and those of OpenCode's plugins."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field

from cacheproof.engine.diagnostics import records
from cacheproof.engine.diagnostics.chain import forgotten_early
from cacheproof.engine.policy.resolver import resolve
from cacheproof.engine.telemetry import TELEMETRY_VERSION
from cacheproof.wire.errors import InputError
from cacheproof.wire.prices import Prices, price_of

Count = Annotated[int, Meta(ge=0, le=2**53)]
Key = tuple[str | None, str | None, str | None]
"""Session, provider and model."""

_DESERVES_REVIEW = ("version-range", "creator-baseline", "unknown")
# Times the input price: OpenAI's twelve hours, and everyone else's one hour.
_LONG_WRITE_PRICE = defaultdict(lambda: 2.0, gpt56=2.5)


class Row(Struct, kw_only=True):
    """Token counts are as providers reported them."""

    session: str | None = None
    provider: str | None = None
    model: str | None = None
    requests: int = 0
    read: int = 0
    write: int = 0
    write_long: int = 0
    uncached: int = 0
    hit_rate: float | None = None
    """Tokens read from the cache over all prompt tokens."""
    usd_saved: float | None = None
    """Against no caching, at list prices, less the premium on writes. None without a price."""
    prefix_changes: Counter[str] = field(default_factory=Counter)
    miss_reasons: Counter[str] = field(default_factory=Counter)
    """The provider's reasons, for the replies that read nothing."""
    reasons_despite_read: Counter[str] = field(default_factory=Counter)
    short_gaps: int = 0
    compactions: int = 0

    @property
    def prompt(self) -> int:
        return self.read + self.write + self.uncached


class Review(Struct, frozen=True):
    provider: str | None
    model: str | None
    policy: str | None
    match: str


class Stats(Struct, kw_only=True):
    schema: int = 1
    sessions: list[Row]
    models: list[Row]
    total: Row
    review: list[Review]
    warnings: list[str]


class _Telemetry(Struct, rename="camel"):
    kind: Literal[
        "usage",
        "prefix-observation",
        "prefix-change",
        "reasoning-integrity",
        "cache-options",
        "boundary",
        "policy-resolution",
        "compaction",
        "telemetry-error",
    ]
    sid: str | None = None
    provider: str | None = None
    model: str | None = None
    policy: str | None = None
    read: Count | None = None
    write: Count = 0
    write_long: Count = 0
    input: Count = 0
    messages: Count = 1
    dimensions: list[str] = []
    match_kind: str = ""
    is_neutral: bool = False


class Tally:
    """Takes files one after another. A reply that several of them tell of is counted once."""

    def __init__(self) -> None:
        self.records = 0
        self._telemetry: defaultdict[Key, Row] = defaultdict(Row)
        self._diagnosed: defaultdict[Key, Row] = defaultdict(Row)
        self._replies: dict[str, records.Record] = {}
        self._usage_lines: set[int] = set()
        self._latest: dict[str | None, Key] = {}
        self._review: dict[Review, None] = {}
        self.warnings: list[str] = []

    def read(self, name: str, lines: Iterable[tuple[int, bytes]]) -> None:
        """Take a file's lines with their numbers. A bad line is a warning, and the rest counts."""
        for number, line in lines:
            try:
                remarks = (self._line(text.decode(errors="replace")) for text in line.splitlines())
                self.warnings += [f"{name}:{number}: {remark}" for remark in remarks if remark]
            except InputError as error:
                raise InputError(f"line {number}: {error}") from None
            except (ValueError, RecursionError) as error:
                cause = "cut off, or not JSON" if isinstance(error, json.JSONDecodeError) else error
                self.warnings.append(f"{name}:{number}: left out: {cause}")

    def stats(self, prices: Prices = price_of) -> Stats:
        for reply in self._replies.values():
            before = self._replies.get(reply.previous_message_id or "")
            self._diagnosed[_key_of(reply)].short_gaps += forgotten_early(reply, before)
        keys = [*{**self._telemetry, **self._diagnosed}]
        rows = [_priced(self._merged(key), prices) for key in keys]
        by_model: defaultdict[Key, list[Row]] = defaultdict(list)
        for row in rows:
            by_model[None, row.provider, row.model].append(row)
        return Stats(
            sessions=rows,
            models=[_sum(key, group) for key, group in by_model.items()],
            total=_sum((None, None, None), rows),
            review=list(self._review),
            warnings=self.warnings,
        )

    def _line(self, line: str) -> str | None:
        if line.startswith("{") and f'{records.PREFIX}{{"' not in line:
            value = json.loads(line)
            if "kind" in value or "sid" in value:
                _refuse_newer(value, TELEMETRY_VERSION)
                self._add_telemetry(msgspec.convert(value, _Telemetry, strict=False), hash(line))
                return None
            line = str(value.get("message") or value.get("msg"))  # a logger that writes JSON
        if (payload := records.payload_in(line)) is None:
            return None  # A log has other lines too.
        _refuse_newer(payload, records.VERSION)
        reply = msgspec.convert(payload, records.Record)
        self._add_reply(reply)
        return reply.disagreement()

    def _add_telemetry(self, record: _Telemetry, fingerprint: int) -> None:
        self.records += 1
        # Some records name no model. They belong to the one that their session last used.
        key = (record.sid, record.provider, record.model)
        key = self._latest[record.sid] = key if record.model else self._latest.get(record.sid, key)
        if record.kind == "usage" and fingerprint not in self._usage_lines:
            if record.read is None:
                raise ValueError("a usage record needs `read`")
            self._usage_lines.add(fingerprint)
            row = self._telemetry[key]
            row.requests += record.messages
            row.read += record.read
            row.write += record.write
            row.write_long += min(record.write_long, record.write)
            row.uncached += record.input
        elif record.kind == "prefix-change":
            self._telemetry[key].prefix_changes.update(record.dimensions)
        elif record.kind == "compaction":
            self._telemetry[key].compactions += 1
        elif record.kind == "policy-resolution" and (
            record.is_neutral or record.match_kind in _DESERVES_REVIEW
        ):
            review = Review(record.provider, record.model, record.policy, record.match_kind)
            self._review[review] = None

    def _add_reply(self, reply: records.Record) -> None:
        self.records += 1
        if self._replies.setdefault(reply.message_id, reply) is not reply:
            return
        row = self._diagnosed[_key_of(reply)]
        row.requests += 1
        row.read += int(reply.cache_read)
        row.write += int(reply.cache_creation)
        row.write_long += int(min(reply.ephemeral_1h_tokens, reply.cache_creation))
        row.uncached += int(reply.input_tokens)
        if reply.miss_reason:
            # A read is a fact. A reason is an opinion, and one that an appended turn can earn.
            reasons = row.reasons_despite_read if reply.cache_read else row.miss_reasons
            reasons[reply.miss_reason] += 1

    def _merged(self, key: Key) -> Row:
        """Both kinds of file count the same replies, so the tokens come from the fuller one."""
        telemetry, diagnosed = self._telemetry[key], self._diagnosed[key]
        fuller = max(diagnosed, telemetry, key=lambda row: row.prompt)
        return msgspec.structs.replace(
            _sum(key, [fuller]),
            prefix_changes=telemetry.prefix_changes,
            compactions=telemetry.compactions,
            miss_reasons=diagnosed.miss_reasons,
            reasons_despite_read=diagnosed.reasons_despite_read,
            short_gaps=diagnosed.short_gaps,
        )


def _key_of(reply: records.Record) -> Key:
    return reply.session_id, "anthropic", reply.requested_model or reply.model


def _refuse_newer(record: dict[str, Any], known: int) -> None:
    if isinstance(version := record.get("v"), int) and version > known:
        raise InputError(f"version {version} is newer than {known}; upgrade cacheproof to read it")


def _priced(row: Row, prices: Prices) -> Row:
    if row.model and (price := prices(row.provider or "", row.model)):
        long_write = price.input * _LONG_WRITE_PRICE[resolve(row.provider, row.model).policy]
        paid = (
            row.read * price.read
            + (row.write - row.write_long) * price.write
            + row.write_long * long_write
        )
        row.usd_saved = (row.read + row.write) * price.input - paid
    return row


def _sum(key: Key, rows: list[Row]) -> Row:
    total = Row(session=key[0], provider=key[1], model=key[2])
    for name in (
        "requests",
        "read",
        "write",
        "write_long",
        "uncached",
        "short_gaps",
        "compactions",
    ):
        setattr(total, name, sum(getattr(row, name) for row in rows))
    for row in rows:
        total.prefix_changes += row.prefix_changes
        total.miss_reasons += row.miss_reasons
        total.reasons_despite_read += row.reasons_despite_read
    savings = [row.usd_saved for row in rows if row.usd_saved is not None]
    total.usd_saved = sum(savings) if savings else None
    total.hit_rate = total.read / total.prompt if total.prompt else None
    return total
