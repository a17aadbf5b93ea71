"""Turns exchanges into calls: each is decoded, and served by the backend. It does no I/O."""

from urllib.parse import urlsplit

from msgspec.structs import replace

from cacheproof.fakes.cache.backend import Backend, write_delay
from cacheproof.fakes.cache.breakpoints import last_markable, marked_at
from cacheproof.fakes.cache.call import (
    NO_FAULT,
    Call,
    ModelRequest,
    uncached,
)
from cacheproof.fakes.cache.explicit_caches import Resources
from cacheproof.fakes.cache.message_threads import is_threaded, thread_refusal
from cacheproof.fakes.cache.refusals import Bindings, content_refusal, refusal_of
from cacheproof.fakes.cache.rendering import as_rendered
from cacheproof.fakes.cache.response_chains import Chains
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.fakes.cache.rules import Rules
from cacheproof.fakes.cache.tokens import Sizes
from cacheproof.wire.codecs.json import Json, text_of
from cacheproof.wire.errors import MalformedRequest, NoChatCall, Refusal
from cacheproof.wire.exchange import Exchange, Response
from cacheproof.wire.formats.billing import read_response, tariff_with
from cacheproof.wire.formats.gemini import resource as resources
from cacheproof.wire.hints import hints_of
from cacheproof.wire.prompt.decode import Decoder
from cacheproof.wire.prompt.model import Prompt, Section
from cacheproof.wire.routes import Route, route_of
from cacheproof.wire.usage import Usage


class Simulation:
    def __init__(self, rulebook: Rulebook, provider: str | None = None) -> None:
        self._rulebook, self._provider = rulebook, provider
        self._decoder, self.backend = Decoder(), Backend()
        self._chains, self._resources, self._bindings = Chains(), Resources(), Bindings()
        self._now = 0.0

    def replay(self, exchange: Exchange, index: int) -> Call | None:
        """Put a recorded exchange through the cache. None if it is no model call."""
        read_response(exchange)
        route, response = route_of(exchange.method, exchange.url), exchange.response or Response()
        status = exchange.status or 0
        if "body" in exchange.unrecorded:
            return None  # There is nothing to serve.
        if route and route.action == "resource" and status < 400:
            self.manage(exchange)
        try:
            request = self.admit(exchange, index)
        except NoChatCall:
            return None
        if request is None or _is_stored_elsewhere(request):
            return None
        refusal = _recorded_refusal(request, status, response)
        if refusal or status >= 400:
            self._resources.put_back(request.made)
            return uncached(replace(request, made=()), refusal, failed=status >= 400)
        reported, counted = exchange.usage, exchange.counted
        if reported and not counted and _is_only_the_uncached_rest(reported, request):
            reported = None
        # Where the provider has not said what was read, overlapping requests are taken to miss.
        fault = NO_FAULT if counted else write_delay(request)
        request = replace(_with_assumed_markers(request), refusal=None)
        call = self.backend.serve(request, fault, reported)
        output = reported.output if reported else 0
        return self.answered(replace(call, counted=counted), response, output)

    def admit(self, exchange: Exchange, index: int) -> ModelRequest | None:
        """Understand a request, and decide whether it is refused. None if it is no model call."""
        route = route_of(exchange.method, exchange.url)
        if route is None or route.action != "generate":
            return None
        prompt, rules = self._understand(exchange, route)
        if not prompt.model:
            raise MalformedRequest("model: Field required")
        if route.format == "gemini" and not prompt.history:
            raise MalformedRequest("contents is not specified")
        refusal = refusal_of(prompt, rules, exchange.method == "WS")
        request = self._request(exchange, index, route, prompt, rules)
        evicted = self._bindings.evicted or self._chains.may_have_lost(prompt)
        request = self._restored(replace(request, refusal=refusal, after_eviction=evicted))
        request = replace(request, prompt=as_rendered(request))
        drops_unbound = prompt.reply_options.drops_unbound_reasoning
        if rules.binds_reasoning and not (request.refusal or drops_unbound):
            request = replace(request, refusal=self._bindings.refusal_of(request.prompt))
        return request

    def _request(
        self, exchange: Exchange, index: int, route: Route, prompt: Prompt, rules: Rules
    ) -> ModelRequest:
        host, hints = urlsplit(exchange.url).hostname or "", hints_of(exchange.headers)
        return ModelRequest(
            index=index,
            ts=exchange.ts,
            route=route,
            host=host if self._rulebook.provider_at(host) else "",
            account=exchange.account,
            answered_by=exchange.response.model if exchange.response else None,
            headers=exchange.headers,
            hints=replace(hints, conversation=exchange.conversation or hints.conversation),
            labels=exchange.labels,
            duration_s=exchange.duration_s,
            unrecorded=exchange.unrecorded,
            tariff=tariff_with(exchange.tariff, prompt.fields),
            extra_steps=exchange.extra_steps,
            context=exchange.context,
            prompt=prompt,
            rules=rules,
        )

    def answered(self, call: Call, response: Response, output_tokens: int) -> Call:
        """The call with its reply's id, by which later requests can now name it."""
        call = replace(call, reply_id=response.id, reply_print=response.reply_print)
        self.backend.add_reply(output_tokens)
        self._chains.remember(call, output_tokens)
        return call

    def forget_idle_text(self) -> None:
        """Free memory that only saves time. The cache and the stored replies stay as they are."""
        self._decoder.forget_idle_text()

    def recall(self, reply_id: str) -> Call | None:
        found = self._chains.recall(reply_id)
        return found.call if found else None

    def count(self, exchange: Exchange) -> int:
        route = route_of(exchange.method, exchange.url)
        return Sizes(*self._understand(exchange, route)).total if route else 0

    def manage(self, exchange: Exchange) -> Json | Refusal:
        """Create, list, get, prolong or delete an explicit cache."""
        route, method = route_of(exchange.method, exchange.url), exchange.method.upper()
        if route is None:
            return resources.NOT_FOUND
        self._now = exchange.ts or self._now
        if method == "POST":
            response = exchange.response or Response()
            named = response.name or response.id
            return self._resources.create(*self._understand(exchange, route), self._now, named)
        if route.resource is None:
            return self._resources.listing(self._now)
        fields = self._understand(exchange, route)[0].fields if method == "PATCH" else {}
        return self._resources.change(method, route.resource, fields, self._now)

    def _understand(self, exchange: Exchange, route: Route) -> tuple[Prompt, Rules]:
        self._now = exchange.ts or self._now
        prompt = exchange.prompt or self._decoder.decode(route, exchange.body)
        return prompt, self._rules(exchange, route, prompt)

    def _rules(self, exchange: Exchange, route: Route, prompt: Prompt) -> Rules:
        # An alias or a deployment's name says less than the model that a recording shows answering.
        answered = exchange.response.model if exchange.response else None
        model = answered if answered and self._rulebook.knows(answered) else prompt.model
        provider = self._provider or self._rulebook.provider_for(exchange.url, route.format, model)
        return self._rulebook.rules_for(provider, model, route.format, prompt)

    def _restored(self, request: ModelRequest) -> ModelRequest:
        """The request with what the host holds for it put back: a chain, or an explicit cache."""
        prompt = request.prompt
        if self._chains.is_ambiguous(prompt):
            request = replace(request, follows_by_guess=True)
        earlier = self._chains.before(prompt)
        if is_threaded(request):
            request = replace(request, refusal=thread_refusal(request, earlier) or request.refusal)
        if earlier:
            whole, before = self._chains.follow(earlier, prompt), earlier.call
            return replace(request, prompt=whole, follows=before.index, partial=before.partial)
        if prompt.continues:
            message = f"Previous response with id '{prompt.continues}' not found."
            refusal = request.refusal or Refusal(400, message, "previous_response_not_found")
            return replace(request, prompt=prompt.settle(), refusal=refusal, partial=True)
        if prompt.resource:
            return self._with_resource(request, prompt.resource)
        whole = self._chains.recognise(prompt.settle() if prompt.conversation else prompt)
        return replace(request, prompt=whole)

    def _with_resource(self, request: ModelRequest, name: str) -> ModelRequest:
        prompt, stored = request.prompt, self._resources.find(name, self._now)
        if stored is None:
            return replace(request, refusal=resources.NOT_FOUND, partial=True)
        if prompt.tools or prompt.system or "tool_choice" in prompt.settings:
            return replace(request, refusal=resources.OWN_HEAD)
        if stored.prompt.model != prompt.model:
            refusal = Refusal(400, "The model differs from that of the CachedContent.")
            return replace(request, refusal=refusal)
        stored.reads += 1
        return replace(
            request,
            prompt=prompt.after(stored.prompt, []),
            explicit_blocks=len(stored.prompt.blocks),
            made=self._resources.take_unbilled(),
        )


