import gzip
import json

import pytest
from msgspec.structs import replace

from cacheproof.engine import Context, apply
from cacheproof.engine.policy.context import provider_at
from cacheproof.engine.policy.keys import affinity_id, fit_key
from tests.engine.helpers import (
    MOVED,
    OPTIONS,
    SYSTEM,
    Bench,
    body_of,
    chat,
    config_of,
    post,
    tool,
)

OPENAI = Context(provider="openai", session="s1")
ROUTER = Context(provider="openrouter", session="s1")


def gpt_fields(request, context=OPENAI, **options):
    body = body_of(apply(request, context, config_of(policies={"gpt56": options})).request)
    return body.get("prompt_cache_key"), body.get("prompt_cache_options")


def test_gpt_fields_are_appended_to_the_bytes_that_came():
    body = b'{ "model":"gpt-6",\r\n "temperature": 1.50, "input": "\\u00e9 \\ud83d" }\n'
    sent = apply(post("/v1/responses", body), OPENAI).request.body
    added = b',"prompt_cache_key":"s1","prompt_cache_options":{"mode":"implicit","ttl":"30m"}'
    assert sent == body[:-2] + added + b"}\n"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"prompt_cache_key": "mine"}, ("mine", OPTIONS)),
        ({"prompt_cache_key": None}, (None, OPTIONS)),
        ({"prompt_cache_options": {"prewarm": True}}, ("s1", {"prewarm": True})),
        ({"prompt_cache_options": None}, ("s1", OPTIONS)),
    ],
)
def test_only_missing_gpt_fields_are_added(fields, expected):
    assert gpt_fields(chat("gpt-6", **fields)) == expected


def test_without_a_session_no_key_or_header_is_made_up():
    assert gpt_fields(chat("gpt-6"), Context(provider="openai")) == (None, OPTIONS)
    assert apply(chat("glm-6"), Context(provider="openrouter")).request.headers == {}


def test_gpt_options_come_from_the_configuration():
    responses = post("/v1/responses", {"model": "gpt-6", "input": "Hi"})
    assert gpt_fields(responses, mode="explicit", ttl="12h")[1] == {
        "mode": "explicit",
        "ttl": "12h",
    }
    assert gpt_fields(chat("gpt-6"), ttl="12h")[1] == OPTIONS
    assert gpt_fields(responses, promptCacheKey=False) == (None, None)


def test_isolation_can_be_switched_off():
    request, compaction = chat("gpt-6", prompt_cache_key="mine"), replace(OPENAI, compaction=True)
    assert gpt_fields(request, compaction)[0] == "s1:compact"
    assert gpt_fields(request, compaction, compactionCacheIsolation=False)[0] == "mine"


def test_replacing_the_key_spares_a_nested_field_of_that_name():
    request = chat("gpt-6", metadata={"prompt_cache_key": "k"}, prompt_cache_key="k")
    body = body_of(apply(request, replace(OPENAI, compaction=True)).request)
    assert (body["metadata"], body["prompt_cache_key"]) == ({"prompt_cache_key": "k"}, "s1:compact")


def test_the_engine_sees_whether_a_compaction_repeats_the_prefix(bench):
    def key(request, **context):
        return body_of(bench.send(request, provider="openai", **context))["prompt_cache_key"]

    assert key(chat("gpt-6")) == "s1"
    assert key(chat("gpt-6"), compaction=True) == "s1"
    assert key(chat("gpt-6", tools=[]), compaction=True) == "s1:compact"
    assert key(chat("gpt-6", "Summarise."), compaction=True) == "s1:compact"
    namespaces = [record["namespace"] for record in bench.records("gpt_compaction")]
    assert namespaces == ["live", "compact", "compact"]
    assert not bench.records("prefix-change")


