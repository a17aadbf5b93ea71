"""What the policy remembers of one session, and the events that need that memory."""

from collections.abc import Sequence

import msgspec

from cacheproof.engine.config import Options
from cacheproof.engine.policy.keys import affinity_id
from cacheproof.engine.policy.mutations import Mutation
from cacheproof.engine.policy.resolver import Resolution
from cacheproof.engine.telemetry.events import event, family_events
from cacheproof.engine.telemetry.fingerprints import Baseline, Shape, change_between, tool_shape
from cacheproof.engine.telemetry.reasoning import ReasoningTrail
from cacheproof.engine.telemetry.usage import UsageLedger
from cacheproof.wire.codecs.json import Json
from cacheproof.wire.usage import Usage

_REMEMBERED_RESOLUTIONS = 16
_LONGEST_EFFORT = 16


class Turns:
    """What is remembered of a conversation's turns, to compare the next one with."""

    def __init__(self) -> None:
        self.baseline = Baseline()
        self.shape: Shape | None = None
        self.effort: str | msgspec.UnsetType | None = msgspec.UNSET
        self.reasoning = ReasoningTrail()


class Watch:
    def __init__(self, session: str | None) -> None:
        self.session = session
        self.parent: str | None = None
        self.ledger = UsageLedger()
        self._resolutions: list[Resolution] = []
        self._routes: dict[str, str] = {}
        self._options_noted = False
        self._turns = Turns()
        self._has_tools = False

    def repeats_prefix(self, mutation: Mutation) -> bool:
        """Whether the request has the system text and the tools of the session's turns."""
        tools = tool_shape(mutation.draft.tool_lists())
        live = self._turns.shape
        shape = Baseline().shape(mutation.system, tools)
        return (
            live is not None
            and live.full_system_hash == shape.full_system_hash
            and live.wire_tools_hash == shape.wire_tools_hash
        )

    def observe(self, mutation: Mutation) -> tuple[list[Json], ReasoningTrail | None]:
        """The request's events, and the trail that should hear of its reply's reasoning."""
        resolution = mutation.resolution
        events = self._resolved(resolution)
        for record in mutation.events:
            if record["kind"] != "cache-options" or not self._options_noted:
                events.append(record)
            self._options_noted |= record["kind"] == "cache-options"
        if self.session is None:
            return events, None  # Requests without a session may be of many conversations.
        events += self._routed(resolution, mutation.options)
        if mutation.context.compaction:
            return events, None

        tools = tool_shape(mutation.draft.tool_lists())
        # Title and summary calls carry the session's id, but another prompt and no tools.
        if self._has_tools and not tools.tool_count:
            return events, None
        if tools.tool_count and not self._has_tools:
            self._turns, self._has_tools = Turns(), True
        turns = self._turns
        events += _reshaped(turns, turns.baseline.shape(mutation.system, tools), resolution)
        if _watches("reasoningEffortDiagnostics", resolution, mutation.options):
            events += _effort_changed(turns, mutation.draft.effort(), resolution)
        if not _watches("preserveThinkingIntegrity", resolution, mutation.options):
            return events, None
        if reasons := turns.reasoning.check(mutation.draft.reasoning()):
            events.append(event("reasoning-integrity", resolution, reasons=reasons))
        return events, turns.reasoning

    def count(self, usages: Sequence[Usage], resolution: Resolution, options: Options) -> Json:
        figures = self.ledger.add(usages, resolution.active.ratio)
        return event("usage", resolution, **figures, **self._sticky(resolution, options))

    def compacted(self) -> Json:
        return {
            "kind": "compaction",
            "reason": "compaction",
            "usageSamples": self.ledger.samples,
            "cumulative": self.ledger.cumulative,
        }

    def _resolved(self, resolution: Resolution) -> list[Json]:
        if resolution in self._resolutions:
            return []
        self._resolutions = [*self._resolutions, resolution][-_REMEMBERED_RESOLUTIONS:]
        return [{"kind": "policy-resolution"} | resolution.explain()]

    def _routed(self, resolution: Resolution, options: Options) -> list[Json]:
        if not resolution.provider:
            return []
        before = self._routes.get(resolution.policy, resolution.provider)
        self._routes[resolution.policy] = resolution.provider
        if before == resolution.provider:
            return []
        fields = {"from": before, "to": resolution.provider} | self._sticky(resolution, options)
        return family_events("provider_changed", resolution, **fields)

    def _sticky(self, resolution: Resolution, options: Options) -> Json:
        if self.session and _watches("stickySession", resolution, options):
            return {"stickySessionId": affinity_id(self.session)}
        return {}


def _watches(option: str, resolution: Resolution, options: Options) -> bool:
    return option in resolution.active.options and bool(msgspec.to_builtins(options)[option])


def _reshaped(turns: Turns, shape: Shape, resolution: Resolution) -> list[Json]:
    before = turns.shape
    if before and not shape.full_system_hash and shape.wire_tools_hash == before.wire_tools_hash:
        return []  # Keep the system hashes for the next request that has a system text.
    turns.shape = shape
    if before is None:
        return [event("prefix-observation", resolution, **msgspec.to_builtins(shape))]
    if not (change := change_between(before, shape)):
        return []
    fields = msgspec.to_builtins(change) | msgspec.to_builtins({"before": before, "after": shape})
    events = [event("prefix-change", resolution, **fields)]
    if "system_stable_prefix_changed" in change.reasons:
        events += family_events("system_prefix_changed", resolution, reasons=change.reasons)
    return events


def _effort_changed(turns: Turns, effort: str | None, resolution: Resolution) -> list[Json]:
    before, effort = turns.effort, effort and effort[:_LONGEST_EFFORT]
    if before is msgspec.UNSET or effort is not None:
        turns.effort = effort
    if before is msgspec.UNSET or before == turns.effort:
        return []
    reason = "gpt_reasoning_effort_changed"
    return [event("boundary", resolution, reason=reason, before=before, after=effort)]
