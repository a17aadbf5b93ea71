import json
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import asdict, replace

from cacheproof.conformance.reference.policy_samples import SAMPLES, request_of
from cacheproof.engine import Context, Entry, apply, relocate_env, resolve
from cacheproof.wire.usage import Usage
from tests.engine.helpers import ENV, Bench, body_of, chat, completion, config_of, tool

seeded = settings(derandomize=True, deadline=None, database=None)

PIECES = [ENV, "<env>", "</env>", ENV.partition("\n")[0], "\n", "\r\n", " ", "Rule.", 'é😀"\\']
TAGS = ENV[ENV.index("<env>") :]
prose = st.lists(st.sampled_from(PIECES[3:]), max_size=4).map("".join)
systems = st.lists(st.sampled_from(PIECES), max_size=6).map("".join) | st.builds(
    "{}{}{}".format, prose, st.sampled_from([ENV, TAGS]), prose
)
sessions = st.none() | st.text("ab:/é", min_size=1, max_size=3) | st.just("s" * 70)
contexts = st.builds(
    Context,
    session=sessions,
    parent=sessions,
    compaction=st.booleans(),
    repeats_prefix=st.booleans(),
)
GPT_OPTIONS = ("cacheRootKey", "compactionCacheIsolation", "promptCacheKey")
gpt_options = st.dictionaries(st.sampled_from(GPT_OPTIONS), st.booleans())
# The digest is the one change that every family gets, and it has tests of its own.
configs = gpt_options.map(lambda given: config_of(compactTemplate=False, policies={"gpt56": given}))
existing = st.dictionaries(
    st.sampled_from(["prompt_cache_key", "prompt_cache_options", "metadata"]),
    st.sampled_from([None, "mine", {}, {"prompt_cache_key": "mine", "prompt_cache_options": None}]),
)
ACTIVE = ("gpt56", "glm53", "mimo26")


@st.composite
def calls(draw, policies=ACTIVE):
    """A sample of any route with another system text, spelt in another way, and its context."""
    sample = draw(st.sampled_from([s for policy in policies for s in SAMPLES[policy]]))
    request = request_of(sample, Context())
    system = draw(systems)

    def with_system(table):
        return {k: system if isinstance(v, str) and "<env>" in v else v for k, v in table.items()}

    body = draw(existing) | json.loads(request.body, object_hook=with_system)
    text = json.dumps(
        body, indent=draw(st.sampled_from([None, 1])), ensure_ascii=draw(st.booleans())
    )
    context = replace(draw(contexts), provider=sample.provider)
    return replace(request, body=text.encode()), context


@seeded
@given(calls(), configs)
def test_applying_twice_is_applying_once(call, config):
    request, context = call
    once = apply(request, context, config).request
    assert apply(once, context, config).request == once


@seeded
@given(calls([policy for policy in SAMPLES if policy not in ACTIVE]), configs)
def test_passive_means_identical(call, config):
    assert apply(*call, config).request is call[0]


@settings(seeded, max_examples=400)
@given(systems)
def test_relocation_keeps_the_content(text):
    moved = relocate_env(text)
    assert relocate_env(moved) == moved
    assert not Counter(text) - Counter(moved)
    assert Counter(moved) - Counter(text) in (Counter(), Counter("\n"))
    if moved != text:
        blocks = (moved[start:] for start in range(len(moved)))
        assert any(
            moved.removesuffix(block) in (rest, rest + "\n")
            for block in blocks
            if "<env>" in block and block in text
            for rest in [text.replace(block, "")]
        )


@settings(seeded, max_examples=200)
@given(calls(), configs)
def test_existing_values_survive(call, config):
    request, context = call
    sent = apply(request, context, config).request
    assert request.headers.items() <= sent.headers.items()

    def relocated(table):
        return {k: relocate_env(v) if isinstance(v, str) else v for k, v in table.items()}

    before, after = body_of(request), body_of(sent)
    assert list(after)[: len(before)] == list(before)
    overlay = resolve(context.provider, before["model"]).overlay
    if overlay and overlay.action == "relocate-env":
        before = json.loads(request.body, object_hook=relocated)
    options = config.options("gpt56")
    isolated = context.compaction and not context.repeats_prefix
    if options.cache_root_key or (isolated and options.compaction_cache_isolation):
        before.pop("prompt_cache_key", None)
    if before.get("prompt_cache_options") is None:
        before.pop("prompt_cache_options", None)
    assert json.dumps({name: after[name] for name in before}) == json.dumps(before)


STEPS = ["reply", "reply", "idle", "idle", "compact", "revert", "undo", "restart"]


@settings(seeded, max_examples=150)
@given(st.lists(st.sampled_from(STEPS), min_size=8, max_size=30), st.booleans())
def test_no_usage_is_counted_twice(steps, dated):
    """Each reply reads its own power of four, so the total shows how often each was counted."""
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        history, reverted, shown = [], [], set()
        for n, step in enumerate([*steps, "idle"]):
            if step == "reply":
                usage = Usage(4**n, 4**n)
                history, reverted = [*history, Entry(f"m{n}", n if dated else None, usage)], []
            elif step == "compact":
                history, reverted = [Entry(f"summary{n}", n), *history[-2:]], []
            elif step == "revert":
                history, reverted = history[:-2], history[-2:] + reverted
            elif step == "undo":
                history, reverted = history + reverted, []
            elif step == "restart":
                bench.restart()
            else:
                bench.engine.idle("s1", history)
                shown |= {entry.usage.read for entry in history if entry.usage}
        total = sum(record["read"] for record in bench.records("usage"))
    assert total & ~sum(shown) == 0
    if dated and "undo" not in steps:
        assert total == sum(shown)


@settings(seeded, max_examples=40)
@given(calls(list(SAMPLES)), st.uuids().map(lambda number: f"planted{number.hex}"))
def test_secrets_and_prompt_text_never_reach_telemetry(call, secret):
    request, context = call
    model = body_of(request).get("model", "claude-sonnet-4-6")
    headers = {"authorization": f"Bearer {secret}", "x-api-key": secret, "x-session-id": secret}
    thought = {"role": "assistant", "content": secret, "reasoning_content": secret}
    planted = [
        replace(request, headers=headers, url=f"{request.url}?key={secret}"),
        chat(model, secret, [thought] * 2, headers, tools=[tool(secret)], prompt_cache_key=secret),
        chat(model, f"{ENV} {secret}", headers=headers, tools=[tool("t", secret)]),
        chat(model, headers=headers, messages={secret: secret}),
    ]
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        for each in planted:
            bench.send(
                each, completion(content=secret, reasoning_content=secret), **asdict(context)
            )
            bench.send(each, {"error": {"message": secret}}, 400, **asdict(context))
        written = bench.path.read_text()
    assert '"usage"' in written
    assert "telemetry-error" in written
    assert not any(text in written for text in (secret, "Working directory", "Fix it."))
