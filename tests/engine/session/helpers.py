"""A session wired to a fake host, with everything that it sent kept for inspection."""

import json

import httpx
from msgspec.structs import replace

from cacheproof.conformance.reference import project
from cacheproof.conformance.reference.matrix import BY_NAME
from cacheproof.engine import Config, Engine
from cacheproof.engine.session import Dispatcher, Session, Settings, Transcript
from cacheproof.engine.session.overrides import Overrides
from cacheproof.fakes.clock import Clock
from cacheproof.fakes.host import Host
from cacheproof.fakes.interception import transport
from cacheproof.fakes.script import Step
from cacheproof.wire.formats.messages import ToolCall


def calling(name="read", **arguments):
    return Step(calls=[ToolCall(name, arguments or {"path": "cart"})])


def refusal(message, status=400):
    return httpx.Response(status, json={"type": "error", "error": {"message": message}})


class Bench:
    """`veto` sees each request's body first, and may answer in the host's place."""

    def __init__(self, route="claude", endpoint=None, functions=None, **settings):
        self.host = Host(clock=Clock(stopped_at=1_800_000_000))
        self.requests, self.receipts = [], []
        self.veto = lambda body: None
        self.overrides = Overrides()
        self.config = Config(metrics_file=None, log_prefix_changes=False)
        self.functions = functions or project.functions(50)
        endpoint = replace(BY_NAME[f"{route} smart"].endpoint, **endpoint or {})
        self.start(endpoint, Transcript("ses_1", "/srv/shop"), Settings(**settings))

    def start(self, endpoint, transcript, settings):
        self.dispatcher = Dispatcher(
            httpx.Client(transport=httpx.MockTransport(self._answer)),
            settings,
            engine=Engine(self.config),
            clock=self.host.clock.now,
            policy_for=lambda project: self.overrides,
            on_receipt=self.receipts.append,
        )
        self.session = Session(self.dispatcher, endpoint, transcript, self.functions)

    def restart(self):
        stored = Transcript.load(self.session.transcript.dump())
        self.start(self.session.endpoint, stored, self.dispatcher.settings)

    def configure(self, **patch):
        self.dispatcher.settings = self.dispatcher.settings.patched(patch)

    def say(self, *replies, situation=project.SITUATION, **options):
        self.host.script.add(*replies)
        return self.session.say(f"Question {len(self.requests)}.", situation, **options)

    def wait(self, minutes):
        self.host.clock.advance(60 * minutes)

    @property
    def bodies(self):
        return [json.loads(request.content) for request in self.requests]

    @property
    def keys(self):
        return [body.get("prompt_cache_key") for body in self.bodies]

    @property
    def ttls(self):
        return ["1h" if b'"ttl":"1h"' in request.content else "5m" for request in self.requests]

    @property
    def purposes(self):
        return [receipt.caller.purpose for receipt in self.receipts]

    def _answer(self, request):
        self.requests.append(request)
        return self.veto(request.content.decode()) or transport(self.host).handle_request(request)