def _is_stored_elsewhere(request: ModelRequest) -> bool:
    """Whether the request has no prompt of its own, as when it only names a stored one."""
    prompt = request.prompt
    return not (prompt.blocks or request.partial or prompt.reply_options.prewarm)


def _recorded_refusal(request: ModelRequest, status: int, response: Response) -> Refusal | None:
    """What the provider did outranks what we expect of it, and a trace may begin mid-way."""
    refusal = request.refusal if status in (0, 400) and not request.partial else None
    if refusal and refusal.routine:
        return None
    if status != 400:
        return refusal
    about_cache = "cache" in text_of(response.error).lower()
    recorded = Refusal(400, "The recorded error is about the cache.") if about_cache else None
    return refusal or content_refusal(request) or recorded


def _is_only_the_uncached_rest(reported: Usage, request: ModelRequest) -> bool:
    """Whether the reported total is only the uncached part.

    Claude's input count leaves out what was cached, and some logs keep only that count.
    """
    if request.rules.entries != "markers" or reported.total >= request.rules.minimum:
        return False
    return Sizes(request.prompt, request.rules).total >= 2 * request.rules.minimum


def _with_assumed_markers(request: ModelRequest) -> ModelRequest:
    """Where a log drops breakpoints, the head and the last block are taken to have had one."""
    prompt, rules = request.prompt, request.rules
    if "markers" not in request.unrecorded or rules.entries != "markers":
        return request
    ends = {prompt.start_of(Section.HISTORY), last_markable(prompt)}
    return replace(request, prompt=marked_at(prompt, ends, rules))
