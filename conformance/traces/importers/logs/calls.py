"""What the importers of logs share: from what a log says of a call, to an exchange."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec
from msgspec import Struct

from cacheproof.conformance.traces.importers.logs.usage import counts_in
from cacheproof.conformance.traces.importers.times import required_time, seconds
from cacheproof.conformance.traces.importers.values import (
    first,
    labels_of,
    mapping,
    mappings,
    text,
    unpacked,
    usable_url,
)
from cacheproof.wire.codecs.json import Json, raw
from cacheproof.wire.context import Context, Tariff
from cacheproof.wire.errors import InputError
from cacheproof.wire.exchange import NO_BODY, USAGE_ALONE, Exchange, Part, Response
from cacheproof.wire.formats.billing import Counts, miss_reason, take_counts, tariff_with
from cacheproof.wire.formats.chat.prompt import ChatRole
from cacheproof.wire.formats.replies import facts_of, reader_of
from cacheproof.wire.providers import known_providers
from cacheproof.wire.routes import Format, Route

_PATHS: dict[Format, str] = {
    "anthropic-messages": "/v1/messages",
    "openai-responses": "/v1/responses",
    "openai-chat": "/v1/chat/completions",
    "gemini": "/v1beta/models/{model}:generateContent",
    "bedrock-converse": "/model/{model}/converse",
}
_HOST_NAMES = {
    "bedrock": "bedrock|^aws$",
    "vertex": "vertex",
    "azure": "azure",
    "openrouter": "openrouter",
    "chatgpt": "chatgpt|openai-codex",
}
"""What logs call the providers that sell others' models. A model's name shows only its maker."""
_API_NAMES = ("anthropic", "gemini", "openai")
"""Logs also use these names for any host that has the same API."""


_SPREADSHEET_NUMBER = re.compile(r"[3-6]\d{4}(?:[.,]\d+)?|\d[.,]\d{1,6}E\+\d+")
"""A count of days, or a count of seconds that has been rounded."""


class _Message(Struct):
    """What a message must be like for a provider to take it."""

    role: ChatRole
    content: str | list[dict[str, Any]] | None = None
    parts: None = None


_Messages = list[_Message]


class LoggedCall(Struct, kw_only=True):
    """One model call. Most fields take whatever the log holds, and ignore what is of no use."""

    ts: float | None
    end: Any = None
    model: Any = None
    provider: Any = None
    address: Any = None
    """The provider's host, or a URL on it."""
    format: Format | None = None
    """The format of `body`, if the log says. Otherwise it is inferred from the body's shape."""
    body: Json | None = None
    reply: Any = None
    reply_id: Any = None
    usage: Counts | None = None
    """The reply's own is preferred."""
    service_tier: Any = None
    status: int = 200
    conversation: Any = None
    account: str | None = None
    labels: Json = {}
    unrecorded: Iterable[Part] = ()
    origin: Any = None
    """What described it, where one log gathers the descriptions of several instrumentors."""

    def exchanges(self) -> list[Exchange]:
        """The exchange, unless the log says too little for it to be known as a model call."""
        body = self.body if self.body and holds_prompt(self.body) else None
        model = text(self.model) or text((body or {}).get("model"))
        format = self.format or format_of(body or {}, self.reply)
        format = format or ("openai-chat" if body else format_for(model or ""))
        reply = _facts_in(format, self.reply)
        counts, model = counts_in(reply.usage) or self.usage, model or reply.model
        if not (body or counts or self.status >= 400):
            return []
        if not model:
            if counts:
                raise InputError("it has usage but names no model")
            return []
        end = seconds(self.end)
        url, tariff = address_of(format, model, text(self.provider), text(self.address))
        exchange = Exchange(
            ts=self.ts,
            url=url,
            body=raw(_as_sent(body, format, model)) if body else NO_BODY,
            status=self.status,
            # The reply's error is left out, since it may echo an unknown credential.
            response=Response(
                id=reply.id or text(self.reply_id),
                model=reply.model or model,
                diagnostics=reply.diagnostics,
            ),
            conversation=text(self.conversation),
            account=self.account,
            labels=labels_of(self.labels),
            duration_s=end - self.ts if end and self.ts and end >= self.ts else None,
            unrecorded=frozenset({"headers", *self.unrecorded}) if body else USAGE_ALONE,
            origin=text(self.origin) or "",
            tariff=tariff_with(tariff, {"service_tier": reply.service_tier or self.service_tier}),
        )
        take_counts(exchange, counts)
        exchange.tariff = tariff_with(exchange.tariff, self.body or {})
        if reply.diagnostics:
            exchange.context = Context(miss_reason=miss_reason(reply.diagnostics))
        return [exchange]


