"""One call, and the same call as each recorder stores it."""

import gzip
import json
import zlib
from base64 import b64encode

import brotli
import yaml
from click.testing import CliRunner

from cacheproof.cli import main
from cacheproof.conformance.traces import Recordings
from cacheproof.conformance.traces.calls import Calls
from cacheproof.wire.codecs.compression import zstd
from cacheproof.wire.errors import InputError

URL = "https://api.anthropic.com/v1/messages"
REQUEST = {
    "model": "claude-sonnet-4-6",
    "tools": [{"name": "t", "input_schema": {"z": 1.5, "a": [True, None, "2023-06-01", "12e3"]}}],
    "messages": [{"role": "user", "content": "Grüße \u2028 🎉\nyes"}],
}
USAGE = {"input_tokens": 3, "cache_read_input_tokens": 2048, "output_tokens": 5}
REPLY = {"id": "msg_1", "model": "claude-sonnet-4-6", "content": [], "usage": USAGE}
REQUEST_TEXT, REPLY_TEXT = json.dumps(REQUEST), json.dumps(REPLY)
OPENING = {"message": REPLY | {"usage": USAGE | {"output_tokens": 1}}}
STREAM = (
    f"event: message_start\ndata: {json.dumps(OPENING)}\n\n"
    'event: message_delta\ndata: {"usage": {"output_tokens": 5, "input_tokens": null}}\n\n'
)
TS, ISO, HTTP_DATE = 1798695885.0, "2026-12-31T05:44:45.000Z", "Thu, 31 Dec 2026 05:44:45 GMT"
BETA = {"anthropic-beta": "a, b"}
LINE = {"ts": TS, "url": URL, "headers": BETA, "body": REQUEST, "status": 200, "response": REPLY}
COMPRESSORS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstd.compress,
}


def base64(data):
    return b64encode(data).decode()


def jsonl(*lines):
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines)


def dump(*documents):
    return yaml.dump_all(documents, sort_keys=False, allow_unicode=True)


def vcr_interaction(request=None, response=None):
    sent = {"body": REQUEST_TEXT, "headers": {"Anthropic-Beta": ["a", b"b"]}}
    answered = {"body": {"string": REPLY_TEXT}, "headers": {"Date": [HTTP_DATE]}}
    return {
        "request": sent | {"method": "POST", "uri": URL} | (request or {}),
        "response": answered | {"status": {"code": 200, "message": "OK"}} | (response or {}),
    }


def vcr(request=None, response=None):
    return dump({"interactions": [vcr_interaction(request, response)], "version": 1})


def har(content=None, headers=(), indent=2, **entry):
    betas = [{"name": "Anthropic-Beta", "value": value} for value in "ab"]
    request = {"method": "POST", "url": URL, "headers": betas, "postData": {"text": REQUEST_TEXT}}
    response = {"status": 200, "headers": headers, "content": content or {"text": STREAM}}
    entry = {"startedDateTime": ISO, "request": request, "response": response} | entry
    return json.dumps({"log": {"version": "1.2", "entries": [entry]}}, indent=indent)


def read(tmp_path, content, name="recording"):
    """The exchanges and the remarks."""
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    [recording] = Recordings([path])
    exchanges = Calls([recording], is_lone_trace=True).in_time_order(list)
    if recording.problem:
        raise InputError(f"{path}: {recording.problem}")
    return exchanges, recording.notes.remarks


def assert_is_the_call(exchange, ts=TS, url=URL):
    assert (exchange.method, exchange.url, exchange.ts) == ("POST", url, ts)
    assert json.dumps(json.loads(exchange.text)) == REQUEST_TEXT  # Key order too.
    assert (exchange.headers["anthropic-beta"], exchange.status) == ("a, b", 200)
    assert (exchange.response.id, exchange.response.usage) == ("msg_1", USAGE)


