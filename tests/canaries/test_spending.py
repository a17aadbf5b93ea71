"""The budget, retries and resuming."""

from email.utils import formatdate

import pytest

from cacheproof.canaries import journal, run
from cacheproof.canaries.budget import Budget, budget_for
from cacheproof.canaries.records import Spend
from cacheproof.canaries.target import CanaryOptions, endpoints, resolve_target
from cacheproof.fakes.cache.rulebook import GENERIC, Rulebook
from cacheproof.fakes.faults import Faults
from cacheproof.wire.errors import InputError
from tests.canaries.helpers import ELSEWHERE, START, TOKENIZERS, MockHost, error, fake, measure

OPTIONS = CanaryOptions(provider=GENERIC)


def at_request(number, act):
    return lambda host: act() if len(host.requests) == number else None


def interrupt():
    raise KeyboardInterrupt


def test_every_provider_has_an_endpoint():
    assert sorted({each.provider for each in endpoints()}) == Rulebook().names


@pytest.mark.parametrize("provider", Rulebook().names)
def test_all_default_plans_fit_one_default_budget(provider):
    unknown = {"model": "mystery", "base_url": ELSEWHERE} if provider == GENERIC else {}
    rulebook = Rulebook()
    target = resolve_target(CanaryOptions(provider=provider, **unknown), rulebook)
    records = run.plan_records("all", target, False)
    assert run.overrun(records, budget_for(target, 1, None)) is None
    assert all((record.plan.usd or 0) <= 1 for record in records)
    assert target.rules.known_model


@pytest.mark.parametrize("provider", ["anthropic", "openai", "deepseek", "gemini", "kimi"])
def test_what_a_plan_says_that_it_needs_is_enough(provider):
    for plan in run.plan_records(
        "all", resolve_target(CanaryOptions(provider=provider), Rulebook()), False
    ):
        budget = Budget(plan.plan.needs.usd, plan.plan.needs.tokens)
        record = measure(plan.canary, fake(provider, Faults(miss=0.1)), provider, budget)
        assert (record.outcome, record.reason) == ("measured", "")


def test_what_was_proven_before_the_budget_ran_out_stands():
    record = measure("granularity", MockHost(step=64, minimum=1500), budget=Budget(1, 90_000))
    assert (record.outcome, record.step_tokens, record.minimum_tokens) == ("measured", 64, None)
    assert "the budget is spent" in record.reason


@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_no_tokenizer_takes_a_run_past_its_cap(tokenizer):
    host = MockHost(tokenizer, step=64)
    record = measure("granularity", host, budget=Budget(1, 30_000))
    assert 25_000 < host.billed == record.spent.tokens <= 30_000
    assert record.outcome == "inconclusive"
    assert "--max-tokens" in record.reason


def test_an_unknown_price_gets_a_million_tokens_for_a_dollar():
    target = resolve_target(
        CanaryOptions(provider=GENERIC, model="mystery", base_url=ELSEWHERE), Rulebook()
    )
    budget = budget_for(target, 0.5, None)
    assert budget.shortfall(Spend(tokens=500_000)) is None
    assert budget.shortfall(Spend(tokens=600_000)) == "--max-usd 0.60 or --max-tokens 600000"


def test_a_host_that_ignores_the_output_cap_stays_within_the_budget():
    host = MockHost(output=8000)
    measure("granularity", host, budget=Budget(1, 32_000))
    assert 20_000 < host.billed <= 32_000


def test_the_dollar_budget_is_hard():
    record = measure("ttl-1h", fake("anthropic"), "anthropic", Budget(0.002, None))
    assert 0.0015 < record.spent.usd <= 0.002
    assert "--max-usd" in record.reason


def test_a_hopeless_run_stays_within_its_plan():
    record = measure("lifetime", MockHost(miss=0.8, minimum=4000, lifetime_s=1.5), waits=(1, 2))
    assert record.outcome == "inconclusive"
    assert record.spent.calls <= record.plan.calls
    assert record.spent.tokens <= record.plan.tokens


def test_retries_are_charged():
    host = MockHost(interfere=lambda host: error(500, "Oops"))
    record = measure("granularity", host, budget=Budget(1, 1200))
    assert len(host.requests) == record.spent.calls == 3
    assert "budget" in record.reason


