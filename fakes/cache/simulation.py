"""The one cache simulation, which the hosts and `check` share. It does no I/O."""

from urllib.parse import urlsplit

from msgspec.structs import replace

from cacheproof.fakes.cache.call import NO_FAULT, Call, InjectedFault, Lookup
from cacheproof.fakes.cache.explicit_caches import Resources
from cacheproof.fakes.cache.refusals import Bindings, refusal_of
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
from cacheproof.wire.prompt.model import Located, Prompt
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
        call = self.admit(exchange, index)
        if call is None:
            return None
        # What the provider did outranks what we expect of it, and a trace may begin mid-way.
        if status not in (0, 400) or call.partial:
            call.refusal = None
        if status == 400 and not call.refusal and "cache" in text_of(response.error).lower():
            call.refusal = Refusal(400, "The recorded error is about the cache.")
        call.failed = status >= 400
        if not (call.refusal or call.failed):
            call.reported = read_usage(call.route.format, response.usage or {})
            self.use_cache(call)
            self.answered(call, response.id, call.reported.output if call.reported else 0)
        return call

    def admit(self, exchange: Exchange, index: int) -> Call | None:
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
        call = Call(
            index=index,
            ts=exchange.ts,
            route=route,
            host=host if self._rulebook.provider_at(host) else "",
            headers=exchange.headers,
            prompt=prompt,
            rules=rules,
            refusal=refusal_of(prompt, rules, exchange.method == "WS"),
        )
        self._restore(call)
        if rules.binds_reasoning and not (
            call.refusal or prompt.reply_options.drops_unbound_reasoning
        ):
            call.refusal = self._bindings.refusal_of(call.prompt)
        call.prompt = _as_rendered(call)
        return call

    def use_cache(self, call: Call, fault: InjectedFault = NO_FAULT) -> None:
        if not call.prompt.resource:
            call.predicted, call.lookup = self._cache.use(call, fault)
            return
        # An explicit cache is read whole, and turns the implicit one off.
        sizes = Sizes(call.prompt, call.rules, call.reported)
        stored = self._resources.find(call.prompt.resource, self._now)
        end = len(stored.prompt.blocks) if stored else 0
        call.predicted = Usage(sizes.total, sizes.up_to(end))
        call.lookup = Lookup(read_to=end, kept_to=end, kept_tokens=sizes.up_to(end), marked_to=end)

    def answered(self, call: Call, reply_id: str | None, output_tokens: int) -> None:
        self._cache.add_reply(output_tokens)
        call.reply_id = reply_id
        self._chains.remember(call, output_tokens)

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

    def _restore(self, call: Call) -> None:
        """Put back what the host holds for the request: a chain, or an explicit cache."""
        prompt = call.prompt
        if earlier := self._chains.before(prompt):
            call.prompt = self._chains.follow(earlier, prompt)
            call.follows, call.partial = earlier.call.index, earlier.call.partial
        elif prompt.continues:
            message = f"Previous response with id '{prompt.continues}' not found."
            call.refusal = call.refusal or Refusal(400, message, "previous_response_not_found")
            call.prompt, call.partial = prompt.settle(), True
        elif not prompt.resource:
            call.prompt = self._chains.recognise(prompt.settle() if prompt.conversation else prompt)
        else:
            self._restore_resource(call, prompt.resource)

    def _restore_resource(self, call: Call, name: str) -> None:
        prompt, stored = call.prompt, self._resources.find(name, self._now)
        if stored is None:
            call.refusal, call.partial = resources.NOT_FOUND, True
        elif prompt.tools or prompt.system or "tool_choice" in prompt.settings:
            call.refusal = resources.OWN_HEAD
        elif stored.prompt.model != prompt.model:
            call.refusal = Refusal(400, "The model differs from that of the CachedContent.")
        else:
            call.prompt = prompt.after(stored.prompt, stored.prompt.history)


def _as_rendered(call: Call) -> Prompt:
    """The prompt as the model gets it, where the host does not pass it on as sent."""
    prompt = call.prompt
    if call.strips_reasoning:
        turn = prompt.turn_start()
        earlier = [block for block in prompt.history[:turn] if block.kind != "reasoning"]
        prompt = replace(prompt, history=earlier + prompt.history[turn:])
    if "media" in call.rules.settings:
        image = next((block for block in prompt.history if block.kind == "media"), None)
        if image:
            settings = prompt.settings | {"media": Located(image.path, True)}
            prompt = replace(prompt, settings=settings)
    return prompt
