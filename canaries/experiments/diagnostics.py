"""Whether Anthropic's diagnostics follow a chain of requests, and name what changed in it."""

from itertools import pairwise
from typing import Any

from cacheproof.canaries.budget import plan_for
from cacheproof.canaries.drift import check
from cacheproof.canaries.prober import Prober
from cacheproof.canaries.records import DiagnosticsCanaryRecord, Plan, Sample
from cacheproof.canaries.target import CanaryTarget
from cacheproof.wire.formats.messages import Tool

RECORD = DiagnosticsCanaryRecord
_NOT_FOUND = "previous_message_not_found"
_SHORT_GAP_S = 300
_TRIES = 3
_BASELINE = "baseline"
_UNDECIDED = ("pending", "unavailable", _NOT_FOUND)

_TOOL = Tool("look", "Look at the test.", {"type": "object", "properties": {}})
_OTHER_TOOL = Tool("listen", "Listen to the test.", _TOOL.schema)
_START: dict[str, Any] = {"system": "Be brief.", "tools": (_TOOL,), "diagnose": True}
_CHANGES: dict[str, tuple[dict[str, Any], str]] = {
    "turn added": ({"next_turn": True}, "none"),
    "system edited": ({"system": "Be very brief."}, "system_changed"),
    "tool added": ({"tools": (_TOOL, _OTHER_TOOL)}, "tools_changed"),
    "history edited": ({}, "messages_changed"),
}
"""What a request changes, and the answer that is documented for it."""


def why_unsupported(target: CanaryTarget) -> str | None:
    if target.endpoint.format != "anthropic-messages" or not target.rules.diagnostics:
        return f"{target.rules.provider} does not have Anthropic's cache diagnostics"
    return None


def plan(target: CanaryTarget) -> Plan:
    gaps = _gaps(target.options.waits)
    calls, spares = 2 * (len(_CHANGES) + len(gaps)), 2 * (_TRIES - 1) * len(_CHANGES)
    return plan_for(target, calls, spares, sum(gaps))


def probe(prober: Prober) -> None:
    prober.prepare()  # A request that is not cached may get no diagnosis.
    for label, (change, _) in _CHANGES.items():
        for _ in range(_TRIES):
            first = prober.write(_BASELINE, **_START, may_be_refused=True)
            if first.refusal:
                return
            fields: dict[str, Any] = _START | change | {"previous_id": first.reply_id}
            # A new salt is an edit to the first message.
            second = (
                prober.read(label, first, **fields) if change else prober.write(label, **fields)
            )
            if second.diagnosis not in _UNDECIDED:
                break
    for gap in _gaps(prober.target.options.waits):
        first = prober.write(_BASELINE, **_START)
        at = first.received + gap
        prober.read(f"after {gap:g}s", first, at, True, **_START, previous_id=first.reply_id)


def conclude(record: DiagnosticsCanaryRecord, target: CanaryTarget) -> bool:
    basis = target.rules.basis("diagnostics")
    links = [pair for pair in pairwise(record.samples) if _is_link(*pair)]
    record.answers = {second.label: second.diagnosis or "" for _, second in links}
    refusal = next((each.refusal for each in record.samples if each.refusal), None)
    complete = record.answers.keys() >= _CHANGES.keys()
    if refusal or (complete and set(record.answers.values()) == {"absent"}):
        record.reason = f"the host refused the request for them ({refusal})" if refusal else ""
        record.checks = [check("diagnostics", basis, True, False, False, {"diagnostics": False})]
        return True
    if not complete:
        return False

    record.alarm = any(
        second.diagnosis == _NOT_FOUND and second.received - first.received < _SHORT_GAP_S
        for first, second in links
    )
    found = not record.alarm
    record.checks = [check("a recent message is found", basis, True, found, found, {})]
    for label, (_, expected) in _CHANGES.items():
        if (answer := record.answers[label]) not in _UNDECIDED:
            record.checks.append(check(label, basis, expected, answer, answer == expected, {}))
    if not record.alarm and len(record.checks) <= len(_CHANGES):
        record.reason = "the host left a comparison unfinished every time"
        return False
    return True


def _gaps(waits: tuple[float, ...]) -> list[float]:
    """The waits after which the host must still know the last message, or `alarm` is set."""
    return [wait for wait in waits if wait < _SHORT_GAP_S]


def _is_link(first: Sample, second: Sample) -> bool:
    return first.label == _BASELINE != second.label
