"""The guard inside a test's own process."""

import shutil
import socket
import ssl
import subprocess
import sys

import aiohttp
import httpx
import openai
import pytest
import requests
import trustme

from tests.conformance.harness.guard import clients
from tests.conformance.harness.guard.helpers import BODY, CHAT, OTHER, PROVIDER, RULES, listening

pytestmark = pytest.mark.prompt_cache(rules=[RULES])


def answered(prompt_cache):
    return [request.provider for request in prompt_cache.result().traces[0].requests]


@pytest.fixture
def company_proxy(monkeypatch):
    with listening("127.0.0.1") as proxy:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, proxy.url)
        yield proxy


def test_every_library_is_answered_also_behind_a_proxy(company_proxy, prompt_cache):
    with listening(PROVIDER) as provider:
        origins = [provider.url, provider.url.replace("http", "https"), "https://api.acme.test"]
        models = clients.call_all(*(origin + CHAT for origin in origins))
    assert answered(prompt_cache) == ["acme"] * len(models)
    assert (provider.connections, company_proxy.connections) == (0, 0)


@pytest.fixture
def made_earlier(monkeypatch):
    """A gateway on loopback, and a client that took its URL from the environment."""
    with listening("127.0.0.1") as gateway:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{gateway.url}/v1")
        yield gateway, openai.OpenAI(api_key="real")


def test_a_client_made_earlier_for_the_users_gateway_is_answered(made_earlier, prompt_cache):
    gateway, client = made_earlier
    client.responses.create(model="gpt-5.5", input="Hello.")
    assert requests.post(gateway.url + CHAT, BODY).json()["model"] == "acme-1"
    assert (len(answered(prompt_cache)), gateway.connections) == (2, 0)


def test_other_services_are_reached_but_a_model_call_is_not_let_out(prompt_cache):
    with listening("127.0.0.1") as own, listening(OTHER) as other:
        assert httpx.post(own.url + CHAT, content=BODY).text == "real"
        assert requests.get(other.url).text == httpx.get(other.url).text == "real"
        assert httpx.post(other.url + CHAT, content=BODY).json()["model"] == "acme-1"
    assert len(answered(prompt_cache)) == 1


@pytest.mark.parametrize(
    "program",
    [
        [sys.executable, "-c", "import sys, urllib.request as r; r.urlopen(sys.argv[1], b'{}')"],
        ["node", "-e", "fetch(process.argv[1], {{method: 'POST', body: '{}'}})"],
    ],
)
def test_a_subprocess_is_answered(prompt_cache, program):
    name, flag, code = program
    if not shutil.which(name):
        pytest.skip(f"needs {name}")
    subprocess.run([name, flag, code.format(BODY), f"https://api.acme.test{CHAT}"], check=True)
    assert answered(prompt_cache) == ["acme"]


@pytest.fixture
def _nothing_stays_patched():
    def patched():
        return socket.getaddrinfo, socket.socket.connect, ssl.SSLContext.wrap_bio

    before = patched()
    yield
    assert patched() == before


@pytest.mark.usefixtures("_nothing_stays_patched")
def test_a_test_may_patch_the_same_names(prompt_cache, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", None)
    assert answered(prompt_cache) == []


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize(
    "client", [clients.with_urllib, clients.with_requests, clients.with_aiohttp]
)
def test_a_model_call_to_an_unlisted_host_is_stopped(prompt_cache, monkeypatch, client, scheme):
    authority = trustme.CA()
    for name in ("wrap_socket", "wrap_bio"):
        monkeypatch.setattr(ssl.SSLContext, name, trusting(authority, name))
    with listening(OTHER, authority if scheme == "https" else None) as gateway:
        assert client(f"{gateway.url}/orders") == b"real"
        with pytest.raises((OSError, aiohttp.ClientError)):
            client(gateway.url + CHAT)
    assert gateway.seen == ["/orders"]
    assert f"{OTHER} was stopped" in prompt_cache.result().traces[0].problem


def trusting(authority, method):
    original = getattr(ssl.SSLContext, method)

    def wrap(context, *arguments, **options):
        authority.configure_trust(context)
        return original(context, *arguments, **options)

    return wrap


@pytest.mark.prompt_cache(allow_host=OTHER)
def test_an_allowed_host_gets_its_model_calls(prompt_cache):
    with listening(OTHER) as service:
        for client in (clients.with_requests, clients.with_httpx2):
            assert client(service.url + CHAT) == b"real"
    assert answered(prompt_cache) == []
