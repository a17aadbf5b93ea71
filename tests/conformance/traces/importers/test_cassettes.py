import gzip
import io
import json
import zlib

import pytest

from cacheproof.wire.errors import InputError
from cacheproof.wire.formats.messages import Reply
from cacheproof.wire.formats.replies import read_usage, write_reply
from cacheproof.wire.routes import route_of
from cacheproof.wire.usage import Usage
from tests.conformance.traces.helpers import (
    CASSETTES,
    REQUEST_TEXT,
    TS,
    assert_is_the_call,
    base64,
    dump,
    har,
    read,
    vcr,
    vcr_interaction,
)

SAVES = {
    "plain": str.encode,
    "crlf-bom": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "zlib": lambda text: zlib.compress(text.encode()),
}


@pytest.mark.parametrize("kind", CASSETTES)
def test_every_recorder_gives_the_same_exchange_however_the_file_was_saved(tmp_path, kind):
    for save in SAVES.values():
        [exchange], remarks = read(tmp_path, save(CASSETTES[kind]))
        assert_is_the_call(exchange)
        assert remarks == []


def test_httpmock_with_a_binary_stream(tmp_path):
    path = "/model/amazon.nova-lite-v1%3A0/converse-stream"
    reply = Reply(id="", model="", usage=Usage(900, 800))
    stream = write_reply(route_of("POST", path), reply, style="reads", stream=True)
    when = {"path": path, "method": "POST", "query_param": [{"name": "a", "value": "b"}]}
    then = {"status": 200, "body": base64(b"".join(stream.chunks)), "body_encoding": "base64"}
    exchanges, _ = read(tmp_path, dump(*[{"when": when | {"body": "{}"}, "then": then}] * 2))
    assert [each.url for each in exchanges] == [f"{path}?a=b"] * 2
    assert read_usage("bedrock-converse", exchanges[1].response.usage) == reply.usage


@pytest.mark.parametrize("wrap", [io.BytesIO, lambda data: iter([data[:9], data[9:]])])
def test_a_body_that_vcrpy_stored_as_a_python_object(tmp_path, wrap):
    text = vcr({"body": wrap(REQUEST_TEXT.encode())})
    assert "!!python/object" in text
    [exchange], _ = read(tmp_path, text)
    assert_is_the_call(exchange)


def test_a_python_tag_runs_nothing(tmp_path):
    made = tmp_path / "made"
    [exchange], _ = read(tmp_path, f"{vcr()}extra: !!python/object/apply:os.mkdir ['{made}']\n")
    assert_is_the_call(exchange)
    assert not made.exists()


def test_aliases_are_followed(tmp_path):
    text = dump({"interactions": [vcr_interaction()] * 2})
    assert "*id001" in text
    _, second = read(tmp_path, text)[0]
    assert_is_the_call(second)


def test_half_a_surrogate_pair_in_a_parsed_body(tmp_path):
    [exchange], _ = read(tmp_path, vcr({"parsed_body": {"text": "cut \ud83d"}}))
    assert json.loads(exchange.text) == {"text": "cut \ufffd"}


def test_an_unquoted_date_stays_text(tmp_path):
    text = vcr({"headers": {"anthropic-version": "DATE"}}).replace("DATE", "2023-06-01")
    assert read(tmp_path, text)[0][0].headers == {"anthropic-version": "2023-06-01"}


@pytest.mark.parametrize("host", ["https://[REDACTED]", "https://<AZURE_HOST>", "<API_BASE>"])
def test_a_scrubbed_host(tmp_path, host):
    [exchange], _ = read(tmp_path, vcr({"uri": f"{host}/v1/messages"}))
    assert route_of("POST", exchange.url).format == "anthropic-messages"
    assert exchange.response.id == "msg_1"


@pytest.mark.parametrize(
    ("body", "headers", "path"),
    [
        (
            {"model": "m", "messages": [], "max_tokens": 9},
            {"anthropic-version": "-"},
            "/v1/messages",
        ),
        ({"model": "m", "messages": []}, {}, "/v1/chat/completions"),
        ({"model": "m", "input": "Hi."}, {}, "/v1/responses"),
        ({"model": "text-embedding-3-small", "input": "Hi."}, {}, "**REDACTED**"),
        ("no object", {}, "**REDACTED**"),
    ],
)
def test_a_url_that_was_scrubbed_whole_is_told_by_the_body(tmp_path, body, headers, path):
    request = {"uri": "**REDACTED**", "body": json.dumps(body), "headers": headers}
    [exchange], _ = read(tmp_path, vcr(request))
    assert exchange.url == path


