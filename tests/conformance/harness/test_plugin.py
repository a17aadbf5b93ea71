"""The plugin as an inner pytest run meets it."""

import subprocess
import sys

import pytest

from tests.fakes.helpers import ask

PRELUDE = """
import os
import httpx
import pytest

def converse(systems):
    base, messages, reads = os.environ["OPENAI_BASE_URL"], [], []
    for system in systems:
        messages.append({"role": "user", "content": f"Question {len(messages)}?"})
        head = {"role": "system", "content": system + " Be kind." * 2000}
        body = {"model": "gpt-4.1", "messages": [head, *messages]}
        reply = httpx.post(f"{base}/chat/completions", json=body).json()
        messages.append(reply["choices"][0]["message"])
        reads.append(reply["usage"]["prompt_tokens_details"]["cached_tokens"])
    return reads

STEADY, TICKING = ["It is day."] * 2, ["It is 09:15:01.", "It is 09:15:02."]
CLOCK = {"code": "system-changed", "reason": "The clock is leaving soon."}
"""


def outcomes(pytester, tests, *arguments):
    """Each test's failure message, or its outcome if it did not fail."""
    pytester.makepyfile(PRELUDE + tests)
    reports = pytester.inline_run(*arguments).getreports("pytest_runtest_logreport")
    return {
        report.nodeid.partition("::")[2]: report.longreprtext if report.failed else report.outcome
        for report in reports
        if report.when == "call" or not report.passed
    }


@pytest.fixture(autouse=True)
def _imported_once(prompt_cache):
    """An inner run forgets the modules that it imports, and some cannot be imported twice."""


def test_the_fixture(pytester):
    seen = outcomes(
        pytester,
        """
def test_healthy(prompt_cache):
    assert [read > 0 for read in converse(STEADY)] == [False, True]
    prompt_cache.assert_stable()

def test_empty_again_and_expiring(prompt_cache):
    assert converse(STEADY)[0] == 0
    prompt_cache.advance(hours=30)
    assert converse(STEADY)[0] == 0

def test_broken(prompt_cache):
    converse(TICKING)
    prompt_cache.assert_stable()

def test_nothing_compared(prompt_cache):
    converse(STEADY[:1])
    prompt_cache.assert_stable()

def test_unreadable_request(prompt_cache):
    converse(STEADY)
    httpx.post(f"{prompt_cache.url}/v1/chat/completions", content=b"{")
    prompt_cache.assert_stable()
""",
    )
    assert "AssertionError" in seen["test_broken"]
    assert "messages[0].content" in seen.pop("test_broken")
    assert "AssertionError" in seen.pop("test_nothing_compared")
    assert "Request 2 could not be read" in seen.pop("test_unreadable_request")
    assert list(seen.values()) == ["passed"] * 2


def test_the_marker(pytester):
    seen = outcomes(
        pytester,
        """
@pytest.mark.prompt_cache(accept=[CLOCK])
def test_accepted(prompt_cache):
    converse(TICKING)
    prompt_cache.assert_stable()

@pytest.mark.prompt_cache(accept=[CLOCK])
def test_no_longer_occurs(prompt_cache):
    converse(STEADY)

@pytest.mark.prompt_cache(min_cached_share=0.9)
def test_share(prompt_cache):
    converse(STEADY)

@pytest.mark.prompt_cache(fail_on="warning")
def test_severity(prompt_cache):
    def with_a_long_wait():
        yield STEADY[0]
        prompt_cache.advance(hours=30)
        yield STEADY[1]

    converse(with_a_long_wait())

@pytest.mark.prompt_cache(min_cache_share=0.9)
def test_misspelt(prompt_cache): ...

@pytest.mark.prompt_cache(accept=[{"code": "system-changed"}])
def test_no_reason(prompt_cache): ...

@pytest.mark.prompt_cache(provider="antropic")
def test_no_such_provider(prompt_cache): ...

@pytest.mark.prompt_cache
def test_broken_after_a_verdict(prompt_cache):
    converse(STEADY)
    prompt_cache.assert_stable()
    converse(TICKING)

@pytest.mark.prompt_cache(fail_on="note")
def test_no_fixture(): ...
""",
        "--strict-markers",
    )
    assert seen["test_accepted"] == "passed"
    assert "accepted-break-missing" in seen["test_no_longer_occurs"]
    assert "cached-share-low" in seen["test_share"]
    assert "expired" in seen["test_severity"]
    assert "did you mean 'min_cached_share'" in seen["test_misspelt"]
    assert "did you mean 'anthropic'" in seen["test_no_such_provider"]
    assert "system-changed" in seen["test_broken_after_a_verdict"]
    assert "reason" in seen["test_no_reason"]
    assert "needs the prompt_cache fixture" in seen["test_no_fixture"]


