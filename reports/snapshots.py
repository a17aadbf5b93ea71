"""A syrupy extension that keeps an agent's per-turn wire changes under review."""

from typing import Any

from syrupy.extensions.amber import AmberSnapshotExtension
from syrupy.types import SerializableData

from cacheproof.conformance.threads import threaded
from cacheproof.reports.wire_changes import wire_changes


class WireChanges(AmberSnapshotExtension):
    """`assert exchanges == snapshot(extension_class=WireChanges)`"""

    def serialize(self, data: SerializableData, **kwargs: Any) -> str:
        return super().serialize(wire_changes(threaded(data)), **kwargs)
