import anthropic.types
import openai.types.responses
import pytest

from cacheproof.fakes.faults import Faults
from cacheproof.wire.formats.messages import Message, Text
from tests.fakes.helpers import HANDBOOK, document, send, stopped_host, talk

BETA = {"anthropic-beta": "cache-diagnosis-2026-04-07", "anthropic-version": "2023-06-01"}
NOW = {"anthropic-version": "2026-10-21"}
EDITED = (Message("user", (Text("Something else?"),)),)
RESPONSES = "openai-responses"


def claude(host, previous=None, conversation=None, headers=NOW, **fields):
    fields["diagnostics"] = {"previous_message_id": previous}
    answer, _ = send(host, "anthropic-messages", conversation or talk(), headers=headers, **fields)
    return anthropic.types.Message.model_validate(document(answer))


def unasked(host, headers, **options):
    return document(send(host, "anthropic-messages", talk(), headers=headers, **options)[0])


def gpt(host, previous=None, conversation=None, **fields):
    fields["prompt_cache_options"] = {"comparison_response_id": previous}
    answer, _ = send(host, RESPONSES, conversation or talk(RESPONSES), **fields)
    return openai.types.responses.Response.model_validate(document(answer))


def test_without_opting_in_the_field_is_absent_in_the_beta_era_and_null_now():
    assert "diagnostics" not in unasked(stopped_host(), {"anthropic-version": "2023-06-01"})
    assert unasked(stopped_host(), NOW)["diagnostics"] is None
    assert unasked(stopped_host(), BETA)["diagnostics"] is None


def test_a_host_without_diagnostics_never_has_the_field():
    assert "diagnostics" not in unasked(stopped_host(), NOW, prefix="/bedrock")


@pytest.mark.parametrize("era", [BETA, NOW])
def test_null_on_the_first_turn_and_after_an_append_however_late(era):
    host = stopped_host()
    first = claude(host, headers=era)
    host.clock.advance(600)
    second = claude(host, first.id, talk(turns=2), era)
    assert (first.diagnostics, second.diagnostics) == (None, None)
    assert second.usage.cache_read_input_tokens == 0


@pytest.mark.parametrize("era", [BETA, NOW])
@pytest.mark.parametrize(
    ("changes", "fields", "reason"),
    [
        ({"model": "claude-opus-4-8", "system": "Other."}, {}, "model_changed"),
        ({}, {"speed": "fast"}, "model_changed"),
        ({"tools": (), "system": "Other."}, {}, "tools_changed"),
        ({"system": "Other.", "messages": EDITED}, {}, "system_changed"),
        ({"messages": EDITED}, {}, "messages_changed"),
        ({}, {"tool_choice": {"type": "any"}}, "unavailable"),
        ({}, {"thinking": {"type": "adaptive"}}, "unavailable"),
    ],
)
def test_anthropic_names_the_earliest_divergence(era, changes, fields, reason):
    host = stopped_host()
    second = claude(host, claude(host, headers=era).id, talk(**changes), era, **fields)
    miss = second.diagnostics.cache_miss_reason
    assert miss.type == reason
    assert (getattr(miss, "cache_missed_input_tokens", 0) > 0) == reason.endswith("_changed")


def test_the_missed_tokens_are_those_after_the_divergence():
    host = stopped_host()
    first = claude(host)
    early, late = (
        claude(host, first.id, changed).diagnostics.cache_miss_reason.cache_missed_input_tokens
        for changed in (talk(system=f"{HANDBOOK}!"), talk(messages=EDITED))
    )
    assert late < 20
    assert early == pytest.approx(first.usage.cache_creation_input_tokens, rel=0.05)


def test_another_beta_set_makes_it_unavailable_but_the_diagnostics_beta_does_not():
    host = stopped_host()
    first = claude(host)
    assert claude(host, first.id, headers=BETA).diagnostics is None
    other = claude(host, first.id, headers={"anthropic-beta": "context-1m-2025-08-07"})
    assert other.diagnostics.cache_miss_reason.type == "unavailable"


def test_a_fingerprint_needs_an_opt_in_and_expires():
    host = stopped_host()
    old = claude(host).id
    host.clock.advance(7200)
    for previous in ("msg_unknown", unasked(host, NOW)["id"], old):
        miss = claude(host, previous).diagnostics.cache_miss_reason
        assert miss.type == "previous_message_not_found"
    assert claude(host, unasked(host, BETA)["id"]).diagnostics is None


def test_an_unfinished_comparison():
    host = stopped_host(faults=Faults(pending_diagnostics=1))
    assert claude(host, claude(host).id).diagnostics.cache_miss_reason is None
    assert gpt(host, gpt(host).id).prompt_cache_diagnostics.type == "unavailable"


def test_openai_needs_no_opt_in_of_the_baseline():
    host = stopped_host()
    first = gpt(host)
    assert first.prompt_cache_diagnostics is None
    assert gpt(host, first.id, talk(RESPONSES, 2)).prompt_cache_diagnostics.type == "cache_hit"
    assert gpt(host, "resp_no").prompt_cache_diagnostics.type == "comparison_response_not_found"


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"model": "gpt-6-sol"}, "model_changed"),
        ({"prompt_cache_key": "other"}, "prompt_cache_key_changed"),
        ({"service_tier": "flex"}, "service_tier_changed"),
        ({"tools": []}, "tools_changed"),
        ({"text": {"format": {"type": "json_object"}}}, "text_format_changed"),
        ({"reasoning": {"effort": "xhigh"}}, "reasoning_effort_changed"),
        ({"text": {"verbosity": "low"}}, "verbosity_changed"),
        ({"input": [{"type": "compaction", "encrypted_content": "x"}]}, "context_compacted"),
        ({"input": "Something else?"}, "input_changed"),
    ],
)
def test_openai_names_every_reason(fields, reason):
    host = stopped_host()
    first = gpt(host)
    miss = gpt(host, first.id, **fields).prompt_cache_diagnostics
    assert (miss.type, miss.reason) == ("cache_miss", reason)
    assert 0 < miss.cache_missed_tokens <= miss.comparison_reusable_tokens
