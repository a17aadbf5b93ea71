import hashlib
import re

import pytest
from msgspec.structs import replace

from cacheproof.conformance.reference import project
from cacheproof.engine.config import Options
from cacheproof.engine.session import Settings, Transcript
from cacheproof.engine.session.breakpoints import marked
from cacheproof.engine.session.history import said
from cacheproof.engine.session.overrides import Overrides, ProviderOverride, SessionsOverride
from cacheproof.fakes.faults import Faults
from cacheproof.fakes.script import Step
from cacheproof.wire.errors import InputError
from cacheproof.wire.formats.messages import Conversation
from tests.engine.session.helpers import Bench, calling, refusal


def marks(body):
    places = {"tools": body.get("tools", []), "system": body.get("system", [])}
    places |= {f"message {n}": message["content"] for n, message in enumerate(body["messages"])}
    for blocks in places.values():
        assert not any("cache_control" in block for block in blocks[:-1])
    return [place for place, blocks in places.items() if blocks and "cache_control" in blocks[-1]]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        (None, ["system", "message 4"]),
        ("legacy", ["system", "message 4"]),
        ("smart", ["tools", "system", "message 2", "message 4"]),
        ("off", []),
    ],
)
def test_breakpoints(mode, expected):
    bench = Bench(prompt_cache="smart")
    bench.configure(promptCache=mode)
    bench.say(calling(), calling())
    assert marks(bench.bodies[-1]) == expected


def test_what_is_missing_is_not_marked():
    request = marked(
        Conversation(model="m", system=" ", messages=(said("Hi."),)),
        Bench().session.endpoint,
        "smart",
    )
    assert (request.system_marker, request.tools) == (None, ())
    assert request.messages[0].marker


def test_a_setting_is_read_at_every_call_of_a_tool_loop():
    def switch_off(arguments):
        bench.configure(promptCache="off")
        return "Done."

    bench = Bench(functions=[replace(project.functions(1)[0], run=switch_off)])
    bench.say(calling())
    assert [len(marks(body)) for body in bench.bodies] == [2, 0]


@pytest.mark.parametrize("patch", [{"promptCash": "off"}, {"promptCache": "on"}])
def test_a_bad_setting_is_named(patch):
    with pytest.raises(InputError, match=next(iter(patch))):
        Settings().patched(patch)


@pytest.mark.parametrize(("mode", "key"), [("legacy", "ses_1"), ("smart", "ses_1"), ("off", None)])
@pytest.mark.parametrize("route", ["gpt", "grok", "chatgpt"])
def test_responses_hosts_get_the_key_in_body_and_header(route, mode, key):
    bench = Bench(route, prompt_cache=mode)
    bench.say()
    headers = bench.requests[0].headers
    assert (bench.keys[0], headers.get("session_id")) == (key, key)
    assert headers.get("session-id") == (key if route == "chatgpt" else None)
    assert ("prompt_cache_options" in bench.bodies[0]) == (route == "gpt" and mode != "off")


@pytest.mark.parametrize("route", ["deepseek", "gemini"])
def test_other_hosts_get_nothing(route):
    bench = Bench(route, prompt_cache="smart")
    bench.say()
    assert b"cache" not in bench.requests[0].content
    assert "session_id" not in bench.requests[0].headers


def test_the_lineage_key_changes_with_a_compaction_and_only_then():
    bench = Bench("gpt", prompt_cache="smart")
    bench.say(plan=True)
    bench.say()
    bench.session.compact()
    summary = bench.session.transcript.messages[0].parts[0].text
    bench.say(calling())
    bench.restart()
    bench.say()
    bench.session.compact()
    bench.say()
    lineage = "ses_1~" + hashlib.sha256(f"{summary}:1".encode()).hexdigest()[:8]
    assert bench.keys[:-1] == ["ses_1"] * 3 + [lineage] * 4
    assert re.fullmatch("ses_1~[0-9a-f]{8}", bench.keys[-1])
    assert bench.keys[-1] != lineage


def test_the_legacy_key_outlasts_a_compaction():
    bench = Bench("gpt")
    bench.say()
    bench.session.compact()
    bench.say()
    assert bench.keys == ["ses_1"] * 3


