"""The answers to all that is no model call: token counts, explicit caches and model lists."""

from urllib.parse import urlsplit

from cacheproof.fakes.cache.simulation import Simulation
from cacheproof.fakes.replies.stored import is_stored_route
from cacheproof.wire.codecs.json import Json
from cacheproof.wire.errors import Refusal
from cacheproof.wire.exchange import Exchange, Response
from cacheproof.wire.formats.side_replies import counted_request, write_count, write_models
from cacheproof.wire.routes import Route, embedding_route_of, route_of


def serves(method: str, url: str) -> bool:
    """Whether the fake hosts have a route for this request, be it a model call or not."""
    lists_models = method == "GET" and write_models(url, {})
    is_call = route_of(method, url) or embedding_route_of(method, url, b"")
    return bool(is_call or lists_models or is_stored_route(url))


def answer_side_route(
    route: Route | None, exchange: Exchange, simulation: Simulation
) -> Json | Refusal:
    if route and route.action == "count":
        return write_count(route.format, simulation.count(counted_request(exchange)))
    if route:
        resource = simulation.manage(exchange)
        if exchange.method == "POST" and not isinstance(resource, Refusal):
            exchange.response = Response(name=resource.get("name"))
        return resource
    if exchange.method == "HEAD":
        return {}
    if exchange.method == "GET" and (models := write_models(exchange.url, exchange.headers)):
        return models
    path = urlsplit(exchange.url).path
    return Refusal(404, f"cacheproof's hosts have no route for {exchange.method} {path}.")