@lru_cache(maxsize=256)
def format_for(model: str) -> Format:
    """The format in which a model is usually called, for a log that does not say."""
    if "claude" in model:
        return "anthropic-messages"
    if "gemini" in model:
        return "gemini"
    return "openai-responses" if re.search(r"gpt-\d|codex", model) else "openai-chat"


@lru_cache(maxsize=1024)
def address_of(
    format: Format, model: str, provider: str | None, address: str | None
) -> tuple[str, Tariff]:
    """A URL that leads to the provider's rules, and a tariff that leads to its prices."""
    address = address or ""
    given = urlsplit(usable_url(address if "/" in address else f"//{address}"))
    origin = f"https://{quote(given.hostname)}" if given.hostname else ""
    prefix = f"/{name}" if (name := _provider_called(provider or "")) else ""
    if format == "gemini":
        model = model.rpartition("/")[2]
    url = origin + prefix + _PATHS[format].format(model=quote(model, safe=""))
    return url, Tariff(url=origin + given.path, seller=provider)


def _provider_called(logged: str) -> str | None:
    """The built-in provider that a log's name stands for, if that name shows whose host it is."""
    hosted = (name for name, each in known_providers().items() if each.hosts)
    patterns = [*_HOST_NAMES.items(), *((n, f"^{n}") for n in hosted if n not in _API_NAMES)]
    return next((name for name, pattern in patterns if re.search(pattern, logged, re.I)), None)


def _facts_in(format: Format, reply: Any) -> Response:
    """What a logged reply says, be it a document, a list of events or a stream's text."""
    if not reply:
        return Response()
    if isinstance(reply, dict):
        return facts_of(format, [reply])
    if isinstance(reply, list):
        return facts_of(format, mappings(reply))
    return reader_of(Route(format), "", str(reply).encode(errors="replace")).response()


def start_of(record: Any, *names: str) -> float:
    """The time in the first of these fields. Without one, a log's record has no place."""
    value = first(record, *names) if isinstance(record, dict) else None
    if isinstance(value, str) and _SPREADSHEET_NUMBER.fullmatch(value):
        raise InputError(
            f"a spreadsheet has turned `{names[0]}` into {value}; use the export as it came"
        )
    return required_time(names[0], value)


def object_in(record: Json, name: str) -> Json:
    """The object in a field that holds usage. Text that is no JSON would hide its counts."""
    value = unpacked(record.get(name))
    if isinstance(value, str) and value.strip() not in ("", "null", "None"):
        raise InputError(f"its `{name}` is no JSON, or is cut off")
    return mapping(value)


def holds_prompt(body: Json) -> bool:
    """Whether this is a request as providers take it, and no placeholder or framework's form."""
    match body:
        case {"messages": [_, *_] as messages}:
            try:
                msgspec.convert(messages, _Messages)
            except msgspec.ValidationError:
                return False
            return True
        case {"input": str() | [dict(), *_]}:
            return True
        case {"contents": [dict(), *_]}:
            return "config" not in body  # With `config`, these are the arguments of Google's SDK.
    return False


def format_of(body: Json, reply: Any) -> Format | None:
    """The format, where something in the request or its reply belongs to only one."""
    messages, tools = mappings(body.get("messages")), mappings(body.get("tools"))
    contents = (each["content"] for each in messages if isinstance(each.get("content"), list))
    parts = [part for content in contents for part in content if isinstance(part, dict)]
    if not messages and "contents" in body:
        return "gemini"
    if not messages and "input" in body:
        return "openai-responses"
    if parts and not any("type" in part for part in parts):
        return "bedrock-converse"
    if any("function" in tool for tool in tools) or any("tool_calls" in m for m in messages):
        return "openai-chat"
    if (
        "system" in body
        or any("input_schema" in tool for tool in tools)
        or any(part.get("type") == "tool_use" for part in parts)
    ):
        return "anthropic-messages"
    match reply:
        case {"type": "message"} | [{"type": "message_start"}, *_]:
            return "anthropic-messages"
    return None


def _as_sent(body: Json, format: Format, model: str) -> Json:
    match body.get("messages"):
        # Loggers put Anthropic's system prompt where OpenAI has it.
        case [{"role": "system"} as system, *rest] if format == "anthropic-messages":
            body = {"system": system.get("content")} | body | {"messages": rest}
    return body | {"model": model}
