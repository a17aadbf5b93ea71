"""Shows a cause that moves along the prompt, a message further each turn, as one finding."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from cacheproof.conformance.result import Finding
from cacheproof.reports.result.summary import ranked


def folded(findings: Iterable[Finding], *, verbose: bool = False) -> list[Finding]:
    """Ranked, and unless `verbose` with those joined whose paths differ only in their indexes."""
    if verbose:
        return ranked(findings)
    groups: dict[object, list[Finding]] = {}
    for number, finding in enumerate(ranked(findings)):
        # The gate's findings have no requests, and each is about another setting.
        place = re.sub(r"\[\d+\]", "[]", finding.path or "") if finding.requests else number
        key = (finding.code, finding.severity, finding.accepted, place)
        groups.setdefault(key, []).append(finding)
    return [_joined(group) if group[1:] else group[0] for group in groups.values()]


def _joined(group: list[Finding]) -> Finding:
    first, last = group[0], group[-1]
    prices = [finding.usd_lost for finding in group if finding.tokens_lost]
    return replace(
        first,
        requests=sorted({index for finding in group for index in finding.requests}),
        cause=f"{first.cause} This is the first of {len(group):,} such findings"
        + (f", and the last is at {last.path}." if last.path else "."),
        tokens_lost=sum(finding.tokens_lost for finding in group),
        usd_lost=None if None in prices else sum(filter(None, prices)),
    )
