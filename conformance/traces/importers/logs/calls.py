"""What the importers of logs share: from what a log says of a call, to an exchange."""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec
from msgspec import Raw, Struct

from cacheproof.conformance.traces.importers.logs.usage import (
    format_of_usage,
    response_of,
    usage_in,
)
from cacheproof.conformance.traces.importers.values import (
    first,
    labels_of,
    mappings,
    seconds,
    text,
    time_at,
    usable_url,
)
from cacheproof.wire.codecs.json import Json
from cacheproof.wire.errors import InputError
from cacheproof.wire.exchange import NO_BODY, Exchange, Part, Response
from cacheproof.wire.formats.chat.prompt import ROLES
from cacheproof.wire.routes import Format

_PATHS: dict[Format, str] = {
    "anthropic-messages": "/v1/messages",
    "openai-responses": "/v1/responses",
    "openai-chat": "/v1/chat/completions",
    "gemini": "/v1beta/models/{model}:generateContent",
    "bedrock-converse": "/model/{model}/converse",
}
# A model's name shows who made it, but not who resold it, so the URL gets a leading `/name/`.
_RESELLER = re.compile(r"bedrock|vertex|azure|openrouter")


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
    usage: Json | None = None
    """In any format. The reply's own is preferred."""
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
        format = self.format or format_of(body or {}, self.reply) or self._likely_format(body)
        response = self._response(format)
        model = text(self.model) or text((body or {}).get("model")) or response.model
        if not model or not (body or response.usage or self.status >= 400):
            return []
        response.model = response.model or model
        end = seconds(self.end)
        exchange = Exchange(
            ts=self.ts,
            url=self._url(format, model),
            body=Raw(msgspec.json.encode(_as_sent(body, format, model))) if body else NO_BODY,
            status=self.status,
            response=response,
            conversation=text(self.conversation),
            account=self.account,
            labels=labels_of(self.labels),
            duration_s=end - self.ts if end and self.ts and end >= self.ts else None,
            unrecorded=frozenset({"headers", *self.unrecorded} if body else {"body"}),
            origin=text(self.origin) or "",
        )
        return [exchange]

    def _likely_format(self, body: Json | None) -> Format:
        return (None if body else format_of_usage(self.usage)) or "openai-chat"

    def _response(self, format: Format) -> Response:
        """The reply without its error message, which may echo an unknown credential."""
        found = response_of(format, self.reply)
        usage = usage_in(format, found.usage) or usage_in(format, self.usage)
        return Response(
            id=found.id or text(self.reply_id),
            model=found.model,
            usage=usage,
            diagnostics=found.diagnostics,
        )

    def _url(self, format: Format, model: str) -> str:
        address = text(self.address) or ""
        host = urlsplit(usable_url(address if "/" in address else f"//{address}")).hostname
        origin = f"https://{quote(host)}" if host else ""
        reseller = _RESELLER.search(str(self.provider).lower())
        prefix = f"/{reseller[0]}" if reseller else ""
        if format == "gemini":
            model = model.rpartition("/")[2]
        return origin + prefix + _PATHS[format].format(model=quote(model, safe=""))


def start_of(record: Any, *names: str) -> float:
    """The time in the first of these fields. Without one, a log's record has no place."""
    ts = time_at(names[0], first(record, *names)) if isinstance(record, dict) else None
    if ts is None:
        raise InputError(f"it has no `{names[0]}`")
    return ts


def holds_prompt(body: Json) -> bool:
    """Whether this is a request as providers take it, and no placeholder or framework's form."""
    match body:
        case {"messages": [_, *_] as messages}:
            return all(map(_is_message, messages))
        case {"input": str() | [dict(), *_]}:
            return True
        case {"contents": [dict(), *_]}:
            return "config" not in body  # With `config`, these are the arguments of Google's SDK.
    return False


def _is_message(message: Any) -> bool:
    match message:
        case {"role": str(role)} if role in ROLES and "parts" not in message:
            content = message.get("content")
            is_parts = isinstance(content, list) and all(isinstance(part, dict) for part in content)
            return is_parts or isinstance(content, str | None)
    return False


def format_of(body: Json, reply: Any) -> Format | None:
    """The format, where something in the request or its reply belongs to only one."""
    messages, tools = mappings(body.get("messages")), mappings(body.get("tools"))
    parts = [part for each in messages for part in mappings(each.get("content"))]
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
