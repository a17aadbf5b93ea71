"""What every rendering of a canary's record says, and what its plots show."""

import re
from collections.abc import Iterator

from msgspec import Struct

from cacheproof.canaries.experiments.expiry_search import WAIT
from cacheproof.canaries.experiments.granularity import MINIMUM, STEP
from cacheproof.canaries.records import (
    Bracketed,
    DiagnosticsCanaryRecord,
    Granularity,
    HourTtl,
    Lifetime,
    MissRate,
    Plan,
    Record,
    Spend,
)
from cacheproof.canaries.statistics import trials
from cacheproof.reports.layout.figures import count, dollars

SOURCES = {
    "live": "live, as reported by the host",
    "local": "a local server, as reported by it",
    "simulated": "SIMULATED: predicted by the fake hosts, not measured",
}
CHECK_HEADING = ["Rule", "Expected", "Basis", "Found", "Standing"]
TONES = {
    "measured": "pass",
    "confirmed": "pass",
    "simulated": "note",
    "newly-known": "accepted",
    "drifted": "fail",
    "inconclusive": "inconclusive",
    "not-run": "note",
}
_REAL_SAMPLES = re.compile(
    rf'{SOURCES["live"]}|{SOURCES["local"]}|"source": "(live|local)",[\s\S]*"label": '
)
_UNKNOWN = "not established"

LabelledText = tuple[str, str]


class PlottedWait(Struct):
    """The reads that came after about the same idle time."""

    ttl: str | None
    idle_s: float
    hits: list[bool]

    @property
    def name(self) -> str:
        return span(self.idle_s) + (f" (ttl {self.ttl})" if self.ttl else "")


def verdict(record: Record) -> str:
    if record.drifted:
        return "drifted"
    is_simulated = record.outcome == "measured" and record.source == "simulated"
    return "simulated" if is_simulated else record.outcome


def shows_real_calls(report: str) -> bool:
    """Whether a report, in any format, is of a run that reached a real host."""
    return bool(_REAL_SAMPLES.search(report))


def subject(record: Record) -> str:
    return f"{record.model} ({record.provider}) at {record.url}"


def origin(record: Record) -> str:
    said = "nothing was sent" if record.outcome == "not-run" else SOURCES[record.source]
    return "; ".join(filter(None, [str(record.date), said, record.note]))


def span(seconds: float) -> str:
    if seconds < 120:
        return f"{round(seconds, 2 if seconds < 1 else 1):g}s"
    return f"{round(seconds / 60, 1):g}m" if seconds < 7200 else f"{round(seconds / 3600, 1):g}h"


def rough_span(seconds: float) -> str:
    """An estimate in words: `40 seconds`, `72 minutes`, `3.5 hours`."""
    if seconds < 120:
        return count(round(seconds), "second")
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"


def rows(record: Record) -> list[LabelledText]:
    """The findings, then the cost. A canary that did not run has only its plan."""
    plan = record.plan
    label = "Remark" if record.outcome == "measured" else "Why"
    reason = [(label, record.reason)] if record.reason else []
    if record.outcome == "not-run":
        worst = _cost(Spend(plan.calls, plan.tokens, plan.usd or 0), plan)
        return [
            ("Needs", _cost(plan.needs, plan)),
            ("Worst case", f"{worst}; never more than the budget"),
            ("Takes about", rough_span(plan.seconds)),
            *reason,
        ]
    cost_row = ("Would cost" if record.source == "simulated" else "Cost", _cost(record.spent, plan))
    findings = _findings(record) if record.samples else ()
    return [*findings, *reason, cost_row]


def check_rows(record: Record) -> list[list[str]]:
    """A simulation runs on the rules, so it can neither confirm them nor add to them."""
    simulated = record.source == "simulated"
    return [
        [
            c.rule,
            c.expected,
            c.basis,
            c.found,
            "simulated" if simulated and c.standing != "drifted" else c.standing,
        ]
        for c in record.checks
    ]


def waits(record: Record) -> list[PlottedWait]:
    groups: list[PlottedWait] = []
    found = trials(record.samples, WAIT)
    for trial in sorted(found, key=lambda each: (each.sample.ttl or "", each.idle_s)):
        last = groups[-1] if groups else None
        if last and last.ttl == trial.sample.ttl and trial.idle_s <= last.idle_s * 1.1:
            last.hits.append(trial.hit)
        else:
            groups.append(PlottedWait(trial.sample.ttl, trial.idle_s, [trial.hit]))
    return groups


def reads(record: Record) -> list[tuple[int, int]]:
    """A prompt's size, and what its next turn read of it."""
    return [(t.first.total, t.sample.read) for t in trials(record.samples, STEP, MINIMUM)]


def _cost(spend: Spend, plan: Plan) -> str:
    price = "price unknown" if plan.usd is None else f"up to {dollars(spend.usd)}"
    return f"{count(spend.calls, 'call')}, {count(spend.tokens, 'token')}, {price}"


def _findings(record: Record) -> Iterator[LabelledText]:
    match record:
        case Lifetime():
            yield "Lifetime", _bracket(record)
            yield "A read renews", _answer(record.renews)
        case HourTtl():
            yield "1h accepted", _answer(record.accepted)
            if record.accepted:
                yield "Counted as 1h", _answer(record.counted)
                yield "Control expired", _answer(record.control_expired)
                yield "Silently dropped", _answer(record.dropped)
                yield "Lifetime", _bracket(record)
                yield "Warm 5m as 1h", record.warm_resend or _UNKNOWN
        case Granularity():
            yield from _granularity(record)
        case MissRate():
            for rate in record.rates:
                low, high = rate.interval
                yield (
                    f"After {rate.after}, {'with' if rate.keyed else 'no'} key",
                    f"{rate.misses} of {rate.calls} missed (95% interval {low:.0%} to {high:.0%})",
                )
        case DiagnosticsCanaryRecord():
            yield "Short-gap alarm", _answer(record.alarm)
            yield from ((label.capitalize(), answer) for label, answer in record.answers.items())


def _bracket(record: Bracketed) -> str:
    if record.alive_s is None:
        return _UNKNOWN
    alive = f"read after {span(record.alive_s)} idle"
    if record.expired_s is not None:
        return f"{alive}, gone by {span(record.expired_s)}{_odds(record.chance)}"
    short_of_the_hour = isinstance(record, HourTtl) and record.alive_s < 55 * 60
    return f"{alive}; {'the hour' if short_of_the_hour else 'its end'} is unmeasured"


def _granularity(record: Granularity) -> Iterator[LabelledText]:
    step, tail, minimum = record.step_tokens, record.tail_tokens, record.minimum_tokens
    if record.irregular:
        yield "Read step", "none: the reads follow no fixed step"
    elif step == 1:
        yield "Read step", "1 token: exact to the token or breakpoint"
    else:
        yield "Read step", f"{step:,} tokens: stepped" if step else _UNKNOWN
    between = " to ".join(f"{each:,}" for each in dict.fromkeys(tail or ()))
    yield "Unread tail", f"{between} tokens, framing included" if tail else _UNKNOWN
    if minimum and record.uncached_tokens:
        edge = f"cached at {minimum:,} tokens, not at {record.uncached_tokens:,}"
        yield "Minimum", edge + _odds(record.chance)
    else:
        yield "Minimum", f"cached at {minimum:,} tokens, the least tried" if minimum else _UNKNOWN


def _odds(chance: float | None) -> str:
    return f" (by chance: 1 in {1 / chance:,.0f})" if chance else ""


def _answer(finding: bool | None) -> str:
    if finding is None:
        return _UNKNOWN
    return "yes" if finding else "no"