def test_the_cache_root_is_the_oldest_ancestor(tmp_path):
    bench = Bench(tmp_path, policies={"gpt56": {"cacheRootKey": True}})

    def key(session, parent):
        request = chat("gpt-6", prompt_cache_key="mine")
        sent = bench.send(request, provider="openai", session=session, parent=parent)
        return body_of(sent)["prompt_cache_key"]

    keys = [key(f"s{n}", f"s{n - 1}" if n else None) for n in range(18)]
    assert keys == ["s0"] * 17 + ["s1"]
    assert len(bench.records("gpt_session_fork")) == 17
    assert (key("a", "b"), key("b", "a")) == ("b", "a")


def test_by_default_a_child_keeps_its_own_key():
    assert gpt_fields(chat("gpt-6"), replace(OPENAI, parent="s0"))[0] == "s1"


def test_long_keys_are_hashed_and_stay_distinct():
    endings = ("", ":compact", "/subagent", "/subagent:compact")
    keys = [fit_key(stem * 70 + ending) for stem in "ab" for ending in endings]
    assert len(set(keys)) == 8
    assert all(len(k) <= 64 and k.endswith(e) for k, e in zip(keys, endings * 2, strict=True))
    assert fit_key("a" * 64) == "a" * 64
    assert gpt_fields(chat("gpt-6"), replace(OPENAI, session="a" * 70))[0] == keys[0]


def test_relocation_changes_the_system_text_and_no_other_byte():
    body = {"model": "glm-5.3", "messages": [{"role": "user", "content": SYSTEM}], "system": SYSTEM}
    request = post("/v1/messages", json.dumps(body, indent=3).encode())
    assert apply(request).request.body == json.dumps(body | {"system": MOVED}, indent=3).encode()


def test_relocation_needs_exactly_one_system_text_and_its_option():
    parts = [{"type": "text", "text": SYSTEM}, {"type": "text", "text": "More."}]
    assert body_of(apply(chat("glm-5.3", parts[:1])).request)["messages"][0]["content"] == [
        {"type": "text", "text": MOVED}
    ]
    assert apply(chat("glm-5.3", parts)).request == chat("glm-5.3", parts)
    off = config_of(policies={"glm53": {"stabilizeSystem": False}})
    assert apply(chat("glm-5.3"), config=off).request == chat("glm-5.3")


def test_an_appended_system_message_does_not_move_the_block_back():
    request = chat("glm-5.3", history=[{"role": "system", "content": "A new day."}])
    assert body_of(apply(request).request)["messages"][0]["content"] == MOVED


def test_half_a_surrogate_pair_survives():
    request = chat("glm-5.3", history=[{"role": "tool", "content": "cut \ud83d"}])
    messages = body_of(apply(request).request)["messages"]
    assert (messages[0]["content"], messages[-1]["content"]) == (MOVED, "cut \ud83d")
    in_system = chat("glm-5.3", SYSTEM + "\ud83d")
    sent = apply(in_system, ROUTER).request
    assert (sent.body, list(sent.headers)) == (in_system.body, ["x-session-id"])


def test_the_affinity_id_is_a_hash_of_the_session():
    assert affinity_id("abc") == "mimo-ses-ba7816bf8f01cfea"  # SHA-256's first test vector


@pytest.mark.parametrize(
    ("context", "headers", "reason", "source"),
    [
        (ROUTER, {}, "eligible", "cache_engine"),
        (ROUTER, {"X-SESSION-ID": ""}, "eligible", "preexisting"),
        (Context(provider="openrouter"), {}, "eligible", "unavailable"),
        (replace(ROUTER, provider="glm"), {}, "bypassed_non_openrouter", "not_applicable"),
        (Context(session="s1"), {}, "bypassed_provider_missing_or_unknown", "not_applicable"),
    ],
)
def test_affinity_is_added_on_openrouter_and_always_recorded(context, headers, reason, source):
    outcome = apply(chat("glm-6", headers=headers), context)
    [record] = outcome.events
    assert (record["reason"], record["headerSource"]) == (f"openrouter_affinity_{reason}", source)
    added = {"x-session-id": affinity_id("s1")} if source == "cache_engine" else {}
    assert (outcome.request.headers, record["headerAttached"]) == (headers | added, bool(added))


