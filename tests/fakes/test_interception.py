import asyncio

import httpx
import httpx2
import pytest
import respx

from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.fakes.host import Host
from cacheproof.fakes.interception import intercept, transport
from cacheproof.fakes.server import Server
from tests.fakes.helpers import ACME_RULES, ACME_URL

BODY = {"model": "acme-1", "messages": [{"role": "user", "content": "Hello."}]}
URL = f"{ACME_URL}/chat/completions"


@pytest.fixture
def host(tmp_path):
    (tmp_path / "acme.toml").write_text(ACME_RULES)
    return Host(Rulebook([tmp_path / "acme.toml"]))


def post(library, asynchronous, url, **options):
    async def post_async():
        async with library.AsyncClient(**options) as client:
            return await client.post(url, json=BODY)

    if asynchronous:
        return asyncio.run(post_async())
    with library.Client(**options) as client:
        return client.post(url, json=BODY)


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("library", [httpx, httpx2])
def test_a_providers_url_is_caught_and_any_other_goes_by(host, library, asynchronous):
    with Server(Host()) as other, intercept(host):
        caught = post(library, asynchronous, URL)
        passed = post(library, asynchronous, f"{other.url}/v1/chat/completions")
    assert isinstance(caught, library.Response)
    assert caught.json()["model"] == passed.json()["model"] == "acme-1"
    assert (host.requests, other.host.requests) == (1, 1)


def test_nothing_stays_patched(host):
    before = httpx2.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request
    with intercept(host):
        assert httpx2.HTTPTransport.handle_request is not before[0]
    after = httpx2.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request
    assert after == before


def test_a_tests_own_respx_routes_still_work(host):
    with intercept(host), respx.mock() as router:
        router.post("https://weather.test/").respond(204)
        assert post(httpx, False, "https://weather.test/").status_code == 204
        assert post(httpx, False, URL).status_code == 200


@pytest.mark.parametrize("asynchronous", [False, True])
def test_the_transport_needs_no_patching(host, asynchronous):
    response = post(httpx, asynchronous, URL, transport=transport(host))
    assert response.json()["choices"][0]["message"]["content"] == "Reply 0."
