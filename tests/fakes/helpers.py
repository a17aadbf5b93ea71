"""Requests for a host, in any format, and what came back."""

import json

from msgspec.structs import replace

from cacheproof.fakes.clock import Clock
from cacheproof.fakes.host import Host
from cacheproof.wire.formats.messages import BreakpointOptions, Conversation, Message, Text, Tool
from cacheproof.wire.formats.replies import ReplyReader
from cacheproof.wire.formats.requests import auth_headers, request_path, write_request
from cacheproof.wire.routes import route_of

ORIGIN = "http://host.test"
MODELS = {
    "anthropic-messages": "claude-sonnet-4-6",
    "openai-responses": "gpt-5.6-luna",
    "openai-chat": "gpt-4.1",
    "gemini": "gemini-2.5-flash",
    "bedrock-converse": "us.anthropic.claude-sonnet-4-6",
}
HANDBOOK = " ".join(f"Rule {n} is to keep shelf {n} tidy." for n in range(700))
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
READ = Tool("read", "Read a file.", SCHEMA)

# Tests of hard-coded URLs use a provider that does not exist, so that a fault cannot reach one.
ACME_URL = "https://api.acme.test/v1"
ACME_RULES = 'name = "acme"\nhosts = ["api.acme.test"]\n'


def stopped_host(**options):
    return Host(clock=Clock(stopped_at=1_800_000_000), **options)


def talk(format="anthropic-messages", turns=1, **changes):
    """A conversation that is large enough to cache, with a marker where the format needs one."""
    messages = []
    for turn in range(turns):
        messages += [Message("user", (Text(f"Question {turn}?"),))]
        messages += [Message("assistant", (Text(f"Answer {turn}."),))]
    marker = BreakpointOptions() if format in ("anthropic-messages", "bedrock-converse") else None
    messages[-2:] = [replace(messages[-2], marker=marker)]
    plain = Conversation(
        model=MODELS[format], messages=tuple(messages), system=HANDBOOK, tools=(READ,)
    )
    return replace(plain, **changes)


def send(host, format, conversation, *, prefix="", headers=None, **fields):
    """The host's answer, and the route that it came by. `fields` go on top of the body."""
    base = ORIGIN + prefix + ("/v1" if format.startswith("openai") else "")
    url = base + request_path(format, conversation)
    body = json.dumps(write_request(format, conversation) | fields).encode()
    answer = host.handle("POST", url, auth_headers(format, "key") | (headers or {}), body)
    return answer, route_of("POST", url)


def ask(host, format="anthropic-messages", conversation=None, **options):
    """The reply, or None if there was no whole one."""
    answer, route = send(host, format, conversation or talk(format), **options)
    reader = ReplyReader(route, answer.headers["content-type"])
    reader.feed(b"".join(answer.chunks))
    return reader.reply()


def document(answer):
    return json.loads(b"".join(answer.chunks))


def text_of(reply):
    return "".join(part.text for part in reply.parts if isinstance(part, Text))
