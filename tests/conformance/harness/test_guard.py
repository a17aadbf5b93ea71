import socket
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from cacheproof.conformance.harness.egress import Guard
from cacheproof.conformance.harness.environment import DUMMY_KEY, redirection
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.fakes.host import Host
from cacheproof.fakes.server import Server
from cacheproof.wire.errors import InputError
from tests.fakes.helpers import ACME_RULES


@pytest.fixture
def rulebook(tmp_path):
    (tmp_path / "acme.toml").write_text(ACME_RULES)
    return Rulebook([tmp_path / "acme.toml"])


def models_through(guard, server):
    connection = HTTPConnection(urlsplit(guard.url).netloc, timeout=10)
    connection.set_tunnel(urlsplit(server.url).netloc)
    try:
        connection.request("GET", "/v1/models")
        return connection.getresponse().status
    finally:
        connection.close()


def test_only_a_named_host_gets_a_tunnel(rulebook):
    with Server(Host()) as server:
        with Guard(rulebook) as closed, pytest.raises(OSError, match="403"):
            models_through(closed, server)
        with Guard(rulebook, ["127.0.0.*"]) as ajar:
            assert models_through(ajar, server) == 200
    assert (closed.refused, ajar.refused, server.host.requests) == ({"127.0.0.1"}, set(), 1)
    assert closed.problem() is None


@pytest.mark.parametrize(
    "request_line", [b"CONNECT API.acme.test.:443", b"POST https://api.acme.test/v1/responses"]
)
def test_a_providers_host_is_noticed_however_it_is_asked_for(rulebook, request_line):
    with Guard(rulebook) as guard:
        with socket.create_connection(("127.0.0.1", urlsplit(guard.url).port)) as client:
            client.sendall(request_line + b" HTTP/1.1\r\n\r\n")
            assert b" 403 " in client.recv(100)
        assert "api.acme.test" in guard.problem()


def test_no_pattern_lets_a_provider_by(rulebook):
    with Guard(rulebook, ["*"]) as guard:
        assert (guard.lets_by("api.acme.test"), guard.lets_by("docs.acme.test")) == (False, True)
    with pytest.raises(InputError, match="provider's host"):
        Guard(rulebook, ["api.acme.test"])


def test_inherited_secrets_are_replaced_and_other_settings_are_not():
    secrets = ["ANTHROPIC_AUTH_TOKEN", "AWS_SESSION_TOKEN", "GROQ_API_KEY", "MY_OPENAI_KEY_2"]
    settings = ["GITHUB_TOKEN", "OPENAI_MODEL", "CLAUDE_CODE_MAX_OUTPUT_TOKENS", "OPENAI_CACHE_KEY"]
    changes = redirection("http://host.test", dict.fromkeys(secrets + settings, "real"))
    assert [changes.get(name) for name in secrets] == [DUMMY_KEY] * 4
    assert not changes.keys() & set(settings)
    assert "ANTHROPIC_AUTH_TOKEN" not in redirection("http://host.test", {})