@pytest.mark.parametrize("header", ["7", formatdate(START + 7, usegmt=True)])
def test_retry_after_is_honoured(header):
    host = MockHost(interfere=at_request(1, lambda: error(429, "Slow", {"retry-after": header})))
    assert measure("granularity", host).step_tokens == 1
    assert host.requests[1]["at"] - host.requests[0]["at"] == 7


def test_a_troubled_host_is_still_measured():
    host = fake("anthropic", Faults(rate_limit=0.2, server_error=0.1, retry_after_s=3))
    record = measure("lifetime", host, "anthropic")
    assert 240 <= record.alive_s < 300 < record.expired_s < 400


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (error(401, "Who is it"), "CACHEPROOF_API_KEY is not set"),
        (error(404, "No such model"), "No such model"),
        (error(400, "Unknown model"), "Unknown model"),
        (error(402, "Pay up"), "credit"),
        (error(429, "Over quota", code="insufficient_quota"), "credit"),
        (error(429, "No", code="project_spend_limit_exceeded"), "credit"),
        (error(400, "Your credit balance is too low"), "credit"),
        (error(429, "Tomorrow", {"retry-after": "86400"}), "86400 seconds"),
        (error(307, "", {"location": "https://other.invalid/"}), "redirect"),
    ],
)
def test_what_no_retry_cures_stops_the_run_at_once(answer, cause):
    host = MockHost(interfere=lambda host: answer)
    record = measure("lifetime", host)
    assert (len(host.requests), record.outcome) == (1, "inconclusive")
    assert cause in record.reason


@pytest.mark.parametrize("headers", [{}, {"retry-after": "1"}, {"retry-after": "nan"}])
def test_retries_end(headers):
    host = MockHost(interfere=lambda host: error(429, "Slow", headers))
    assert "limiting the rate" in measure("lifetime", host).reason
    assert len(host.requests) <= 15


@pytest.mark.parametrize("name", ["lifetime", "granularity", "miss-rate"])
def test_an_interrupted_run_resumes_without_repeating_a_call(name, tmp_path):
    host = MockHost(step=64, lifetime_s=1000, interfere=at_request(55, interrupt), minimum=900)
    log = journal.Journal(1, journal.start(tmp_path, name, OPTIONS).path)
    log.path.write_text('{"version": 1, "seed": 1}\n')
    first = measure(name, host, journal=log)
    assert (first.outcome, first.reason, len(first.samples)) == ("inconclusive", "interrupted", 54)
    with log.path.open("ab") as file:
        file.write(b'{"type":"samp')
    host.clock.advance(100)

    second = measure(name, host, journal=journal.resume(tmp_path, name, OPTIONS))
    assert second.outcome == "measured"
    assert second.samples[:54] == first.samples
    assert second.samples[54].disturbed
    assert second.spent.calls == len(host.requests) == len(second.samples) + 1
    assert measure(name, host, journal=journal.resume(tmp_path, name, OPTIONS)) == second


def test_the_budget_carries_across_a_resume(tmp_path):
    host, budget = MockHost(step=64), Budget(1, 30_000)
    measure("granularity", host, budget=budget, journal=journal.start(tmp_path, "g", OPTIONS))
    calls = len(host.requests)
    again = measure(
        "granularity", host, budget=budget, journal=journal.resume(tmp_path, "g", OPTIONS)
    )
    assert (len(host.requests), again.outcome) == (calls, "inconclusive")
    assert (
        measure("granularity", host, journal=journal.resume(tmp_path, "g", OPTIONS)).step_tokens
        == 64
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"version": 2}\n', ":1: its version is 2"),
        ('{"version": 1}\nnot json\n', ":2: "),
        ("", ":1: "),
    ],
)
def test_an_unreadable_journal_is_named_and_kept(text, cause, tmp_path):
    path = journal.start(tmp_path, "g", OPTIONS).path
    path.write_text(text)
    with pytest.raises(InputError, match=cause):
        journal.resume(tmp_path, "g", OPTIONS)
    assert path.read_text() == text


def test_a_run_with_other_options_is_not_resumed(tmp_path):
    journal.start(tmp_path, "g", OPTIONS)
    with pytest.raises(InputError, match="no unfinished run"):
        journal.resume(tmp_path, "g", CanaryOptions(provider=GENERIC, base_url=ELSEWHERE))


def test_only_a_model_that_is_known_to_take_it_is_told_not_to_reason():
    efforts = [
        resolve_target(CanaryOptions(provider="grok", model=model), Rulebook()).endpoint.effort
        for model in (None, "grok-4.7")
    ]
    assert efforts == ["none", None]
