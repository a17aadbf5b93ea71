"""Small gateways: faithful ones, and ones with a single mistake."""

import itertools
import json
import socket
import time

import httpx
from click.testing import CliRunner

from cacheproof.cli.gateway import command
from cacheproof.fakes.host import Answer, json_answer
from cacheproof.fakes.server import Server
from cacheproof.wire.formats.replies import ReplyReader, write_reply
from cacheproof.wire.routes import route_of

CLAUDE, GPT = "claude-sonnet-4-6", "gpt-5.6"
HTTP = httpx.Client(trust_env=False)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Passing:
    """Passes everything on. The others override one step."""

    port = None

    def handle(self, method, url, headers, body):
        if method != "POST":
            return json_answer({}, 405)
        headers = {k: v for k, v in headers.items() if k not in ("host", "content-length")}
        return self.relay(httpx.URL(url).path, headers, json.loads(body))

    def relay(self, path, headers, body):
        url = f"http://127.0.0.1:{self.port}{path}"
        got = HTTP.post(url, headers=self.headers(headers), json=self.request(body))
        content_type = {"content-type": got.headers["content-type"]}
        return Answer(got.status_code, content_type, [self.reply(got.content)])

    def headers(self, headers):
        return headers

    def request(self, body):
        return body

    def reply(self, content):
        return content


def gateway(base=Passing, **steps):
    """`base`, with functions in the place of some of its steps."""
    made = base()
    vars(made).update(steps)
    return made


def play(miniature, *options, model=CLAUDE, path="", **env):
    """The outcome of the command, as click's runner gives it."""
    with Server(miniature) as server:
        miniature.port = free_port()
        arguments = [server.url + path, "--port", str(miniature.port), "--model", model, *options]
        return CliRunner().invoke(command, arguments, env=env, catch_exceptions=False)


def without(value, field):
    if isinstance(value, list):
        return [without(each, field) for each in value]
    if isinstance(value, dict):
        return {key: without(each, field) for key, each in value.items() if key != field}
    return value


def dropping(field):
    return gateway(request=lambda body: without(body, field))


def dropping_at_top(field):
    return gateway(request=lambda body: {k: v for k, v in body.items() if k != field})


def dropping_within(section, field):
    def request(body):
        return {k: without(v, field) if k == section else v for k, v in body.items()}

    return gateway(request=request)


def sorting_keys():
    return gateway(request=lambda body: json.loads(json.dumps(body, sort_keys=True)))


def aliasing(model):
    return gateway(request=lambda body: body | {"model": model})


def prefixing(text):
    """It puts `text()` before the system prompt of a Messages request."""

    def request(body):
        return body | {"system": [{"type": "text", "text": text()}, *body.get("system", [])]}

    return gateway(request=request)


def telling_the_time():
    return prefixing(lambda: f"It is {time.strftime('%X')}.")


def rotating_keys():
    keys = itertools.cycle(["first-key", "second-key"])
    return gateway(headers=lambda headers: headers | {"x-api-key": next(keys)})


def pinning_keys():
    def headers(sent):
        return sent | {"x-api-key": f"key-{hash(sent['x-session-id']) % 2}"}

    return gateway(headers=headers)


def hiding_reads():
    return gateway(reply=lambda content: content.replace(b"cache_read_input_tokens", b"other"))


class ChatOnly(Passing):
    def relay(self, path, headers, body):
        if not path.endswith("/chat/completions"):
            return json_answer({"error": {"message": "no such route"}}, 404)
        return super().relay(path, headers, body)


class Translating(ChatOnly):
    """Chat in, and Messages out. Like most, it has no counter for writes."""

    def relay(self, path, headers, body):
        if not path.endswith("/chat/completions"):
            return super().relay(path, headers, body)
        answer = Passing.relay(self, "/v1/messages", headers, to_messages(body))
        if answer.status != 200:
            return answer
        reader = ReplyReader(route_of("POST", "/v1/messages"))
        reader.feed(answer.chunks[0])
        stream = bool(body.get("stream"))
        written = write_reply(route_of("POST", path), reader.reply(), style="reads", stream=stream)
        return Answer(200, {"content-type": written.content_type}, written.chunks)


def to_messages(chat):
    body = {"model": chat["model"], "max_tokens": chat["max_tokens"], "system": [], "messages": []}
    for message in chat["messages"]:
        if message["role"] == "system":
            body["system"] += _blocks(message)
        else:
            role = "assistant" if message["role"] == "assistant" else "user"
            body["messages"].append({"role": role, "content": _blocks(message)})
    body["tools"] = [
        {
            "name": tool["function"]["name"],
            "description": tool["function"]["description"],
            "input_schema": tool["function"]["parameters"],
        }
        | _marker(tool)
        for tool in chat.get("tools", [])
    ]
    # A top-level marker means the same as one on the last block.
    body["messages"][-1]["content"][-1] |= _marker(chat)
    return body | {"stream": bool(chat.get("stream"))}


def _blocks(message):
    content = message["content"] or []
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    if message["role"] == "tool":
        result = {"tool_use_id": message["tool_call_id"], "content": parts[0]["text"]}
        return [{"type": "tool_result"} | result | _marker(parts[0])]
    return parts + [
        {
            "type": "tool_use",
            "id": call["id"],
            "name": call["function"]["name"],
            "input": json.loads(call["function"]["arguments"]),
        }
        for call in message.get("tool_calls", [])
    ]


def _marker(element):
    return {"cache_control": element["cache_control"]} if "cache_control" in element else {}
