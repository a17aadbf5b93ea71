"""Findings beside the rules, and as rules."""

import json
import re
from collections.abc import Sequence
from typing import Any

from cacheproof.canaries.records import Bracketed, Check, Record, Standing
from cacheproof.fakes.cache import rulebook
from cacheproof.fakes.cache.rules import Basis, Rules
from cacheproof.wire.codecs.json import Json


def check(
    rule: str, basis: Basis, expected: object, found: object, agrees: bool, facts: Json
) -> Check:
    """A rule that was only assumed cannot drift: whatever is found is the first that is known."""
    standing: Standing = (
        "newly-known" if basis == "assumed" else "confirmed" if agrees else "drifted"
    )
    return Check(
        rule=rule,
        expected=_worded(expected),
        basis=basis,
        found=_worded(found),
        standing=standing,
        facts=facts,
    )


def check_lifetime(record: Bracketed, rules: Rules, ttl: str | None) -> list[Check]:
    """A lifetime is a floor, so only an early expiry is drift. Short waits test nothing."""
    alive, expired = record.alive_s or 0, record.expired_s
    floor = rules.ttls.get(ttl) if ttl else rules.lifetime_s
    if expired is None and alive < (floor or 0):
        return []
    basis = rules.basis("ttls" if ttl else "lifetime_s") if floor else "assumed"
    if floor and basis != "assumed" and expired and alive < floor <= expired:
        value = floor
    else:  # A fake's entry is gone at the very end of its lifetime, and this one was still read.
        value = round(alive + min(1, ((expired or alive + 2) - alive) / 2), 3)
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


def rules_file(records: Sequence[Record]) -> str:
    """A file for `--rules`. A simulation's findings stay assumed, since they measure nothing."""
    lines = [f"version = {rulebook.VERSION}", f"name = {_toml(records[0].provider)}"]
    for record in records:
        facts = {name: value for each in record.checks for name, value in each.facts.items()}
        table = {
            "models": f"^{re.escape(record.model.lower())}$",
            "evidence": "assumed" if record.source == "simulated" else "measured",
            "source": f"the {record.canary} canary, {record.source}, at {record.url}",
        }
        if facts:
            lines += ["", "[[rules]]", f"date = {record.date}"]
            lines += [f"{name} = {_toml(value)}" for name, value in (table | facts).items()]
    return "\n".join(lines) + "\n"


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def _worded(value: object) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else str(value)
