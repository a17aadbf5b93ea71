"""Puts together Codex's requests, as far as a rollout shows them: each has the history so far."""

from collections.abc import Iterable

from msgspec import Raw, Struct

from cacheproof.conformance.traces.importers.agents.codex import is_from_model
from cacheproof.conformance.traces.importers.values import mappings, text
from cacheproof.conformance.traces.records import FileRecord
from cacheproof.wire.codecs.json import Json, raw
from cacheproof.wire.exchange import USAGE_ALONE, Exchange
from cacheproof.wire.formats.fields import dig, present

_OWN_FIELDS = ("internal_chat_message_metadata_passthrough",)


class _Request(Struct):
    instructions: str | None
    effort: str | None
    history: list[Raw]
    """Shared with later requests, so only the first `length` items are its own."""
    length: int


class Requests:
    def __init__(self, records: Iterable[FileRecord], calls: set[str]) -> None:
        self._by_place: dict[str, _Request] = {}
        self._session: Json = {}
        self._effort: str | None = None
        self._history: list[Raw] | None = []
        """The history so far, or None after a change that the rollout does not show."""
        self._sent: int | None = None
        """How much of the history stood before the reply that has no usage yet."""
        for place, line in records:
            self._read(line)
            if place in calls:
                self._keep(place)

    def restore(self, exchange: Exchange) -> None:
        request = self._by_place.get(exchange.place)
        if request is None or exchange.response is None:
            exchange.unrecorded = USAGE_ALONE
            return
        exchange.body = present(
            model=exchange.response.model,
            instructions=request.instructions,
            input=request.history[: request.length],
            reasoning=request.effort and {"effort": request.effort},
        )

    def _read(self, line: object) -> None:
        match dig(line, "type"), dig(line, "payload"):
            case "session_meta", dict(session):
                # A fork also logs its parent's session. Any other begins a rollout of its own.
                known = (self._session.get("id"), self._session.get("forked_from_id"))
                if not self._session or (self._by_place and session.get("id") not in known):
                    self._session, self._history, self._sent = session, [], None
            case "turn_context", dict(turn):
                self._effort = text(turn.get("effort"))
            case "response_item", dict(item):
                self._add(item)
            case "compacted", {"replacement_history": list(items)}:
                self._history, self._sent = list(map(_encoded, mappings(items))), None
            case ("compacted", _) | ("event_msg", {"type": "thread_rolled_back"}):
                self._history, self._sent = None, None

    def _add(self, item: Json) -> None:
        if self._sent is None and is_from_model(item.get("type"), item.get("role")):
            self._sent = len(self._history or ())
        elif item.get("role") == "user":
            self._sent = None
        if self._history is not None and item.get("type") != "ghost_snapshot":
            self._history.append(_encoded(item))

    def _keep(self, place: str) -> None:
        if self._history and self._sent:
            given = self._session.get("base_instructions")
            instructions = text(dig(given, "text") or given)
            self._by_place[place] = _Request(instructions, self._effort, self._history, self._sent)
        self._sent = None


def _encoded(item: Json) -> Raw:
    sent = {name: value for name, value in item.items() if name not in _OWN_FIELDS}
    return raw(sent)