def test_other_traffic_keeps_its_place_and_is_not_opened(tmp_path):
    upload = vcr_interaction({"uri": "https://example.com/files", "body": b"\x1f\x8b broken"})
    other, call = read(tmp_path, dump({"interactions": [upload, vcr_interaction()]}))[0]
    assert (other.text, other.response) == (b"null", None)
    assert_is_the_call(call)


def test_an_explicit_cache_keeps_its_name(tmp_path):
    made = {"name": "cachedContents/abc", "usageMetadata": {"totalTokenCount": 4096}}
    url = "https://generativelanguage.googleapis.com/v1beta/cachedContents"
    [exchange], _ = read(tmp_path, vcr({"uri": url}, {"body": {"string": json.dumps(made)}}))
    assert (exchange.response.name, exchange.response.usage) == tuple(made.values())


def test_a_request_that_got_no_reply(tmp_path):
    [exchange], _ = read(tmp_path, har(response={"status": 0, "headers": [], "content": {}}))
    assert (exchange.status, exchange.response.usage) == (None, None)


def test_a_damaged_reply_is_reported_and_its_request_is_kept(tmp_path):
    [exchange], [remark] = read(tmp_path, vcr(response={"body": {"string": b"\x1f\x8b broken"}}))
    assert exchange.text.decode() == REQUEST_TEXT
    assert "usage in a reply cannot be read" in remark


SOCKET = "wss://api.openai.com/v1/responses"
SENT = [json.dumps({"type": kind}) for kind in ("response.create", "ping", "response.create")]
RECEIVED = [
    json.dumps({"type": f"response.{kind}", "response": {"id": reply}})
    for reply in ("resp_1", "resp_2")
    for kind in ("created", "completed")
]
FRAMES = [(True, SENT[0]), *((False, each) for each in RECEIVED[:2])]
FRAMES += [(True, SENT[1]), (True, SENT[2]), *((False, each) for each in RECEIVED[2:])]


def opencode(**interaction):
    return json.dumps({"interactions": [{"transport": "websocket"} | interaction]})


@pytest.mark.parametrize(
    ("text", "ts"),
    [
        (
            har(
                request={"method": "GET", "url": SOCKET},
                _webSocketMessages=[
                    {"type": "send" if sent else "receive", "time": TS, "data": data}
                    for sent, data in FRAMES
                ],
            ),
            TS,
        ),
        (
            opencode(
                open={"url": SOCKET},
                client=[{"body": each} for each in SENT],
                server=[{"body": each} for each in RECEIVED],
            ),
            None,
        ),
        (
            opencode(
                events=[
                    {"direction": "client" if sent else "server", "body": data}
                    for sent, data in FRAMES
                ]
            ),
            None,
        ),
    ],
    ids=["har", "opencode-by-side", "opencode-in-order"],
)
def test_websocket_frames_follow_their_handshake(tmp_path, text, ts):
    handshake, *frames = read(tmp_path, text)[0]
    assert handshake.method == "GET"
    assert [(each.method, each.ts, each.response.id) for each in frames] == [
        ("WS", ts, "resp_1"),
        ("WS", ts, "resp_2"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("interactions:\n- request:\n    body: 'cut\n", "line 4: YAML is malformed"),
        ("interactions:\n- request: \0\n", "line 2: YAML is malformed"),
        ("interactions: &a\n- *a\n", "line 2: an alias"),
        ("interactions:\n- request: !!binary a\n", "line 2: a binary value is not base64"),
        ("interactions:\n- request: {method: POST}\n", "interaction 0: its request has no URL"),
        (vcr({"body": b"\x1f\x8b broken"}), "interaction 0: the body is not valid gzip"),
        (har()[:300], r"line \d+: JSON is malformed"),
        (har().replace('"POST"', "POST"), "line 8: JSON is malformed"),
        ("interactions: !<%c0%80> []\n", "a tag is not UTF-8"),
        ("name: not a cassette\n", "no trace"),
    ],
    ids=range(10),
)
def test_a_broken_cassette_is_named_with_place_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"recording: .*{message}"):
        read(tmp_path, text)
