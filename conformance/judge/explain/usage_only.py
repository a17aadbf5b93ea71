"""Losses in a log that kept the usage of its requests, and not their bodies."""

from collections.abc import Iterator

from msgspec.structs import replace

from cacheproof.conformance.judge.explain import edits, misses
from cacheproof.conformance.judge.loss import WORTH_CACHING, Loss
from cacheproof.conformance.judge.sent import Sent
from cacheproof.conformance.judge.window import Window


def losses_by_usage(parent: Sent, sent: Sent, window: Window) -> Iterator[Loss]:
    """Without the bodies, a prompt that grows is taken to repeat the one before it."""
    earlier, call = parent.call, replace(sent.call, unrecorded=frozenset({"body"}))
    held = (
        earlier.usage.read + earlier.usage.write
        if call.rules.entries == "markers"
        else earlier.usage.total
    )
    if not call.counted or call.rules.entries == "none" or earlier.usage.total < call.rules.minimum:
        return
    neighbours = (parent, sent, window.next(sent) or sent)
    if not held and all(misses.cached_nothing(each.call) for each in neighbours):
        yield replace(misses.markers_without_effect(call), repair=None, tokens=earlier.usage.total)
    missed = held - call.usage.read
    if missed < WORTH_CACHING or call.usage.read >= misses.NEARLY_ALL * held:
        return
    wait_s = call.seconds_since(earlier) or 0
    lifetime_s = call.rules.lifetime_of(
        "1h" if earlier.usage.write_long or call.usage.write_long else None
    )
    if scope := edits.scope_change(earlier, call):
        # Only the id links them, and a session's side calls have it too.
        yield replace(scope, severity="warning", tokens=missed)
    elif wait_s >= lifetime_s:
        yield replace(misses.expired(earlier, call), repair=None, tokens=missed)
    elif loss := misses.unrecorded_cause(call):
        yield replace(loss, tokens=missed)