@pytest.mark.parametrize("mode", ["legacy", "smart"])
def test_a_sub_agent_has_its_own_key(mode):
    bench = Bench("gpt", prompt_cache=mode)
    bench.say()
    bench.session.compact()
    bench.say(calling("task", task="Look around."))
    before, sub_agent, after = bench.keys[-3:]
    assert (sub_agent, after) == (f"{before}/subagent", before)


@pytest.mark.parametrize(
    ("route", "isolation", "key"),
    [("gpt", True, "ses_1:compact"), ("gpt", False, "ses_1"), ("grok", True, "ses_1")],
)
def test_the_policy_layer_alone_isolates_a_summary_with_its_own_prompt(route, isolation, key):
    bench = Bench(route, prompt_cache="smart")
    options = Options(compaction_cache_isolation=isolation)
    bench.config = replace(bench.config, policies={"gpt56": options})
    bench.say()
    bench.restart()
    bench.session.compact()
    assert bench.keys[-1] == key


def test_under_the_cache_root_a_sub_agent_has_its_parents_key():
    bench = Bench("gpt")
    bench.config = replace(bench.config, policies={"gpt56": Options(cache_root_key=True)})
    bench.restart()
    bench.say(calling("task", task="Look around."))
    assert bench.keys == ["ses_1"] * 3


def test_long_keys_fit_and_stay_distinct():
    bench = Bench("gpt", prompt_cache="smart")
    bench.session.transcript.id = "s" * 70
    bench.say(calling("task", task="Look around."))
    bench.restart()
    bench.session.compact()
    bench.say()
    assert len(set(bench.keys)) == 4
    assert max(map(len, bench.keys)) <= 64


@pytest.mark.parametrize("mode", ["off", "smart"])
def test_no_setting_reaches_a_side_call(mode):
    claude, gpt = Bench(prompt_cache=mode, prompt_cache_ttl="1h"), Bench("gpt", prompt_cache=mode)
    for bench in (claude, gpt):
        endpoint = bench.session.endpoint
        request = Conversation(model=endpoint.model, system="Be brief.", messages=(said("Hi."),))
        bench.dispatcher.call_aside(endpoint, request)
    assert (marks(claude.bodies[0]), claude.ttls) == (["system", "message 0"], ["5m"])
    assert b"cache" not in gpt.requests[0].content


def managed_key(route="gpt", scope="session", transcript=None, situation=None, **endpoint):
    bench = Bench(route, endpoint)
    bench.overrides = Overrides(mode="smart", scope=scope)
    bench.session.transcript = transcript or bench.session.transcript
    bench.say(situation=situation or project.SITUATION)
    return bench.keys[0]


@pytest.mark.parametrize("route", ["gpt", "glm-openrouter"])
def test_a_verified_host_gets_a_managed_key(route):
    assert re.fullmatch("mc:[0-9a-f]{61}", managed_key(route))


def test_a_managed_key_follows_all_that_shapes_the_prefix_and_not_the_credential():
    same = managed_key(api_key="another", base_url="https://api.openai.com/v1/")
    others = [
        managed_key(account="another"),
        managed_key(model="gpt-6-luna"),
        managed_key(effort="high"),
        managed_key(transcript=Transcript("ses_2", "/srv/shop")),
        managed_key(transcript=Transcript("ses_1", "/srv/blog")),
        managed_key(transcript=Transcript("ses_1", "/srv/shop", generation=1)),
        managed_key(situation=replace(project.SITUATION, instructions="Be brief.")),
    ]
    assert same == managed_key()
    assert len({same, *others}) == 8


def test_project_scope_shares_a_key_between_sessions_except_on_chatgpt():
    def keys(route):
        stored = (Transcript(id, "/srv/shop") for id in ("a", "b"))
        return {managed_key(route, "project", transcript) for transcript in stored}

    assert len(keys("gpt")) == 1
    assert keys("chatgpt") == {"a", "b"}