@pytest.mark.parametrize(
    ("provider", "fields", "source"),
    [
        ("grok", {"prompt_cache_key": "k"}, "preexisting"),
        ("xai", {"headers": {"x-grok-conv-id": "k"}}, "preexisting"),
        ("grok", {}, "missing"),
        ("openrouter", {}, "not_direct_xai"),
        (None, {}, "unknown_provider"),
    ],
)
def test_groks_affinity_is_only_observed(provider, fields, source):
    request = chat("grok-4.7", **fields)
    outcome = apply(request, Context(provider=provider, session="s1"))
    assert (outcome.request, outcome.events[0]["affinitySource"]) == (request, source)


@pytest.mark.parametrize(("model", "policy"), [("openai/gpt-6", "gpt56"), ("glm-5.3", "glm53")])
def test_each_switch_stops_every_change(model, policy):
    request = chat(model)
    assert apply(request, ROUTER).request != request
    assert apply(request, replace(ROUTER, off=True)).request is request
    for settings in ({"enabled": False}, {"policies": {policy: {"enabled": False}}}):
        assert apply(request, ROUTER, config_of(**settings)).request is request


@pytest.mark.parametrize(
    "changes",
    [
        {"headers": {"Authorization": "AWS4-HMAC-SHA256 Credential=x"}},
        {"headers": {"content-encoding": "gzip"}, "body": gzip.compress(chat("glm-5.3").body)},
        {"url": "https://host.test/v1/embeddings"},
        {"url": "https://host.test/v1/messages/count_tokens"},
        {"method": "GET"},
        {"body": b""},
        {"body": b"[]"},
        {"body": b'{"model": "glm-5.3", "messages": 3}'},
        {"body": b'{"model": "glm-5.3", "system": "\xff"}'},
        {"body": b'{"tools":' + b"[" * 100_000},
    ],
)
def test_what_cannot_be_edited_safely_passes_through(changes, bench):
    request = replace(chat("glm-5.3"), **changes)
    assert apply(request, ROUTER).request is request
    assert bench.send(request, provider="openrouter") is request


@pytest.mark.parametrize(
    ("headers", "key"),
    [
        ({"X-Session-Id": "a"}, "a"),
        ({"x-opencode-session-id": "a", "x-session-id": "b"}, "a"),
        ({"session-id": "parent", "thread-id": "a"}, "a"),
        (
            {"session_id": "a", "x-codex-turn-metadata": '{"request_kind":"compaction"}'},
            "a:compact",
        ),
        ({"x-cacheproof-session": "a", "x-cacheproof-compaction": "true"}, "a:compact"),
    ],
)
def test_the_session_is_found_in_known_headers(headers, key):
    request = chat("gpt-6", headers=headers, tools=[tool("read")])
    sent = apply(request, Context(provider="openai")).request
    assert body_of(sent)["prompt_cache_key"] == key
    assert sent.headers == {k: v for k, v in headers.items() if "cacheproof" not in k}


@pytest.mark.parametrize(
    ("url", "provider"),
    [
        ("https://API.openai.com:443/v1/responses", "openai"),
        ("https://team.openai.azure.com/openai/v1/responses", "azure"),
        ("https://openrouter.ai/api/v1/chat/completions", "openrouter"),
        ("http://127.0.0.1:9/openrouter/v1/chat/completions", "openrouter"),
        ("http://127.0.0.1:9/v1/responses", None),
        ("https://gateway.test/openai/v1/responses", None),
        ("https://openrouter.ai.gateway.test/v1/responses", None),
    ],
)
def test_the_provider_comes_from_the_host(url, provider):
    assert provider_at(url) == provider


def test_a_parent_header_serves_a_session_that_the_transport_names():
    request = chat("gpt-6", headers={"x-cacheproof-parent": "root"})
    config = config_of(policies={"gpt56": {"cacheRootKey": True}})
    sent = apply(request, Context(provider="openai", session="child"), config).request
    assert body_of(sent)["prompt_cache_key"] == "root"
