"""From a case's trips to its result: what the gateway changed, its price, and the judge's view."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.conformance.codes import CODES
from cacheproof.conformance.gateway.checks import (
    UNSTEERED,
    Alteration,
    Trip,
    changes_in,
    entries_of,
)
from cacheproof.conformance.gateway.client import Client
from cacheproof.conformance.judge import Judge
from cacheproof.conformance.judge.pricing import Pricing, Saving, plus
from cacheproof.conformance.result import Finding, TraceResult
from cacheproof.fakes.cache.breakpoints import marked_at
from cacheproof.fakes.cache.call import Call
from cacheproof.fakes.cache.store import Cache
from cacheproof.fakes.cache.tokens import Sizes
from cacheproof.wire.cost import Prices
from cacheproof.wire.hints import Hints
from cacheproof.wire.prompt.model import Breakpoint
from cacheproof.wire.usage import Usage

_EXPLAINS = {
    "breakpoint-dropped": {
        "breakpoint-missing",
        "breakpoint-too-early",
        "lookback-exceeded",
        "cache-expired",
    },
    "ttl-dropped": {"cache-expired"},
}
"""For each gateway code, the judge's codes that it explains.

Those are left out, since their fixes would advise what the client has already done.
"""


class _Cause(Struct):
    first: Alteration
    requests: list[int]


def result_of(trips: Sequence[Trip], client: Client, prices: Prices) -> TraceResult:
    pricing = Pricing(prices)
    changes = [
        list(changes_in(trip, client, earlier))
        for trip, earlier in zip(trips, [None, *trips], strict=False)
    ]
    causes: dict[tuple[str, str], _Cause] = {}
    for index, found in enumerate(changes):
        for change in found:
            cause = causes.setdefault((change.code, change.subject), _Cause(change, []))
            cause.requests.append(index)

    replayed = [cause for cause in causes.values() if cause.first.code in _EXPLAINS]
    saving = Saving()
    if replayed:
        saving = _saving(trips, changes, client, pricing).times(1 / len(replayed))
    ours = [_finding(cause, trips, saving, pricing) for cause in causes.values()]

    trace = _judged(trips, client, prices)
    explained = {code for finding in ours for code in _EXPLAINS.get(finding.code, ())}
    others = [_of_the_gateway(each) for each in trace.findings if each.code not in explained]
    findings = ours + others
    savings = [each.saves_usd for each in findings if each.tokens_saved is not None]
    return replace(trace, findings=findings, saves_usd=plus(*savings))


def _judged(trips: Sequence[Trip], client: Client, prices: Prices) -> TraceResult:
    """What arrived is known to be one conversation, whichever headers came with it."""
    judge, hints = Judge("", prices=prices), Hints(conversation=client.session)
    for index, trip in enumerate(trips):
        judge.observe(replace(trip.arrival.call, index=index, hints=hints))
    return judge.trace()


def _of_the_gateway(finding: Finding) -> Finding:
    if finding.severity == "note":
        return finding
    cause = f"The gateway is the cause: the client made no such mistake. {finding.cause}"
    return replace(finding, cause=cause, fix=f"Mend it in the gateway. {finding.fix}")


def _finding(cause: _Cause, trips: Sequence[Trip], saving: Saving, pricing: Pricing) -> Finding:
    change, hit = cause.first, [trips[index] for index in cause.requests]
    finding = Finding(
        code=change.code,
        severity=change.severity,
        requests=cause.requests,
        path=change.path,
        before=change.sent,
        after=change.arrived,
        fix=CODES[change.code].fix,
        usd_lost=0,
        cause_id=change.subject.removeprefix("the ").replace("'s", "").replace(" ", "-"),
    )
    if change.code == "usage-altered":
        said = f"The gateway changed {change.subject} on its way back. {_misstated(hit, pricing)}"
        return replace(finding, cause=said.strip())
    said = f"The gateway did not pass on {change.subject}. {change.consequence}".strip()
    if change.code not in _EXPLAINS:
        at_risk = _at_risk(hit, pricing) if change.consequence == UNSTEERED else ""
        return replace(finding, cause=f"{said} {at_risk}".strip())
    if not saving.pays:
        said += " That cost nothing in this short case, where other entries made up for it."
        return replace(finding, cause=said)
    tokens, usd = max(round(saving.tokens), 0), saving.usd and round(saving.usd, 6)
    return replace(
        finding, cause=said, tokens_lost=tokens, usd_lost=usd, tokens_saved=tokens, saves_usd=usd
    )


def _at_risk(trips: Sequence[Trip], pricing: Pricing) -> str:
    """A sentence on the most that a lost key could cost: all of the case's reads.

    The fake host has one replica, so the loss itself does not show there.
    """
    most = Saving()
    for call in (trip.arrival.call for trip in trips):
        usage = call.predicted
        write = usage.write + usage.read if call.rules.reports_writes else 0
        most += pricing.saving(call, Usage(usage.total, 0, write), call, usage)
    price = f", or ${most.usd:.4f}" if most.usd else ""
    return f"That puts this case's reads at risk: {most.tokens:,.0f} tokens{price}."


def _misstated(trips: Sequence[Trip], pricing: Pricing) -> str:
    true = plus(*(pricing.usd(trip.arrival.call, trip.reported) for trip in trips))
    told = plus(*(pricing.usd(trip.arrival.call, trip.relayed) for trip in trips))
    if true is None or told is None:
        return ""
    if any(trip.relayed.uncached < 0 for trip in trips):
        return f"More was read than there was in all. These prompts cost ${true:.4f}."
    return f"By its counts these prompts cost ${told:.4f}, and by the provider's ${true:.4f}."


def _saving(
    trips: Sequence[Trip], changes: list[list[Alteration]], client: Client, pricing: Pricing
) -> Saving:
    """What a replay saves in which the breakpoints and lifetimes arrive as they were sent."""
    cache, saving = Cache(), Saving()
    for trip, found in zip(trips, changes, strict=True):
        call = trip.arrival.call
        if not call.refusal:
            whole = _restored(call, {change.position for change in found}, client)
            usage, _ = cache.use(whole, Sizes(whole.prompt, whole.rules))
            saving += pricing.saving(call, call.predicted, whole, usage)
    return saving


def _restored(call: Call, dropped: set[int], client: Client) -> Call:
    rules = client.rules
    if rules.entries == "prefix":
        prompt = replace(call.prompt, mark=Breakpoint("", "", client.ttl))
    else:
        prompt = marked_at(call.prompt, {*entries_of(call), *dropped}, rules, client.ttl)
    return replace(call, prompt=prompt, rules=rules)