def test_the_marker_goes_on_top_of_the_projects_gate(pytester):
    pytester.makepyprojecttoml("""
        [tool.cacheproof]
        min_cached_share = 0.4
        accept = [{ code = "system-changed", reason = "The clock is leaving soon." }]
    """)
    seen = outcomes(
        pytester,
        """
def test_the_break_need_not_occur_here(prompt_cache):
    converse(STEADY)
    prompt_cache.assert_stable()

def test_the_projects_share(prompt_cache):
    converse(TICKING)
    prompt_cache.assert_stable()

@pytest.mark.prompt_cache(min_cached_share=0)
def test_overridden(prompt_cache):
    converse(TICKING)
""",
    )
    assert "cached-share-low" in seen.pop("test_the_projects_share")
    assert list(seen.values()) == ["passed"] * 2


def test_paid_tests_run_only_when_asked_for(pytester):
    test = "@pytest.mark.cacheproof_live\ndef test_live(): ..."
    assert outcomes(pytester, test) == {"test_live": "skipped"}
    assert outcomes(pytester, test, "--cacheproof-live") == {"test_live": "passed"}


def test_a_projects_own_live_mark_is_left_alone(pytester):
    test = "@pytest.mark.live\ndef test_live(): assert 1 == 2"
    assert "assert 1 == 2" in outcomes(pytester, test, "-W", "ignore")["test_live"]


def test_under_xdist(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(
        PRELUDE
        + """
@pytest.mark.parametrize("systems", [STEADY, TICKING] * 3)
def test_each_has_its_own_cache(prompt_cache, systems):
    assert converse(systems)[0] == 0
    prompt_cache.assert_stable()
"""
    )
    result = pytester.runpytest_subprocess("-p", "cacheproof", "-p", "xdist", "-n", "2")
    result.assert_outcomes(passed=3, failed=3)
    result.stdout.fnmatch_lines(["*system-changed*"])


def test_loading_the_plugin_imports_nothing_else():
    code = (
        "import sys, pytest; before = set(sys.modules); import cacheproof.pytest_plugin;"
        "print(*sorted(set(sys.modules) - before))"
    )
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert imported == ["cacheproof", "cacheproof.pytest_plugin"]


def test_a_scripted_call_is_given_as_in_a_script_file(prompt_cache):
    prompt_cache.reply("Looking.", calls=[{"name": "read", "arguments": {"path": "a"}}])
    [call] = ask(prompt_cache.host).calls
    assert (call.name, call.arguments) == ("read", {"path": "a"})
    with pytest.raises(ValueError, match="args"):
        prompt_cache.reply(calls=[{"name": "read", "args": {}}])


def test_a_pass_without_a_tool_call_says_so(pytester):
    pytester.makepyfile("""
import os, httpx, pytest

def chat():
    tools = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
    body = {"model": "gpt-4.1", "tools": tools, "messages": [{"role": "user", "content": "Go."}]}
    for _ in range(2):
        reply = httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body).json()
        said = reply["choices"][0]["message"]
        results = [{"role": "tool", "tool_call_id": c["id"]} for c in said.get("tool_calls") or ()]
        body["messages"] += [said, (results or [{"role": "user"}])[0] | {"content": "More."}]

@pytest.mark.prompt_cache
def test_text(prompt_cache): chat()

@pytest.mark.prompt_cache(call="look")
def test_tools(prompt_cache): chat()
""")
    result = pytester.runpytest_inprocess()
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["*test_text: *--call look", "*always_call*"], consecutive=True)


def test_a_projects_own_properties_are_left_alone(pytester):
    pytester.makepyfile("def test_it(request): request.node.user_properties.append({'a': 1})")
    assert pytester.runpytest().ret == 0
