import pytest
from msgspec.structs import replace

from cacheproof.fakes.faults import Faults, faults_from
from cacheproof.fakes.script import Script, Step
from cacheproof.wire.errors import InputError
from cacheproof.wire.formats.messages import BreakpointOptions
from tests.fakes.helpers import MODELS, ask, send, stopped_host, talk, text_of


def hits(faults, format="anthropic-messages", conversation=None, requests=30):
    host = stopped_host(faults=faults)
    return [ask(host, format, conversation).usage.read > 0 for _ in range(requests)]


def test_by_default_nothing_goes_wrong():
    assert hits(Faults()) == [False] + [True] * 29


def test_misses_follow_the_seed():
    one, same, other = (hits(Faults(miss=0.3, seed=seed)) for seed in (1, 1, 2))
    assert one == same != other
    assert 3 < one.count(False) < 18


def test_replicas_miss_only_without_an_affinity_key():
    plain = talk("openai-chat", model="grok-4.6")
    assert hits(Faults(replicas=4), "openai-chat", plain).count(False) == 4
    assert hits(Faults(replicas=4), "openai-chat", replace(plain, cache_key="k")).count(False) == 1


def test_a_write_is_readable_only_after_its_delay():
    host = stopped_host(faults=Faults(write_delay_s=5))
    ask(host)
    assert ask(host).usage.read == 0
    host.clock.advance(5.5)
    assert ask(host).usage.read > 0


def test_a_host_that_refuses_ttl_takes_the_same_request_without_it():
    host = stopped_host(faults=Faults(refuse_ttl=True))
    long_lived = [
        ("anthropic-messages", talk(system_marker=BreakpointOptions("1h"))),
        ("openai-responses", talk("openai-responses", cache_ttl="30m")),
    ]
    assert [send(host, *each)[0].status for each in long_lived] == [400, 400]
    assert ask(host, conversation=talk(system_marker=BreakpointOptions())).usage.write > 0


def test_a_rate_limit_says_when_to_retry_and_costs_neither_cache_nor_script():
    host = stopped_host(faults=Faults(rate_limit=1, retry_after_s=7), script=Script([Step("Hi.")]))
    answer, _ = send(host, "anthropic-messages", talk())
    assert (answer.status, answer.headers["retry-after"]) == (429, "7")
    host.misbehave(Faults())
    reply = ask(host)
    assert (reply.usage.read, text_of(reply)) == (0, "Hi.")


def test_server_errors():
    host = stopped_host(faults=Faults(server_error=0.5))
    assert {send(host, "gemini", talk("gemini"))[0].status for _ in range(30)} == {200, 500, 503}


@pytest.mark.parametrize("format", MODELS)
def test_a_cut_stream_never_ends(format):
    host = stopped_host(faults=Faults(cut_stream=1))
    assert ask(host, format, talk(format, stream=True)) is None
    assert text_of(ask(host, format)) == "Reply 1."


def test_faults_as_typed():
    assert faults_from({"miss": "0.5", "refuse_ttl": "true"}) == Faults(miss=0.5, refuse_ttl=True)
    for bad in ({"mis": "1"}, {"miss": "2"}, {"miss": ""}):
        with pytest.raises(InputError, match="mis"):
            faults_from(bad)
