"""Requests for the policy layer, and an engine whose files a test can read."""

import json

from cacheproof.engine import Context, Engine, Request
from cacheproof.engine.config import parse_config

ENV = (
    "You are powered by the model named m.\n"
    "About where you run:\n"
    "<env>\n  Working directory: /app\n  Platform: linux\n  Date: Monday\n</env>"
)
SYSTEM = f"Be brief.\n{ENV}\nRun the tests."
MOVED = f"Be brief.\n\nRun the tests.\n{ENV}"
OPTIONS = {"mode": "implicit", "ttl": "30m"}


def tool(name, description="Does it.", **properties):
    schema = {"type": "object", "properties": properties}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


def chat(model, system=SYSTEM, history=(), headers=None, **fields):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": "Hi"}, *history]
    body = {"model": model, "messages": messages, "tools": [tool("read")]} | fields
    return post("/v1/chat/completions", body, headers)


def post(path, body, headers=None):
    text = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Request(f"https://host.test{path}", headers or {}, text)


def body_of(request):
    return json.loads(request.body)


def config_of(**settings):
    config, problems = parse_config(settings)
    assert not problems
    return config


def completion(total=1000, read=0, write=0, reply_id="chat_1", **message):
    details = {"cached_tokens": read, "cache_write_tokens": write}
    return {
        "id": reply_id,
        "choices": [{"message": {"content": "Done."} | message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": total, "prompt_tokens_details": details},
    }


class Bench:
    """An engine on a stopped clock, which writes under `folder`."""

    def __init__(self, folder, **settings):
        self.path = folder / "metrics.jsonl"
        self.config = config_of(metricsFile=str(self.path), **settings)
        self.now = 1_800_000_000
        self.restart()

    def restart(self):
        self.engine = Engine(self.config, lambda: self.now)

    def send(self, request, reply=None, status=200, **context):
        flight = self.engine.prepare(request, Context(**{"session": "s1"} | context))
        if reply is not None:
            flight.begin(status, "application/json")
            flight.feed(json.dumps(reply).encode())
            flight.finish()
        return flight.request

    def records(self, name=None):
        """Those of one kind or one reason. No test expects an error unless it asks for them."""
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        records = [json.loads(line) for line in lines]
        errors = [record for record in records if record["kind"] == "telemetry-error"]
        assert name == "telemetry-error" or not errors
        return [r for r in records if name is None or name in (r["kind"], r.get("reason"))]
