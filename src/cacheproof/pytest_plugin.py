"""The `prompt_cache` fixture, and the `prompt_cache` and `live` markers.

Every pytest run loads this module, so it imports the rest only when a test uses the fixture.
"""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from cacheproof.fakes.server import Server
    from cacheproof.testing import PromptCache

_LIVE_FLAG = "--cacheproof-live"
_LIVE_MARKER = f"live: calls a real provider and costs money; skipped without {_LIVE_FLAG}"
_GATE_MARKER = (
    "prompt_cache(accept=[{'code': ..., 'reason': ..., 'path': ...}], min_cached_share=None,"
    " fail_on='error', rules=[], provider=None): settings of the prompt_cache fixture"
)
_CACHE: pytest.StashKey[PromptCache] = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("cacheproof").addoption(
        _LIVE_FLAG, action="store_true", help="run the tests marked live, which cost money"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", _GATE_MARKER)
    config.addinivalue_line("markers", _LIVE_MARKER)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    # Installing us must not silence the tests of a project that has a `live` marker of its own.
    names = [line.replace("(", ":").partition(":")[0].strip() for line in config.getini("markers")]
    if config.getoption(_LIVE_FLAG) or names.count("live") > 1:
        return
    for item in items:
        if item.get_closest_marker("live"):
            item.add_marker(pytest.mark.skip(reason=f"calls a real provider: pass {_LIVE_FLAG}"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """A marked test that forgets to ask for its verdict gets it all the same."""
    __tracebackhide__ = True
    yield
    if cache := item.stash.get(_CACHE, None):
        if item.get_closest_marker("prompt_cache") and not cache.judged:
            cache.assert_stable()
    elif any(marker.name == "prompt_cache" for marker in item.own_markers):
        pytest.fail("the prompt_cache marker needs the prompt_cache fixture", pytrace=False)


@pytest.fixture(scope="session")
def _prompt_cache_server() -> Iterator[Server]:
    """One URL for the whole process, since a client may outlive the test that made it."""
    from cacheproof.fakes.host import Host
    from cacheproof.fakes.server import Server

    with Server(Host()) as server:
        yield server


@pytest.fixture
def prompt_cache(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch, _prompt_cache_server: Server
) -> Iterator[PromptCache]:
    """Fake providers that need no key and start cold. End with `.assert_stable()`."""
    from cacheproof.conformance.harness.environment import redirection
    from cacheproof.fakes.interception import intercept
    from cacheproof.testing import PromptCache
    from cacheproof.wire.errors import InputError

    server, test = _prompt_cache_server, request.node
    try:
        cache = PromptCache(test.nodeid, server.url, request.config.rootpath, _settings(test))
    except InputError as error:
        raise pytest.fail.Exception(f"prompt_cache: {error}", pytrace=False) from None
    server.host = cache.host
    for name, value in redirection(server.url, os.environ).items():
        monkeypatch.setenv(name, value)
    test.stash[_CACHE] = cache
    with intercept(cache.host):
        yield cache
    del test.stash[_CACHE]


def _settings(test: pytest.Item) -> dict[str, Any]:
    """Of the markers on the module, class and test. The nearest wins, and `accept` adds up."""
    settings: dict[str, Any] = {}
    for marker in test.iter_markers("prompt_cache"):
        if marker.args:
            pytest.fail("the prompt_cache marker takes keyword arguments only", pytrace=False)
        both = [each.get("accept") for each in (settings, marker.kwargs)]
        settings = {**marker.kwargs, **settings}
        if all(isinstance(accept, list | tuple) for accept in both):
            settings["accept"] = [entry for accept in both for entry in accept or ()]
    return settings
