"""Sends a conversation: with its key, breakpoints and lifetime, and through the policy layer."""

import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.engine.lru import Recent
from cacheproof.engine.middleware import Engine
from cacheproof.engine.policy.context import Context, Request
from cacheproof.engine.session.breakpoints import marked
from cacheproof.engine.session.endpoint import Endpoint
from cacheproof.engine.session.keys import Caller, cache_key, key_headers
from cacheproof.engine.session.lifetimes import Waits
from cacheproof.engine.session.overrides import Overrides, Selector, decide
from cacheproof.engine.session.settings import Mode, Settings
from cacheproof.engine.session.tools import SEARCH, searching_in_history
from cacheproof.wire.codecs.json import dumps
from cacheproof.wire.formats.fields import dig
from cacheproof.wire.formats.messages import Conversation, Reply
from cacheproof.wire.formats.replies import ReplyReader
from cacheproof.wire.formats.requests import auth_headers, request_path, write_request
from cacheproof.wire.routes import Route

if TYPE_CHECKING:
    import httpx

_TTL = "ttl"
_NAMED_IN_REFUSAL = {_TTL: re.compile(r"\bttl\b", re.I), SEARCH.name: re.compile(SEARCH.name)}
"""What a host may refuse and a call can do without. Any other 400 is the call's own fault."""


class CallFailed(Exception):
    """The host refused a call, or its reply was cut off or of no use."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"HTTP {status}: {message}")
        self.status = status


class Receipt(Struct, frozen=True, kw_only=True):
    """One answered call. Its usage is in the reply, as the host reported it."""

    reply: Reply
    started: float
    caller: Caller | None = None
    """None for a side call."""
    cache_ttl: str | None = None
    """`1h` if the host accepted that lifetime, and so not after a retry without it."""
    thinking_dropped: bool = False
    """The call went out without the reasoning of the tool steps before it."""


class Dispatcher:
    """One for each process. What it learns of waits and refusals ends with it."""

    def __init__(
        self,
        client: "httpx.Client",
        settings: Settings | None = None,
        *,
        engine: Engine | None = None,
        clock: Callable[[], float] = time.time,
        policy_for: Callable[[str], Overrides] = lambda project: Overrides(),
        on_receipt: Callable[[Receipt], None] = lambda receipt: None,
    ) -> None:
        self.settings = settings or Settings()
        self.engine = engine or Engine(clock=clock)
        self.clock = clock
        self._client = client
        self._policy_for = policy_for
        self._on_receipt = on_receipt
        self._waits: Recent[tuple[str, str], Waits] = Recent()
        self._refused: Recent[tuple[str, str, str], set[str]] = Recent()

    def call(
        self,
        endpoint: Endpoint,
        conversation: Conversation,
        caller: Caller,
        thinking_dropped: bool = False,
    ) -> Receipt:
        transcript, started = caller.transcript, self.clock()
        target = Selector(
            project=transcript.project,
            session=transcript.id,
            provider=endpoint.provider,
            model=endpoint.model,
        )
        decision = decide(self._policy_for(transcript.project), target, self.settings.prompt_cache)
        key = cache_key(decision, caller, endpoint, conversation)
        context = Context(
            provider=endpoint.provider,
            session=caller.name,
            parent=transcript.id if caller.sub_agent else None,
            compaction=caller.purpose.endswith("summary"),
            repeats_prefix=caller.purpose == "summary",
            off=decision.mode == "off",
        )

        def attempt(extras: set[str]) -> Reply:
            request = replace(conversation, cache_key=key)
            if SEARCH.name in extras:
                request = searching_in_history(request)
            if endpoint.takes_markers:
                request = marked(request, decision.mode, "1h" if _TTL in extras else None)
            return self.send(endpoint, request, context)

        talk = (transcript.id, endpoint.provider, endpoint.model)
        extras = {_TTL} if self._wants_an_hour(endpoint, caller, decision.mode) else set()
        if endpoint.is_chatgpt and SEARCH in conversation.tools:
            extras.add(SEARCH.name)
        extras -= self._refused.get(talk, set())
        try:
            reply = attempt(extras)
        except CallFailed as failure:
            blamed = {name for name in extras if _NAMED_IN_REFUSAL[name].search(str(failure))}
            if failure.status != 400 or not blamed:
                raise
            extras -= blamed
            reply = attempt(extras)
            self._refused[talk] = self._refused.get(talk, set()) | blamed
        receipt = Receipt(
            reply=reply,
            started=started,
            caller=caller,
            cache_ttl="1h" if _TTL in extras else None,
            thinking_dropped=thinking_dropped,
        )
        self._on_receipt(receipt)
        return receipt

    def call_aside(self, endpoint: Endpoint, conversation: Conversation) -> Reply:
        """A title, a probe or a side chat. No setting reaches it, and it has no key."""
        started = self.clock()
        request = marked(conversation, "legacy") if endpoint.takes_markers else conversation
        reply = self.send(endpoint, request, Context(provider=endpoint.provider, off=True))
        self._on_receipt(Receipt(reply=reply, started=started))
        return reply

    def _wants_an_hour(self, endpoint: Endpoint, caller: Caller, mode: Mode) -> bool:
        if mode == "off" or not endpoint.takes_ttl:
            return False
        if self.settings.prompt_cache_ttl == "1h" or not self.settings.wait_cache:
            return self.settings.prompt_cache_ttl == "1h"
        if caller.purpose == "separate-summary":
            return False  # Its prefix is not the session's, and is never read again.
        prefix = (caller.name, endpoint.provider)
        self._waits[prefix] = waits = self._waits.get(prefix, Waits()).at(self.clock())
        return waits.ttl == "1h"

    def send(self, endpoint: Endpoint, conversation: Conversation, context: Context) -> Reply:
        """One request and its reply, with no retry."""
        format, cloud = endpoint.format, endpoint.cloud
        conversation = replace(conversation, stream=endpoint.stream)
        url = endpoint.base_url.rstrip("/") + request_path(format, conversation, cloud)
        headers = {
            "content-type": "application/json",
            # A cloud takes a bearer token, whichever format it serves.
            **auth_headers("openai-chat" if cloud else format, endpoint.api_key),
            **key_headers(endpoint, conversation.cache_key),
        }
        body = dumps(write_request(format, conversation, cloud)).encode()
        flight = self.engine.prepare(Request(url, headers, body), context)
        sent = flight.request
        response = self._client.post(sent.url, headers=sent.headers, content=sent.body)

        content_type = response.headers.get("content-type", "")
        flight.begin(response.status_code, content_type)
        flight.feed(response.content)
        flight.finish()
        reader = ReplyReader(Route(format), content_type)
        reader.feed(response.content)
        if response.is_success and (reply := reader.reply()):
            return reply
        unexplained = "the reply is incomplete" if response.is_success else response.reason_phrase
        message = dig(reader.response().error, "message") or unexplained
        raise CallFailed(response.status_code, str(message))
