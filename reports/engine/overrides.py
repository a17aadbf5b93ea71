"""What `cacheproof cache` says of the overrides."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from cacheproof.engine.session.overrides import DecidedBy, Decision, Overrides, Selector
from cacheproof.reports.layout.console import Screen

_DECIDED_BY: dict[DecidedBy, str] = {
    "policy": "the global mode",
    "project": "the project's entry",
    "sessions": "the selection of sessions",
    "session": "the session's entry",
    "provider": "the provider's mode",
    "model": "the model's entry",
    "setting": "no override",
}


class Status(Struct, kw_only=True):
    schema: int = 1
    decision: Decision
    target: Selector
    policy: Overrides
    """`layer`, the project's own, over `base`, which all projects share."""
    base: Overrides
    layer: Overrides
    store: str


def render(status: Status, screen: Screen) -> str:
    decision = status.decision
    own_mode = decision.rule == "policy" and status.layer.mode and status.base.mode != "off"
    asked = msgspec.structs.asdict(status.target)
    rows = [
        ("mode", _mode(decision)),
        ("set by", "this project's own mode" if own_mode else _DECIDED_BY[decision.rule]),
        *((name, value) for name, value in asked.items() if value),
        *(("global", line) for line in _entries(msgspec.to_builtins(status.base))),
        *(("local", line) for line in _entries(msgspec.to_builtins(status.layer))),
        ("store", status.store),
    ]
    # Not wrapped, so that a path can be copied.
    return "".join(f"{screen.paint(f'{k:<10}', 'faint')}{screen.safe(v)}\n" for k, v in rows)


def _mode(decision: Decision) -> str:
    if decision.rule == "setting":
        return f"{decision.mode}, unless the promptCache setting says otherwise"
    return f"{decision.mode}, with {decision.scope} scope" if decision.managed else decision.mode


def _entries(table: dict[str, Any], path: str = "") -> Iterator[str]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _entries(value, f"{path}{name} ")
        else:
            yield f"{path}{name}: {value if isinstance(value, str) else ', '.join(value) or 'none'}"
