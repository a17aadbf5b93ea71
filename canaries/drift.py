"""Findings beside the rules that the fake hosts run."""

from cacheproof.canaries.records import Bracketed, Check, Standing
from cacheproof.fakes.cache.rules import Basis, Rules
from cacheproof.wire.codecs.json import Json


def check(
    rule: str, basis: Basis, expected: object, found: object, agrees: bool, facts: Json
) -> Check:
    """Compare a finding with its rule. A rule that was only assumed cannot drift."""
    standing: Standing = "confirmed" if agrees else "drifted"
    if basis == "assumed":
        standing = "newly-known"
    return Check(
        rule=rule,
        expected=_worded(expected),
        basis=basis,
        found=_worded(found),
        standing=standing,
        facts=facts,
    )


def check_lifetime(record: Bracketed, rules: Rules, ttl: str | None) -> list[Check]:
    """Compare the measured lifetime with the rule's.

    A rule promises only a minimum, so only an early expiry is drift. There is no check if the waits
    were too short to reach that minimum.
    """
    alive, expired = record.alive_s or 0, record.expired_s
    floor = rules.ttls.get(ttl) if ttl else rules.lifetime_s
    if expired is None and alive < (floor or 0):
        return []
    basis = rules.basis("ttls" if ttl else "lifetime_s") if floor else "assumed"
    if floor and basis != "assumed" and expired and alive < floor <= expired:
        value = floor
    else:  # Go just past `alive`, since a fake host drops an entry at the very end of its lifetime.
        margin = min(1, (expired - alive) / 2) if expired else 1.0
        value = round(alive + margin, 3)
    return [
        check(
            f"ttls.{ttl}" if ttl else "lifetime_s",
            basis,
            f"{floor:g}" if floor else "none",
            f"{alive:g} to {expired:g}" if expired else f"{alive:g} or more",
            agrees=expired is None or expired >= (floor or 0),
            facts={"ttls": rules.ttls | {ttl: value}} if ttl else {"lifetime_s": value},
        )
    ]


def _worded(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value)
