"""Compacting a large idle session once, just before its cache expires.

Nothing ever pings a cache to keep it alive, since the cost of that has no bound.
"""

from msgspec import Struct

from cacheproof.engine.session.settings import Settings


class Idleness(Struct, frozen=True, kw_only=True):
    """A session, as it stands when its timer is set and again when it fires."""

    now: float
    last_start: float | None
    """When the last turn's final call started. None once anything has cancelled the timer."""
    lifetime_s: float | None
    context_tokens: int
    sub_agent: bool = False
    compacted: bool = False
    busy: bool = False
    """A compaction is under way. A turn need not set this, since it cancels the timer."""

    def due(self) -> float | None:
        if self.last_start is None or self.lifetime_s is None:
            return None
        return self.last_start + max(self.lifetime_s - 60, self.lifetime_s / 2)

    def refusal(self, settings: Settings) -> str | None:
        """The first reason not to compact."""
        idle_s = self.now - (self.last_start or 0)
        reasons = {
            "feature-off": not settings.idle_compact,
            "auto-off": not settings.auto_compact,
            "native-strategy": settings.compacted_by == "provider",
            "engine-managed": settings.compacted_by == "engine",
            "child-session": self.sub_agent,
            "no-call": self.last_start is None,
            "already-compacted": self.compacted,
            "below-threshold": self.context_tokens < settings.idle_compact_at_tokens,
            "unknown-lifetime": self.lifetime_s is None,
            "cache-expired": idle_s >= (self.lifetime_s or 0),
            "busy": self.busy,
        }
        return next((reason for reason, holds in reasons.items() if holds), None)
