import asyncio
import gzip
import json
import socket
from urllib.parse import urlsplit

import aiohttp
import httpx
import pytest

from cacheproof.conformance.harness.harness import Harness
from cacheproof.fakes.faults import Faults
from cacheproof.fakes.server import Server
from cacheproof.wire.formats.requests import write_request
from cacheproof.wire.limits import BODY_BYTES
from tests.fakes.helpers import HANDBOOK, talk


@pytest.fixture
def harness(tmp_path):
    harness = Harness("test")
    with harness.saving(tmp_path / "trace.jsonl"):
        yield harness


@pytest.fixture
def url(harness):
    with Server(harness.host) as server:
        yield server.url


def body(turns=1, **changes):
    return write_request("anthropic-messages", talk(turns=turns, **changes))


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=10)


def test_64_clients_at_once_lose_and_mix_nothing(harness, url, tmp_path):
    async def client(session, number):
        replies = []
        for turns in (1, 2, 3):
            request = body(turns, system=f"Client {number}. {HANDBOOK}")
            request["messages"][0]["content"][0:0] = [{"type": "text", "text": f"I am {number}."}]
            async with session.post(f"{url}/v1/messages", json=request) as response:
                replies.append(await response.json())
        return replies

    async def all_clients():
        async with aiohttp.ClientSession() as session:
            return await asyncio.gather(*(client(session, number) for number in range(64)))

    conversations = asyncio.run(all_clients())
    lines = [json.loads(line) for line in (tmp_path / "trace.jsonl").read_text().splitlines()]
    saved = {line["response"]["id"]: json.dumps(line["body"]) for line in lines}
    assert len(saved) == len(harness.trace().requests) == 192
    for number, replies in enumerate(conversations):
        assert [each["usage"]["cache_read_input_tokens"] > 0 for each in replies] == [0, 1, 1]
        assert all(f"Client {number}." in saved[reply["id"]] for reply in replies)


def test_clients_that_hang_up_disturb_nobody(harness, url, caplog):
    payload = json.dumps(body(stream=True)).encode()
    head = b"POST /v1/messages HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % len(payload)
    with connect(url) as in_mid_request:
        in_mid_request.sendall(head + payload[:100])
    with connect(url) as in_mid_stream:
        in_mid_stream.sendall(head + payload)
        in_mid_stream.recv(20)
    assert httpx.post(f"{url}/v1/messages", json=body(2)).status_code == 200
    trace = harness.trace()
    assert (len(trace.requests), trace.problem, caplog.records) == (2, None, [])


def test_an_idle_connection_does_not_hold_up_the_end(harness):
    with Server(harness.host) as server:
        idle = connect(server.url)
        idle.sendall(b"POST /v1/messages HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n")
        httpx.head(server.url).raise_for_status()
    with idle:
        assert idle.recv(100) == b""


def test_a_chunked_compressed_and_announced_body_with_a_long_header(url):
    payload = gzip.compress(json.dumps(body()).encode())
    headers = {"content-encoding": "gzip", "expect": "100-continue", "x-long": "x" * 20_000}
    chunks = iter([payload[:50], payload[50:]])
    assert httpx.post(f"{url}/v1/messages", content=chunks, headers=headers).status_code == 200


def test_a_body_past_the_limit_gets_a_413(url):
    assert httpx.post(f"{url}/v1/messages", content=bytes(BODY_BYTES + 1)).status_code == 413


def test_a_cut_stream_drops_the_connection(harness, url):
    harness.host.misbehave(Faults(cut_stream=1))
    with pytest.raises(httpx.RemoteProtocolError):
        httpx.post(f"{url}/v1/messages", json=body(stream=True))


def test_a_websocket_carries_a_chain_of_responses(harness, url):
    async def create(channel, **fields):
        await channel.send_json({"type": "response.create", "model": "gpt-5.6-luna", **fields})
        while (event := await channel.receive_json())["type"] not in (
            "response.completed",
            "error",
        ):
            pass
        return event

    async def converse():
        async with aiohttp.ClientSession() as session:
            async with session.ws_connect(f"{url}/v1/responses") as channel:
                ends = [await create(channel, input=[], generate=False)]
                for words in (HANDBOOK, "And then?"):
                    previous = ends[-1]["response"]["id"]
                    ends += [await create(channel, input=words, previous_response_id=previous)]
                ends += [await create(channel, input="Hm?", previous_response_id="resp_unknown")]
            with pytest.raises(aiohttp.WSServerHandshakeError, match="426"):
                await session.ws_connect(f"{url}/v1/realtime")
        return ends

    prewarm, first, second, error = asyncio.run(converse())
    assert prewarm["response"]["output"] == []
    read = second["response"]["usage"]["input_tokens_details"]["cached_tokens"]
    assert read > 0.9 * first["response"]["usage"]["input_tokens"] > 1000
    assert (error["type"], error["status"]) == ("error", 400)
    assert "resp_unknown" in error["error"]["message"]
