"""One request and what came of it, and the line that stands for them in a trace."""

from functools import lru_cache
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from cacheproof.wire import credentials
from cacheproof.wire.accounts import account_of
from cacheproof.wire.codecs.json import Json, Sliced, decode, raw
from cacheproof.wire.context import NO_CONTEXT, STANDARD, Context, Tariff
from cacheproof.wire.hints import SESSION_HEADERS
from cacheproof.wire.masking import masked_name
from cacheproof.wire.prompt.model import Prompt
from cacheproof.wire.reply_print import ReplyPrint
from cacheproof.wire.usage import Step, Usage

TRACE_VERSION = 1
NO_BODY = Raw(b"null")

Part = Literal["body", "system", "tools", "markers", "cache_key", "headers", "key_order", "text"]
"""What a log may fail to record. `text` means that long texts may have been cut."""

USAGE_ALONE = frozenset[Part]({"body"})

Undecoded = Raw | Sliced
"""A JSON body. A reader that has to scan it anyway hands it on sliced, to save a second scan."""

_OPTIONAL_FIELDS = ("conversation", "account", "labels", "duration_s")
_TRACE_FIELDS = ("ts", "method", "url", "headers", "body", "status", "response", *_OPTIONAL_FIELDS)
_ID_HEADERS = {name for pair in SESSION_HEADERS for name in pair}
_ANY_JSON = msgspec.json.Decoder(Raw)


class Response(Struct, omit_defaults=True):
    """What a reply says about the cache. Its text is not kept."""

    id: str | None = None
    model: str | None = None
    usage: Json | None = None
    """The usage in the provider's own fields. Most logs give only `Exchange.usage`."""
    diagnostics: Json | None = None
    error: Any = None
    name: str | None = None
    """The name of the explicit cache that the request created."""
    service_tier: str | None = None
    """The tier that served the call, where the reply names it outside its usage."""
    reply_print: ReplyPrint | None = None


class Exchange(Struct):  # Not `kw_only`, which is slower to unpickle.
    url: str
    ts: float | None = None
    """When the request was sent, in seconds since the epoch."""
    method: str = "POST"
    headers: dict[str, str] = {}
    """The headers, by lower-case name."""
    body: Undecoded = NO_BODY
    """Make one with `as_body`, and read it through `text`."""
    prompt: Prompt | None = None
    """The body, if a worker process has decoded it. `body` is then empty."""
    status: int | None = None
    response: Response | None = None
    conversation: str | None = None
    """An id that all requests of one conversation have."""
    account: str | None = None
    """Any stable name for whose cache it used: a hash of the key, a region or a deployment."""
    labels: dict[str, str] = {}
    duration_s: float | None = None
    unrecorded: frozenset[Part] = frozenset()
    """Parts that its log does not hold. That `body` lacks them proves nothing."""
    usage: Usage | None = None
    """What the provider counted. Every reader fills this in, and the four fields after it."""
    counted: bool = False
    """The usage has cache counters. Without them, its read of 0 says nothing."""
    extra_steps: tuple[Step, ...] = ()
    tariff: Tariff = STANDARD
    context: Context = NO_CONTEXT
    source: str = ""
    """The file that it was read from."""
    place: str = ""
    """The exchange's place in its file, such as `line 7`. It is not written to a trace."""
    index: int | None = None
    """The exchange's position in a trace or cassette, which sorting by time does not change."""
    origin: str = ""
    """The log or instrumentor that described it. Two of them may describe one call."""

    @property
    def text(self) -> bytes:
        return msgspec.json.encode(self.body)

    def mask_keys(self) -> None:
        """Note the account, and mask the keys that stand where a report would show them whole.

        The request's own key is also masked in its body: an agent may have read its `.env`.
        """
        account, keys = _account_and_keys(self.url, tuple(self.headers.items()))
        self.account = masked_name(self.account, "account", keys) if self.account else account
        self.conversation = self.conversation and masked_name(self.conversation, "", keys)
        if self.labels:
            self.labels = {name: masked_name(v, name, keys) for name, v in self.labels.items()}
        if ids := self.headers.keys() & _ID_HEADERS:
            self.headers = self.headers | {
                name: masked_name(self.headers[name], "", keys) for name in ids
            }
        if keys:
            text = self.text
            if any(key in text for key in keys):
                self.body = Raw(credentials.without(text, keys))


@lru_cache(maxsize=256)  # A client sends the same headers again and again.
def _account_and_keys(
    url: str, headers: tuple[tuple[str, str], ...]
) -> tuple[str | None, tuple[bytes, ...]]:
    return account_of(url, dict(headers)), tuple(credentials.keys_of(url, dict(headers)))


def as_body(data: bytes | Raw) -> Raw:
    """Any bytes as an exchange's body: JSON as it is, and anything else as a JSON string."""
    try:
        return decode(data, _ANY_JSON)
    except msgspec.DecodeError:
        text = bytes(data).decode(errors="replace")
        return raw(text) if text else NO_BODY


def trace_line(exchange: Exchange) -> bytes:
    """One whole line of a trace, with no credential in it."""
    record = {name: getattr(exchange, name) for name in _TRACE_FIELDS} | {
        "url": credentials.public_url(exchange.url),
        "headers": credentials.public_headers(exchange.headers),
        "body": as_body(exchange.text),
        "account": exchange.account or account_of(exchange.url, exchange.headers),
    }
    for optional in _OPTIONAL_FIELDS:
        if not record[optional]:
            del record[optional]
    if response := exchange.response:
        error = credentials.masked_error(
            response.error, exchange.status, exchange.url, exchange.headers
        )
        record["response"] = msgspec.structs.replace(response, error=error)
    text = msgspec.json.encode({"version": TRACE_VERSION} | record)
    # In JSON a line break can only be white space between tokens.
    line = text.replace(b"\n", b" ").replace(b"\r", b" ")
    return credentials.masked(line, exchange.url, exchange.headers) + b"\n"
