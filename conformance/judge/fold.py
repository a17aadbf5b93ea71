"""The one fold of causes into findings, and the one place that sets a severity."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct, field
from msgspec.structs import replace

from cacheproof.conformance.codes import CODES
from cacheproof.conformance.judge import wording
from cacheproof.conformance.judge.advice import Advice
from cacheproof.conformance.judge.cause import Cause
from cacheproof.conformance.judge.pricing import Cost
from cacheproof.conformance.result import Finding, Severity
from cacheproof.wire.cost import plus
from cacheproof.wire.prompt.excerpt import masked

_Key = tuple[str, bool, str | None]
_SHOWN_DIGITS, _KEPT_DIGITS = 4, 6
"""The decimals of a dollar in a sentence, and in a finding's figures."""


def grade(cause: Cause) -> Severity:
    """The severity of a cause.

    It is an error if its evidence is certain, and a warning if it has an innocent reading or may
    not be the client's doing. Where no repair pays there is nothing to gain, so it is a note.
    """
    return "note" if cause.pays is False else cause.level


class Tally(Struct):
    """All that one cause has lost, and what the advice on it saves."""

    cause: Cause
    """The first occurrence, or the first that was certain."""
    place: str = ""
    requests: list[int] = []
    tokens: int = 0
    usd: float | None = 0
    groups: Counter[str] = field(default_factory=Counter)
    """The tokens lost, by the group that the caller named."""
    savings: dict[Advice, Cost] = {}
    """Each job, and each batch of a long trace, has its own advice."""

    def finding(self) -> Finding:
        cause, advice = self.cause, self._advice()
        saving = sum(self.savings.values(), Cost())
        gain, pays = self._gain(saving), cause.pays is not False
        before, after = (None if x is None else str(x) for x in (cause.before, cause.after))
        sentences = [CODES[cause.code].meaning, cause.detail]
        if cause.offset is not None and cause.level != "note" and cause.code != "tools-reordered":
            sentences.append(wording.looks_like(before, after))
        if advice and pays:
            sentences.append(_condition(advice, cause))
        return Finding(
            code=cause.code,
            severity=grade(cause),
            requests=sorted(self.requests),
            path=cause.path and masked(cause.path),
            offset=cause.offset,
            before=before,
            after=after,
            cause=" ".join(filter(None, sentences)),
            fix=_fix(cause, advice, saving),
            tokens_lost=self.tokens,
            # A write that nothing reads loses no token, only its premium.
            usd_lost=_rounded(gain.usd if cause.code == "write-unread" else self.usd),
            tokens_saved=max(gain.unread, 0) if advice else None,
            saves_usd=_rounded(gain.usd) if advice and self.usd is not None else None,
            fix_costs_usd=_rounded(max(-(saving.usd or 0), 0)) or None,
            outlines=advice.outlines if advice and pays else None,
            cause_id=cause.id,
        )

    def _advice(self) -> Advice | None:
        """The advice of the job and the batch in which it saved the most."""
        return max(self.savings, key=lambda each: self.savings[each].weight, default=None)

    def _gain(self, saving: Cost) -> Cost:
        """The saving that is promised: none where the repair does not pay."""
        if saving.weight <= 0 or self.cause.pays is False:
            return Cost(usd=saving.usd and 0)
        if self.cause.code == "model-changed" and saving.usd and self.usd is not None:
            return replace(saving, usd=min(saving.usd, self.usd))  # A cheaper model is no cache.
        return saving


def _fix(cause: Cause, advice: Advice | None, saving: Cost) -> str:
    """The fix to print, or why none is needed."""
    if advice is None:
        return cause.fix or CODES[cause.code].fix
    if cause.pays is not False:
        return advice.fix
    if round(saving.weight, _SHOWN_DIGITS) >= 0:
        outcome = "saves next to nothing"
    elif saving.usd:
        outcome = f"costs ${-saving.usd:.{_SHOWN_DIGITS}f} more"
    else:
        outcome = f"costs {-saving.in_tokens:,.0f} tokens of input more"
    return f'None needed. In a replay, the usual fix {outcome}: "{advice.fix}"'


def _condition(advice: Advice, cause: Cause) -> str:
    """A sentence on what the advice needs in order to pay, if anything."""
    if saving := advice.at_length:
        amount = f"${saving.usd:.{_SHOWN_DIGITS}f}" if saving.usd else f"{saving.unread:,} tokens"
        when = f"With {advice.history:,} tokens of history" if advice.history else "From then on"
        return f"This run is too short for the fix to pay. {when}, it saves {amount} each time."
    if advice.with_codes:
        codes = sorted(set(advice.with_codes) - {cause.code})
        others = wording.listed(codes) if codes else f"another {cause.code}"
        if advice.shares_saving:
            return f"Its saving is counted under {others}."
        return f"The saving needs the fix for {others} too."
    if cause.code == "model-changed":
        return "The saving leaves out the difference in the models' prices."
    return ""


def _rounded(usd: float | None) -> float | None:
    return usd and round(usd, _KEPT_DIGITS)


class Fold:
    """One tally for each cause, however many requests and places it moves through."""

    def __init__(self) -> None:
        self._tallies: dict[_Key, Tally] = {}
        self._hit: list[_Key] = []
        """The keys in the order of their first losses. A saving may come before that."""

    def add(
        self,
        index: int,
        causes: Iterable[Cause],
        savings: Iterable[tuple[Advice, Cost]] = (),
        place: str = "",
        group: str = "",
    ) -> None:
        """Take what one request lost, and what each advice saves on it."""
        for cause in causes:
            tally = self._tally(cause)
            if not tally.requests:
                self._hit.append(_key(cause))
            if not tally.requests or (cause.certain and not tally.cause.certain):
                tally.cause, tally.place = cause, place
            if tally.requests[-1:] != [index]:
                tally.requests.append(index)
            tally.tokens += cause.tokens or 0
            tally.groups[group] += cause.tokens or 0
            tally.usd = plus(tally.usd, cause.usd)
        for advice, saving in savings:
            known = self._tally(advice.cause).savings
            known[advice] = known[advice] + saving if advice in known else saving

    def _tally(self, cause: Cause) -> Tally:
        if (key := _key(cause)) not in self._tallies:
            self._tallies[key] = Tally(cause)
        return self._tallies[key]

    def tallies(self) -> list[Tally]:
        return list(self._tallies.values())

    def findings(self) -> list[Finding]:
        return [self._tallies[key].finding() for key in self._hit]

    def copy(self) -> "Fold":
        twin = Fold()
        twin._hit = self._hit.copy()
        twin._tallies = {
            key: replace(t, requests=[*t.requests], groups=t.groups.copy(), savings={**t.savings})
            for key, t in self._tallies.items()
        }
        return twin


def _key(cause: Cause) -> _Key:
    # The judge of sizes words its advice for each agent's user.
    return cause.id, cause.pays is False, cause.fix if cause.by_label else None


def total_saving(findings: Iterable[Finding]) -> float | None:
    """What following all the advice saves. A longer lifetime is weighed by itself."""
    advised = [
        finding
        for finding in findings
        if finding.tokens_saved is not None
        and finding.severity != "note"
        and finding.code != "cache-expired"
    ]
    saved = plus(*(finding.saves_usd for finding in advised))
    costs = sum(finding.fix_costs_usd or 0 for finding in advised)
    return saved and _rounded(max(saved - costs, 0))
