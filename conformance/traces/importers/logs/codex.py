"""Codex's rollouts, in `~/.codex/sessions`: a session's history, with usage after each reply."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw

from cacheproof.conformance.traces.importers.logs.calls import LoggedCall, start_of
from cacheproof.conformance.traces.importers.logs.usage import chat_usage
from cacheproof.conformance.traces.importers.values import first, mapping, mappings, text
from cacheproof.wire.codecs.json import Json
from cacheproof.wire.exchange import Exchange
from cacheproof.wire.formats.fields import dig, present

DROPS = "It has no tools, cache key or headers, and its history is not exactly what was sent."

_TYPES = ("session_meta", "turn_context", "response_item", "event_msg", "token_usage_record")
_OWN_FIELDS = ("internal_chat_message_metadata_passthrough",)


def recognises(record: Any) -> bool:
    return isinstance(record, dict) and "payload" in record and record.get("type") in _TYPES


class Rollout:
    def __init__(self) -> None:
        self._session: Json = {}
        self._turn: Json = {}
        self._history: list[Raw] | None = []
        """None once it has changed in a way that the rollout does not show."""
        self._sent: int | None = None
        """How much of the history stood before the reply that has no usage yet."""
        self._asked_at: float | None = None
        """When the latest item came that the model did not make."""
        self._sent_at: float | None = None
        self._latest_usage: Json | None = None

    def read(self, record: Any) -> Iterator[Exchange]:
        ts, payload = start_of(record, "timestamp"), mapping(record.get("payload"))
        match record.get("type"), payload:
            case "session_meta", _:
                # Keep the first, since a forked session also logs its parent's.
                self._session = self._session or payload
            case "turn_context", _:
                self._turn = payload
            case "response_item", _:
                self._add(payload, ts)
            case "compacted", {"replacement_history": list(items)}:
                self._history, self._sent = list(map(_encoded, mappings(items))), None
            case ("compacted", _) | ("event_msg", {"type": "thread_rolled_back"}):
                self._history, self._sent = None, None
            case ("token_usage_record", {"usage": dict(counts)}) | (
                "event_msg",
                {"type": "token_count", "info": {"last_token_usage": dict(counts)}},
            ):
                yield from self._exchanges(counts, payload, ts)

    def _add(self, item: Json, ts: float) -> None:
        kind = str(item.get("type"))
        is_from_model = item.get("role") == "assistant" or kind.endswith(("reasoning", "_call"))
        if self._sent is None and is_from_model:
            self._sent = len(self._history or ())
            self._sent_at = self._asked_at
        elif not is_from_model:
            self._asked_at = ts
            if item.get("role") == "user":
                self._sent = None  # If the previous reply has no usage yet, it was interrupted.
        if self._history is not None and kind != "ghost_snapshot":
            self._history.append(_encoded(item))

    def _exchanges(self, counts: Json, payload: Json, ts: float) -> Iterator[Exchange]:
        usage = chat_usage(
            total=counts.get("input_tokens"),
            read=counts.get("cached_input_tokens"),
            write=counts.get("cache_write_input_tokens"),
            write_long=None,
            output=counts.get("output_tokens"),
        )
        # Usage is logged in two forms, and again whenever the rate limits change.
        if usage == self._latest_usage or not counts.get("input_tokens"):
            return
        sent, self._sent, self._latest_usage = self._sent, None, usage
        model = text(payload.get("model")) or text(self._turn.get("model"))
        call = LoggedCall(
            ts=ts if sent is None else self._sent_at or ts,
            end=ts,
            model=model,
            provider=self._session.get("model_provider"),
            format="openai-responses",
            reply_id=payload.get("response_id"),
            usage=usage,
            conversation=self._session.get("id"),
            labels={"project": first(self._session | self._turn, "cwd")},
        )
        for exchange in call.exchanges():
            if self._history and sent:
                instructions = self._session.get("base_instructions")
                effort = text(self._turn.get("effort"))
                exchange.body = present(
                    model=model,
                    instructions=text(dig(instructions, "text") or instructions),
                    input=self._history[:sent],
                    reasoning=effort and {"effort": effort},
                )
                exchange.unrecorded = frozenset({"tools", "cache_key", "headers", "text"})
            yield exchange


def _encoded(item: Json) -> Raw:
    sent = {name: value for name, value in item.items() if name not in _OWN_FIELDS}
    return Raw(msgspec.json.encode(sent))