@pytest.mark.parametrize(
    "endpoint",
    [
        {"account": ""},
        {"provider": "gateway"},
        {"format": "openai-chat"},
        {"base_url": "http://api.openai.com/v1"},
        {"base_url": "https://me:secret@api.openai.com/v1"},
        {"base_url": "https://api.openai.com.example/v1"},
        {"base_url": "https://api.openai.com/v1/other"},
    ],
)
def test_an_unverified_host_keeps_the_key_that_legacy_sends(endpoint):
    assert managed_key("gpt-5.5", **endpoint) == (None if "format" in endpoint else "ses_1")


def test_enabling_keeps_grok_on_its_replica_and_vertex_on_legacys_breakpoints():
    grok, vertex = Bench("grok"), Bench("claude-vertex")
    grok.host.misbehave(Faults(replicas=1000))
    for bench in (grok, vertex):
        bench.say()
        bench.overrides = Overrides(mode="smart")
        bench.say()
    assert grok.keys == ["ses_1", "ses_1"]
    assert grok.receipts[1].reply.usage.read > 0
    assert marks(vertex.bodies[1]) == ["system", "message 2"]


@pytest.mark.parametrize("route", ["gpt", "grok"])
def test_disabling_another_session_leaves_this_ones_key_alone(route):
    bench = Bench(route, prompt_cache="smart")
    bench.say()
    bench.overrides = Overrides(sessions=SessionsOverride(exclude=("someone_else",)))
    bench.say()
    assert bench.keys == ["ses_1", "ses_1"]
    assert bench.receipts[1].reply.usage.read > 0


@pytest.mark.parametrize("mode", ["legacy", "smart", "strict"])
@pytest.mark.parametrize("route", ["claude-openrouter", "claude-bedrock", "kimi-messages"])
def test_routes_that_take_breakpoints_in_another_form_are_cached(route, mode):
    bench = Bench(route, prompt_cache=mode)
    bench.say(calling())
    first, second = (receipt.reply.usage for receipt in bench.receipts)
    assert second.read > 0.9 * first.total


@pytest.mark.parametrize(
    ("route", "endpoint"),
    [
        ("claude-openrouter", {"format": "openai-responses"}),
        ("kimi-messages", {"provider": "moonshotai"}),
        ("grok", {"provider": "xai", "format": "openai-chat"}),
    ],
)
def test_another_format_or_name_of_such_a_host_is_cached_too(route, endpoint):
    bench = Bench(route, endpoint, prompt_cache="strict")
    bench.host.misbehave(Faults(replicas=1 if route == "kimi-messages" else 1000))
    bench.say(calling())
    first, second = (receipt.reply.usage for receipt in bench.receipts)
    assert second.read > 0.9 * first.total


def test_a_gateway_that_refuses_breakpoints_is_asked_once_more_and_then_sent_none():
    gateway = {"provider": "openai-compatible", "base_url": "https://gateway.example/v1"}
    bench = Bench("claude-openrouter", gateway)
    bench.veto = lambda body: refusal("Unknown field.") if "cache_control" in str(body) else None
    bench.say()
    bench.say()
    assert [b"cache_control" in each.content for each in bench.requests] == [True, False, False]


def test_a_managed_key_outlasts_a_find_and_a_summary_call_but_is_not_a_sub_agents():
    bench = Bench("gpt")
    bench.overrides = Overrides(mode="smart")
    bench.say(calling("tool_search", query="deploy"), calling("task", task="Look."), Step())
    bench.session.compact()
    first, after_find, sub_agent, last, summary = bench.keys
    assert first == after_find == last == summary != sub_agent


def test_an_override_gives_anthropic_four_breakpoints_and_is_read_at_every_call():
    bench = Bench()
    bench.overrides = Overrides(mode="smart")
    bench.say(calling())
    bench.overrides = Overrides(
        providers={"anthropic": ProviderOverride(exclude_models=("claude-sonnet-5-5",))}
    )
    bench.say()
    assert [len(marks(body)) for body in bench.bodies] == [3, 4, 0]


def test_the_credential_stays_out_of_an_endpoints_repr():
    assert "secret" not in repr(Bench(endpoint={"api_key": "secret"}).session.endpoint)
