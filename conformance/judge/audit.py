"""The four stages in a row, over a stream of calls, in bounded memory.

A call is accounted for and linked as it arrives. It is explained and proven later, because a later
request can show that a divergence was a fork, or that a side call was a summary. So calls are taken
in batches: when one is full, the batch before it is settled, and the one before that is forgotten.
"""

from msgspec import Struct

from cacheproof.conformance.judge.account import Account, Accountant
from cacheproof.conformance.judge.explain import explain
from cacheproof.conformance.judge.links import Linker
from cacheproof.conformance.judge.loss import Loss
from cacheproof.conformance.judge.prove.longer_lifetime import HourReplay
from cacheproof.conformance.judge.prove.replay import Proof, Replay
from cacheproof.conformance.judge.sent import Sent
from cacheproof.conformance.judge.window import Link, Window
from cacheproof.conformance.result import TokenClasses
from cacheproof.fakes.cache.call import Call
from cacheproof.wire.usage import Usage

BATCH_BYTES = 32_000_000
_REQUEST_BYTES = 2000
_BLOCK_BYTES = 24
"""About what the judge keeps for each request, and for each block of it, apart from the text."""


class AuditedCall(Struct, frozen=True, kw_only=True):
    """All that is known of one call."""

    sent: Sent
    tokens: TokenClasses
    link: Link | None
    forks: bool
    compared: bool
    """It has something in common with an earlier request, and was held against it."""
    is_fragment: bool
    """Its log holds a small part of it, and no step with a history follows or precedes it."""
    losses: list[Loss]
    proof: Proof | None = None
    at_one_hour: Usage | None = None
    """The predicted usage if every breakpoint had asked for an hour. None if not yet known."""


class Audit:
    """A batch ends at `BATCH_BYTES`, after `batch_size` calls, or after `batch_s` seconds.

    `always_at_one_hour` replays the longer lifetime even where nothing was seen to expire, which
    finds the entries of forgotten requests too.
    """

    def __init__(
        self,
        batch_size: int | None = None,
        batch_s: float | None = None,
        always_at_one_hour: bool = False,
    ) -> None:
        self._hour, self._always_at_one_hour = HourReplay(), always_at_one_hour
        self._batch_size, self._batch_s = batch_size, batch_s
        self._window, self._accountant = Window(), Accountant()
        self._linker, self._replay = Linker(self._window), Replay(self._window)
        self._waiting: list[Sent] = []
        self._filling: list[Sent] = []
        self._count = self._bytes = self._settled = 0
        self.forgotten = 0
        """How many calls later ones can no longer be compared with."""

    def add(self, call: Call) -> list[AuditedCall]:
        """Take a call, and give the entries of the earlier ones that this settles, in order."""
        settled = self._next_batch() if self._is_full(call) else []
        sent = Sent(self._count, call)
        served = not (call.refusal or call.failed)
        account = self._accountant.account(sent) if served else Account(TokenClasses())
        link = self._linker.link(sent, account) if served or call.refusal else None
        self._window.add(sent, account, link)
        self._filling.append(sent)
        self._count += 1
        self._bytes += account.new_bytes + _REQUEST_BYTES + _BLOCK_BYTES * len(sent.history)
        return settled

    def rest(self) -> list[AuditedCall]:
        """The entries of the calls not yet settled, as things stand. It changes nothing."""
        batch = self._waiting + self._filling
        return self._entries(batch, self._replay.copy(), self._hour.copy())

    def latest(self) -> AuditedCall | None:
        """The last call's entry, as far as can be told before the next, and without a proof."""
        if not self._filling:
            return None
        return self._entry(self._filling[-1], explain(self._filling[-1], self._window), None, None)

    def _is_full(self, call: Call) -> bool:
        if not self._filling:
            return False
        by_size = self._batch_size and len(self._filling) >= self._batch_size
        by_time = (
            self._batch_s and (call.seconds_since(self._filling[0].call) or 0) >= self._batch_s
        )
        return bool(by_size or by_time or self._bytes >= BATCH_BYTES)

    def _next_batch(self) -> list[AuditedCall]:
        entries = self._entries(self._waiting, self._replay, self._hour)
        if self._settled > self.forgotten:
            self.forgotten = self._settled
            for stage in (self._accountant, self._linker, self._window, self._replay):
                stage.forget(self.forgotten)
        self._settled += len(self._waiting)
        self._waiting, self._filling, self._bytes = self._filling, [], 0
        return entries

    def _entries(self, batch: list[Sent], replay: Replay, hour: HourReplay) -> list[AuditedCall]:
        losses = {sent: explain(sent, self._window) for sent in batch}
        proofs = replay.prove(losses)
        expired = any(self._window.accounts[sent].tokens.expired for sent in batch)
        expired |= any(loss.repair == "hour" for own in losses.values() for loss in own)
        usages = hour.usages([sent.call for sent in batch], expired or self._always_at_one_hour)
        return [
            self._entry(sent, own, proofs.get(sent), usage)
            for (sent, own), usage in zip(losses.items(), usages, strict=True)
        ]

    def _entry(
        self, sent: Sent, losses: list[Loss], proof: Proof | None, hour: Usage | None
    ) -> AuditedCall:
        account, link = self._window.accounts[sent], self._window.link(sent)
        tokens = account.tokens
        if (link and link.by_usage) or (link is None and sent.is_fragment):
            tokens = _with_losses_by_usage(tokens, losses)
        repeats = tokens.new < tokens.total or any(old.head == sent.head for old in account.similar)
        alike = bool(account.similar) and repeats and not sent.call.partial
        if sent.is_fragment and not sent.call.usage.read:
            alike = False  # Too little of it is logged to show that nothing could be read.
        return AuditedCall(
            sent=sent,
            tokens=tokens,
            link=link,
            forks=self._window.forks(sent),
            compared=(alike or link is not None) and not sent.call.refusal,
            is_fragment=sent.is_fragment and not self._is_linked_by_body(sent),
            losses=losses,
            proof=proof,
            at_one_hour=hour,
        )

    def _is_linked_by_body(self, sent: Sent) -> bool:
        links = map(self._window.links.get, (sent, *self._window.successors(sent)))
        return any(link and not link.by_usage for link in links)


def _with_losses_by_usage(tokens: TokenClasses, losses: list[Loss]) -> TokenClasses:
    """Without a body, only the link can show that tokens were not new."""
    unread = tokens.total - tokens.read
    lost = min(sum(loss.tokens or 0 for loss in losses), unread)
    expired = lost if any(loss.code == "cache-expired" for loss in losses) else 0
    return TokenClasses(
        read=tokens.read, new=unread - lost, expired=expired, unexplained=lost - expired
    )