def _cassettes():
    zipped = gzip.compress(STREAM.encode())
    halves = [zipped[:10], zipped[10:]]
    brotli_header = [{"name": "content-encoding", "value": "br"}]
    plain = vcr_interaction()
    undated = {"headers": {}}
    ruby = vcr_interaction(
        {"method": "post", "body": {"encoding": "UTF-8", "string": REQUEST_TEXT}},
        undated | {"body": {"base64_string": base64(REPLY_TEXT.encode())}},
    ) | {"recorded_at": HTTP_DATE}
    r_language = vcr_interaction(
        response=undated | {"status": 200, "body": {"raw_gzip": base64(zipped)}}
    ) | {"recorded_at": "2026-12-31 05:44:45"}
    sent = {"method": "POST", "url": URL, "headers": BETA, "body": REQUEST_TEXT}
    dated = {"headers": {"date": HTTP_DATE}}
    go = {"id": 0, "request": sent, "response": dated | {"body": STREAM, "status": "200 OK"}}
    encoded = {"body": base64(STREAM.encode()), "bodyEncoding": "base64", "status": 200}
    datadog = dated | {"status": {"code": 200}, "body": f"base64:{base64(zipped)}"}
    opencode = {"transport": "http", "request": sent, "response": dated | encoded}
    return {
        "vcrpy": vcr(),
        "vcrpy-json": json.dumps({"version": 1, "interactions": [go]}, indent=4),
        "vcrpy-binary": vcr({"body": REQUEST_TEXT.encode()}, {"body": {"string": STREAM.encode()}}),
        "vcrpy-parsed": vcr(
            {"body": None, "parsed_body": REQUEST}, {"body": None, "parsed_body": REPLY}
        ),
        "vcrpy-aiohttp": vcr({"body": REQUEST}),
        "vcrpy-old-httpx": dump(
            {
                "interactions": [
                    plain | {"response": dated | {"content": STREAM, "status_code": 200}}
                ]
            }
        ),
        "vcrpy-stale-encoding": vcr(
            response={"headers": {"Date": [HTTP_DATE], "Content-Encoding": ["br"]}}
        ),
        "vcrpy-scrubbed-encoding": vcr(
            response={
                "headers": {"Date": [HTTP_DATE], "Content-Encoding": "**REDACTED**"},
                "body": {"string": zipped},
            }
        ),
        **{
            f"vcrpy-{name}": vcr(
                {"headers": BETA | {"content-encoding": name}, "body": pack(REQUEST_TEXT.encode())},
                {
                    "headers": {"Date": [HTTP_DATE], "Content-Encoding": [name]},
                    "body": {"string": pack(STREAM.encode())},
                },
            )
            for name, pack in COMPRESSORS.items()
        },
        "cassetter": vcr(
            {"body": {"type": "json", "content": REQUEST}},
            {"status": 200, "body": {"type": "binary", "content": zipped.hex()}},
        ),
        "langchain": dump({"requests": [plain["request"]], "responses": [plain["response"]]}),
        "ruby": "---\n" + dump({"http_interactions": [ruby]}).replace("!!binary", "!binary"),
        "r": dump({"http_interactions": [r_language]}),
        "go-vcr": "---\n" + dump({"version": 2, "interactions": [go]}),
        "opencode": json.dumps({"metadata": {"url": ""}, "interactions": [opencode]}, indent=2),
        "opencode-minified": json.dumps({"metadata": {"url": ""}, "interactions": [opencode]}),
        "dd-trace-py": json.dumps({"request": sent, "response": datadog}, indent=2),
        "har": har(),
        "har-minified": har(indent=None),
        "har-base64": har({"text": base64(STREAM.encode()), "encoding": "base64"}),
        "polly": har({"text": json.dumps([*map(base64, halves)]), "encoding": "base64"}),
        "polly-hex": har(
            {"text": json.dumps([brotli.compress(STREAM.encode()).hex()])}, brotli_header
        ),
    }


CASSETTES = _cassettes()


def chat(turns, clock=False):
    """The trace lines of a conversation with Claude. With `clock`, its system prompt changes."""
    marker = {"cache_control": {"type": "ephemeral"}}
    rules = " ".join(f"Rule {n} is that parcel {n * 7} goes first." for n in range(600))
    lines, history = [], []
    for turn in range(turns):
        system = [
            {"type": "text", "text": (f"It is 10:0{turn}. " if clock else "") + rules} | marker
        ]
        history = [*history, {"role": "user", "content": f"Where is parcel {turn}?"}]
        body = {"model": REQUEST["model"], "max_tokens": 9, "system": system, "messages": history}
        lines.append({"ts": TS + turn * 10, "url": URL, "body": body | marker})
        history = [*history, {"role": "assistant", "content": f"Parcel {turn} is on its way."}]
    return lines


def judged(path):
    """The verdict of `check`, and the codes of its errors and warnings."""
    done = CliRunner().invoke(main, ["check", "--format=json", str(path)], catch_exceptions=False)
    [trace] = json.loads(done.stdout)["traces"]
    codes = {finding["code"] for finding in trace["findings"] if finding["severity"] != "note"}
    return trace["verdict"], sorted(codes)
