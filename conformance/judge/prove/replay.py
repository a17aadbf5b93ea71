"""Playing the traffic again with every repair, through a cache of its own."""

import copy
from collections import defaultdict
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.conformance.judge.loss import Loss
from cacheproof.conformance.judge.prove import repairs
from cacheproof.conformance.judge.prove.repairs import Template
from cacheproof.conformance.judge.sent import Sent, size_of
from cacheproof.conformance.judge.window import Link, Window
from cacheproof.fakes.cache.call import Call, ModelRequest
from cacheproof.fakes.cache.store import Cache
from cacheproof.fakes.cache.tokens import Sizes
from cacheproof.wire.usage import Usage

Losses = dict[Sent, list[Loss]]

_TAIL, _CODE = attrgetter("tail"), attrgetter("code")
_STILL_FITS = 0.8
"""A request joins a template if it has at least this share of the template's text."""


class Proof(Struct, frozen=True):
    """One request before and after its repairs."""

    before: Usage
    after: Usage
    request: ModelRequest
    """As repaired. Its model may be another."""
    causes: tuple[Loss, ...]
    """The losses whose repairs changed it: its own, its thread's, or a later request's.

    Or those of another thread which, once repaired, leaves an entry that this request reads.
    """


class Replay:
    def __init__(self, window: Window) -> None:
        self._window = window
        self._cache = Cache()
        self._unplayed: list[Sent] = []
        """The last batch, if it had nothing to repair. The next may need its entries."""
        self._proofs: dict[Sent, Proof] = {}
        self._groups: dict[Sent, tuple[int, tuple[Loss, ...]]] = {}
        """For the first request of a thread, the number of its template and the reasons for it."""
        self._templates: dict[int, Template] = {}
        self._openings: dict[int, Sent] = {}
        """By the hash of its first block as repaired, the latest request that has a proof."""

    def copy(self) -> "Replay":
        twin = copy.copy(self)
        twin._cache = self._cache.copy()
        twin._proofs, twin._groups = self._proofs.copy(), self._groups.copy()
        twin._templates, twin._openings = self._templates.copy(), self._openings.copy()
        return twin

    def forget(self, before: int) -> None:
        """Forget the requests whose numbers are below `before`."""
        self._proofs = {s: proof for s, proof in self._proofs.items() if s.number >= before}
        self._groups = {s: group for s, group in self._groups.items() if s.number >= before}
        self._templates = {n: self._templates[n] for n, _ in self._groups.values()}
        self._openings = {key: s for key, s in self._openings.items() if s.number >= before}

    def prove(self, losses: Losses) -> dict[Sent, Proof]:
        """Play these requests, in order. One that no repair touches has no proof."""
        playable = [sent for sent in losses if sent.has_body and sent.call.predicted.total]
        kinds = {loss.repair for own in losses.values() for loss in own} - {None, "hour"}
        if not (kinds or self._proofs):
            self._unplayed = playable
            return {}
        for sent in self._unplayed:
            self._use_cache(sent.call, sent.call)
        self._unplayed = []

        # A client that follows a fix follows it from the start, so the request before takes part.
        prepared: defaultdict[Sent, list[Loss]] = defaultdict(list)
        for sent, own in losses.items():
            link, overlap = self._window.link(sent), self._window.accounts[sent].overlap
            if earlier := link.parent if link else overlap and overlap.source:
                prepared[earlier] += [x for x in own if x.repair in ("append", "resend")]
                same_job = self._window.census.previous_of_habit(sent) or earlier
                prepared[same_job] += [x for x in own if x.repair == "unmark"]
            if overlap and not link:
                self._group(sent, overlap.source, tuple(x for x in own if x.repair == "share"))
        return {s: proof for s in playable if (proof := self._play(s, losses, prepared[s]))}

    def _use_cache(self, request: ModelRequest, call: Call) -> Usage:
        usage, _ = self._cache.use(request, _sizes(request, call))
        self._cache.add_reply(call.reported.output if call.reported else 0)
        return usage

    def _group(self, sent: Sent, source: Sent, causes: tuple[Loss, ...]) -> None:
        """Give the request its source's template, or make one for the two of them."""
        root = self._window.root(source)
        if root in self._groups:
            number, earlier_causes = self._groups[root]
            template = self._templates[number]
            narrowed = template.narrowed(sent)
            same_tools = causes or sent.tool_names == source.tool_names
            if same_tools and size_of(narrowed.blocks) >= _STILL_FITS * size_of(template.blocks):
                self._templates[number] = narrowed
                self._groups[sent] = number, causes or earlier_causes
                return
        if causes:
            padded = any(loss.code == "breakpoint-too-early" for loss in causes)
            self._templates[sent.number] = repairs.template_of(source, sent, padded)
            self._groups[sent] = sent.number, causes
            self._groups.setdefault(root, self._groups[sent])

    def _play(self, sent: Sent, losses: Losses, later: list[Loss]) -> Proof | None:
        call, own = sent.call, losses[sent]
        link = self._window.link(sent)
        request, causes = self._repaired(sent, link, own)
        causes = causes or tuple(x for x in (*own, *later) if x.repair not in (None, "hour"))
        kinds = {loss.repair for loss in causes}
        if kinds & {"append", "share"}:
            request = self._marked(sent, link, request, losses)
        elif "unmark" in kinds:
            request = repairs.unmarked(call)
        usage = self._use_cache(request, call)
        blocks = request.prompt.blocks
        opening = blocks[0].cache_hash if blocks else 0
        if causes:
            before = replace(call.usage, output=0) if "resend" in kinds else call.predicted
            self._proofs[sent] = Proof(before, usage, request, causes)
            self._openings[opening] = sent
            return self._proofs[sent]
        if usage.read > call.predicted.read and (writer := self._openings.get(opening)):
            # It is not kept, because this request's thread has nothing to repair.
            return Proof(call.predicted, usage, call, self._proofs[writer].causes)
        return None

    def _repaired(
        self, sent: Sent, link: Link | None, own: list[Loss]
    ) -> tuple[ModelRequest, tuple[Loss, ...]]:
        """The request's content with its own repairs and its thread's, and the reasons for them."""
        if sent in self._groups:
            number, causes = self._groups[sent]
            return repairs.shared_first(sent, self._templates[number]), causes
        if link is None:
            return sent.call, ()
        parent, proof = link.parent, self._proofs.get(link.parent)
        causes = tuple(loss for loss in own if loss.repair == "append")
        if not causes and proof and link.goes_on and sent.call.scope == parent.call.scope:
            causes = tuple(loss for loss in proof.causes if loss.repair != "resend")
        if not causes:
            return sent.call, ()
        base = self._as_repaired(parent)
        return repairs.appended(parent, base, sent, _dropped_tail(own), _rebuilds(own)), causes

    def _marked(
        self, sent: Sent, link: Link | None, request: ModelRequest, losses: Losses
    ) -> ModelRequest:
        """A conversation marks what it read and what it adds. A one-off marks only its opening."""
        after, own = self._window.next(sent), losses[sent]
        read_to, tail = 0, None
        if link:
            dropped = _dropped_tail(own)
            if not _rebuilds(own):
                read_to = len(self._as_repaired(link.parent).prompt.blocks) - dropped
            tail = dropped if link.goes_on else None
        if after:
            tail = _dropped_tail(losses[after]) if after in losses else tail or 0
        return repairs.marked(request, read_to, tail, repairs.ttl_of(sent.prompt))

    def _as_repaired(self, sent: Sent) -> ModelRequest:
        return self._proofs[sent].request if sent in self._proofs else sent.call


def _dropped_tail(own: list[Loss]) -> int:
    return max(map(_TAIL, own), default=0)


def _rebuilds(own: list[Loss]) -> bool:
    return not {"compaction", "history-cut"}.isdisjoint(map(_CODE, own))


def _sizes(request: ModelRequest, call: Call) -> Sizes:
    """The repaired request's token counts, on the scale of those reported for the call."""
    if request is call or call.reported is None:
        return Sizes(request.prompt, request.rules, call.reported)
    scale = Sizes(request.prompt, request.rules).total / Sizes(call.prompt, call.rules).total
    return Sizes(request.prompt, request.rules, Usage(round(call.reported.total * scale)))
