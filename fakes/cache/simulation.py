"""The one cache simulation, which the hosts and `check` share. It does no I/O."""

from urllib.parse import urlsplit

from msgspec.structs import asdict, replace

from cacheproof.fakes.cache.call import (
    NO_FAULT,
    Call,
    InjectedFault,
    Lookup,
    ModelRequest,
    uncached,
)
from cacheproof.fakes.cache.explicit_caches import Resources
from cacheproof.fakes.cache.refusals import Bindings, refusal_of
from cacheproof.fakes.cache.rendering import as_rendered
from cacheproof.fakes.cache.response_chains import Chains
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.fakes.cache.rules import Rules
from cacheproof.fakes.cache.store import Cache
from cacheproof.fakes.cache.tokens import Sizes
from cacheproof.wire.codecs.json import Json, text_of
from cacheproof.wire.errors import MalformedRequest, Refusal
from cacheproof.wire.exchange import Exchange, Response
from cacheproof.wire.formats.gemini import resource as resources
from cacheproof.wire.formats.replies import read_usage
from cacheproof.wire.prompt.decode import Decoder
from cacheproof.wire.prompt.model import Prompt
from cacheproof.wire.routes import Route, route_of
from cacheproof.wire.usage import Usage


class Simulation:
    def __init__(self, rulebook: Rulebook, provider: str | None = None) -> None:
        self._rulebook, self._provider = rulebook, provider
        self._decoder, self._cache = Decoder(), Cache()
        self._chains, self._resources, self._bindings = Chains(), Resources(), Bindings()
        self._now = 0.0

    def replay(self, exchange: Exchange, index: int) -> Call | None:
        """Put a recorded exchange through the cache. None if it is no model call."""
        route, response = route_of(exchange.method, exchange.url), exchange.response or Response()
        status = exchange.status or 0
        if route and route.action == "resource" and status < 400:
            self.manage(exchange)
        request = self.admit(exchange, index)
        if request is None:
            return None
        # What the provider did outranks what we expect of it, and a trace may begin mid-way.
        refusal = None if status not in (0, 400) or request.partial else request.refusal
        if status == 400 and not refusal and "cache" in text_of(response.error).lower():
            refusal = Refusal(400, "The recorded error is about the cache.")
        if refusal or status >= 400:
            return uncached(request, refusal, failed=status >= 400)
        reported = read_usage(request.route.format, response.usage or {})
        call = self.use_cache(replace(request, refusal=None), reported=reported)
        return self.answered(call, response.id, reported.output if reported else 0)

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
        host = urlsplit(exchange.url).hostname or ""
        request = ModelRequest(
            index=index,
            ts=exchange.ts,
            route=route,
            host=host if self._rulebook.provider_at(host) else "",
            headers=exchange.headers,
            prompt=prompt,
            rules=rules,
            refusal=refusal_of(prompt, rules, exchange.method == "WS"),
        )
        request = self._restored(request)
        drops_unbound = prompt.reply_options.drops_unbound_reasoning
        if rules.binds_reasoning and not (request.refusal or drops_unbound):
            request = replace(request, refusal=self._bindings.refusal_of(request.prompt))
        return replace(request, prompt=as_rendered(request))

    def use_cache(
        self, request: ModelRequest, fault: InjectedFault = NO_FAULT, reported: Usage | None = None
    ) -> Call:
        sizes = Sizes(request.prompt, request.rules, reported)
        if name := request.prompt.resource:
            predicted, lookup = self._read_explicit(name, sizes)
        else:
            predicted, lookup = self._cache.use(request, sizes, fault)
        return Call(**asdict(request), predicted=predicted, reported=reported, lookup=lookup)

    def _read_explicit(self, name: str, sizes: Sizes) -> tuple[Usage, Lookup]:
        """An explicit cache is read whole, and turns the implicit one off."""
        stored = self._resources.find(name, self._now)
        end = len(stored.prompt.blocks) if stored else 0
        read = sizes.up_to(end)
        lookup = Lookup(read_to=end, kept_to=end, kept_tokens=read, marked_to=end)
        return Usage(sizes.total, read), lookup

    def answered(self, call: Call, reply_id: str | None, output_tokens: int) -> Call:
        """The call with its reply's id, by which later requests can now name it."""
        call = replace(call, reply_id=reply_id)
        self._cache.add_reply(output_tokens)
        self._chains.remember(call, output_tokens)
        return call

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
        prompt = self._decoder.decode(route, exchange.body)
        # An alias or a deployment's name says less than the model that a recording shows answering.
        answered = exchange.response.model if exchange.response else None
        model = answered if answered and self._rulebook.knows(answered) else prompt.model
        url, format = exchange.url, route.format
        provider = self._provider or self._rulebook.provider_for(url, format, model)
        marked = bool(prompt.mark) or bool(prompt.marks())
        return prompt, self._rulebook.rules(provider, model, format, marked)

    def _restored(self, request: ModelRequest) -> ModelRequest:
        """With what the host holds for the request put back: a chain, or an explicit cache."""
        prompt = request.prompt
        if earlier := self._chains.before(prompt):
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
        return replace(request, prompt=prompt.after(stored.prompt, stored.prompt.history))
