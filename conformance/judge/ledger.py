"""The account of a trace: its requests, and their losses priced and folded into findings."""

import copy
from collections import deque

from msgspec.structs import replace

from cacheproof.conformance.codes import CODES
from cacheproof.conformance.judge.losses import losses_of
from cacheproof.conformance.judge.threads import Node
from cacheproof.conformance.result import Finding, RequestResult, TraceResult
from cacheproof.fakes.cache.call import Call
from cacheproof.wire.cost import Prices

_PARTIAL = "Some requests refer to a chain or a cached resource that the trace does not hold."
_ALL_SMALL = "No prompt was large enough to cache, so only the prefixes were checked."


def findings_of(node: Node, prices: Prices) -> list[Finding]:
    call, findings = node.call, []
    kept = min(node.parent.call.lookup.kept_tokens, call.predicted.total) if node.parent else 0
    unread = max(kept - call.predicted.read, 0)
    for loss in losses_of(node):
        code = CODES[loss.code]
        tokens = unread if loss.tokens is None else loss.tokens
        unread = max(unread - tokens, 0)  # Tokens are lost once, to the first cause.
        finding = Finding(
            code=loss.code,
            severity=loss.severity or code.severity,
            requests=[call.index],
            path=loss.path,
            offset=loss.offset,
            before=loss.before,
            after=loss.after,
            cause=f"{code.meaning} {loss.detail}".strip(),
            fix=code.fix,
            tokens_lost=tokens,
            usd_lost=_cost(tokens, call, prices) if tokens else 0,
        )
        findings.append(finding)
    return findings


def _cost(tokens: int, call: Call, prices: Prices) -> float | None:
    """What the tokens cost beyond a read: they are written again, or sent uncached."""
    price, usage = prices(call.rules.provider, call.prompt.model), call.predicted
    if price is None:
        return None
    written = min(tokens, usage.write)
    long = min(written, usage.write_long)
    paid = (tokens - written + long * call.rules.long_write_price) * price.input
    return paid + (written - long) * price.write - tokens * price.read


class Ledger:
    def __init__(self, source: str, prices: Prices, keep: int | None) -> None:
        self.source, self.prices = source, prices
        self.passed_over = 0
        self._requests: deque[RequestResult] = deque(maxlen=keep)
        self._findings: dict[tuple[str, str, str | None], Finding] = {}
        self._remarks: dict[str, None] = {}  # A set that keeps its order.
        self._entered = self._compared = self._threads = self._cacheable = 0

    def copy(self) -> "Ledger":
        twin = copy.copy(self)
        twin._requests, twin._remarks = self._requests.copy(), self._remarks.copy()
        twin._findings = copy.deepcopy(self._findings)
        return twin

    def enter(self, node: Node) -> None:
        call, parent = node.call, node.parent
        follows = parent if node.relation != "resembles" else None
        if follows and not node.forks:
            node.thread = follows.thread
        else:
            self._threads += 1
            node.thread = f"t{self._threads}"
        self._entered += 1
        self._compared += _was_compared(node)
        self._cacheable += call.predicted.total >= call.rules.minimum
        self._requests.append(_row(node, follows))
        for finding in findings_of(node, self.prices):
            self._fold(finding)
        if not call.rules.known_model:
            unknown = f"{call.prompt.model} is unknown, so it has its family's newest rules."
            self._remarks[unknown] = None
        if call.partial:
            self._remarks[_PARTIAL] = None

    def _fold(self, new: Finding) -> None:
        old = self._findings.setdefault((new.code, new.severity, new.path), new)
        if old is not new:
            old.requests += new.requests
            old.tokens_lost += new.tokens_lost
            if old.usd_lost is None or new.usd_lost is None:
                old.usd_lost = None
            else:
                old.usd_lost += new.usd_lost

    def trace(self) -> TraceResult:
        remarks = list(self._remarks)
        if self._entered and not self._cacheable:
            remarks.append(_ALL_SMALL)
        if self._entered > len(self._requests):
            remarks.append(
                f"Only the last {len(self._requests):,} of {self._entered:,} are listed."
            )
        return TraceResult(
            source=self.source,
            requests=list(self._requests),
            findings=[
                replace(finding, usd_lost=finding.usd_lost and round(finding.usd_lost, 6))
                for finding in self._findings.values()
            ],
            compared=self._compared,
            passed_over=self.passed_over,
            remarks=remarks,
        )


def _was_compared(node: Node) -> bool:
    """A fork or another question counts only where it shares an opening with its parent."""
    parent = node.parent
    if parent is None or node.call.refusal:
        return False
    if node.relation != "resembles" and not node.forks:
        return True
    if node.prompt.model != parent.prompt.model:
        return False
    ours, theirs = (
        [block.cache_hash for block in each.prompt.blocks[:1]] for each in (node, parent)
    )
    same_opening = node.head == parent.head and ours == theirs
    read_at_a_breakpoint = node.call.lookup.read_to > 0 and node.call.rules.entries != "prefix"
    return same_opening or read_at_a_breakpoint


def _row(node: Node, follows: Node | None) -> RequestResult:
    call, earlier = node.call, follows.call if follows else None
    wait_s = call.seconds_since(earlier) if earlier else None
    return RequestResult(
        index=call.index,
        thread=node.thread,
        model=call.prompt.model,
        provider=call.rules.provider,
        predicted=call.predicted,
        reported=call.reported,
        ts=call.ts,
        parent=earlier.index if earlier else None,
        wait_s=wait_s and round(wait_s, 3),
        refused=bool(call.refusal) or call.failed,
    )
