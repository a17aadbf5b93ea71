"""Asks Anthropic to compare each request with the session's last one, and records the answer."""

import json
import logging
from typing import Any

from msgspec import Struct

from cacheproof.engine.config import Diagnostics
from cacheproof.engine.lru import Recent
from cacheproof.engine.policy.context import header
from cacheproof.engine.policy.mutations import Mutation
from cacheproof.engine.telemetry.diagnostics import records
from cacheproof.wire.codecs.json import Json
from cacheproof.wire.exchange import Response
from cacheproof.wire.formats.diagnostics import ANTHROPIC_BETA, betas
from cacheproof.wire.formats.patch import DIAGNOSTICS

SHORT_GAP_MS = 5 * 60_000
_BETAS = "anthropic-beta"

Line = tuple[int, str]
"""A logging level and a message."""


class Question(Struct, frozen=True):
    """What a record takes from the request."""

    session: str
    model: str
    betas: list[str]
    fields: Json


class Chain:
    def __init__(self, settings: Diagnostics) -> None:
        self._settings = settings
        self._last: Recent[str, records.DiagnosticsRecord] = Recent()
        self._announced: Recent[str, None] = Recent()

    def ask(self, mutation: Mutation) -> Question | None:
        """Opt the request in, where its host offers diagnostics and its session is known."""
        context, draft = mutation.context, mutation.draft
        offered = (mutation.resolution.provider, draft.route.format)
        if offered != ("anthropic", "anthropic-messages"):
            return None
        if not (self._settings.enabled and mutation.allowed and context.session):
            return None

        if (asked := draft.get(DIAGNOSTICS)) is None:
            last = self._last.get(context.session)
            asked = {"previous_message_id": last and last.message_id}
            draft.put(DIAGNOSTICS, asked)
        given = header(mutation.request, _BETAS) or ""
        sent = betas({_BETAS: given})
        if self._settings.beta_header and ANTHROPIC_BETA not in sent:
            sent.add(ANTHROPIC_BETA)
            mutation.headers[_BETAS] = f"{given},{ANTHROPIC_BETA}".removeprefix(",")
        fields = {
            "source": context.source,
            "synthetic": records.SYNTHETIC.get(context.source, False),
            "account_id": self._settings.account_id,
            "betas_hash": records.betas_hash(sent),
            "session_id": context.sid,
            "is_subagent": context.parent is not None,
            "ttl_sent": draft.last_ttl(),
            "previous_message_id": asked.get("previous_message_id"),
        }
        return Question(context.session, draft.model, sorted(sent), fields)

    def answered(
        self, question: Question, response: Response, diagnostics: Any, now_ms: int
    ) -> list[Line]:
        """The lines to log. Only a valid reply moves the chain on."""
        fields = {"ts_ms_received": now_ms, "model": response.model, "message_id": response.id}
        if question.model != response.model:
            fields["requested_model"] = question.model
        record = records.record_of(question.fields | fields, response.usage, diagnostics)
        if record is None or response.error is not None:
            return []

        lines = [(logging.DEBUG, record.line())]
        if (betas_hash := question.fields["betas_hash"]) not in self._announced:
            self._announced[betas_hash] = None
            lines.append((logging.DEBUG, records.betas_line(question.betas)))
        if forgotten_early(record, self._last.get(question.session)):
            ids = {key: getattr(record, key) for key in ("message_id", "previous_message_id")}
            message = f"short-gap previous_message_not_found {json.dumps(ids)}"
            lines.append((logging.WARNING, message))
        self._last[question.session] = record
        return lines


def forgotten_early(
    record: records.DiagnosticsRecord, previous: records.DiagnosticsRecord | None
) -> bool:
    """The provider has lost a fingerprint that is too young to have expired."""
    return (
        record.miss_reason == "previous_message_not_found"
        and previous is not None
        and previous.message_id == record.previous_message_id
        and 0 <= record.ts_ms_received - previous.ts_ms_received < SHORT_GAP_MS
    )
