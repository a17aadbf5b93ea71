import anthropic
import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cacheproof.engine import Context, Transport, apply
from cacheproof.fakes.host import Host
from cacheproof.fakes.server import Server
from tests.engine.helpers import body_of, chat, post, tool

REPAIR = Context(repair=True)
SHORT, HOUR = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}


def text(words="Go on.", marker=None):
    return {"type": "text", "text": words} | ({"cache_control": marker} if marker else {})


def talk(*contents):
    return [{"role": ("user", "assistant")[n % 2], "content": c} for n, c in enumerate(contents)]


def claude(**fields):
    body = {"model": "claude-sonnet-5-5", "system": "Be brief.", "messages": talk(*"abcde")}
    return post("/v1/messages", body | fields)


def repaired(request, context=REPAIR):
    return body_of(apply(request, context).request)


def marks(body):
    places = {"system": body["system"]} | dict(enumerate(m["content"] for m in body["messages"]))
    return [place for place, content in places.items() if "cache_control" in str(content)]


@pytest.mark.parametrize("repair", [False, True])
def test_an_unmarked_sdk_client_reads_the_cache_only_when_repaired(bench, repair):
    http = httpx2.Client(transport=Transport(engine=bench.engine, repair=repair))
    with Server(Host()) as server, http:
        client = anthropic.Anthropic(api_key="key", base_url=server.url, http_client=http)
        request = {"model": "claude-sonnet-4-6", "max_tokens": 9, "system": "Be exact. " * 900}
        for turns in ("a", "abc"):
            usage = client.messages.create(**request, messages=talk(*turns)).usage
    assert (usage.cache_read_input_tokens > 1024) == repair
    made = [record["repairs"] for record in bench.records("repair")]
    assert made == ([["breakpoints"]] * 2 if repair else [])


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, ["system", 2, 4]),
        ({"messages": talk("a")}, ["system"]),
        ({"messages": talk("a"), "tools": [{"name": "read"}]}, ["system", 0]),
        ({"messages": talk(*"abcd")}, ["system", 0, 2]),
        ({"messages": talk("a", "b", [text("c"), text("")])}, ["system", 0, 2]),
        ({"system": ""}, [2, 4]),
        ({"cache_control": SHORT}, []),
        ({"system": [text(marker=SHORT)]}, ["system"]),
    ],
)
def test_where_breakpoints_are_added(fields, expected):
    body = repaired(claude(**fields))
    assert marks(body) == expected
    assert "'text': '', 'cache_control'" not in str(body)


@pytest.fixture
def marks_of(bench):
    """Where a request has breakpoints, once an engine that remembers has repaired it."""

    def marks_of(*contents, compaction=False, **fields):
        request = claude(**{"messages": talk(*contents), "tools": [{"name": "read"}]} | fields)
        return marks(body_of(bench.send(request, repair=True, compaction=compaction)))

    return marks_of


@pytest.mark.parametrize(
    ("system", "third", "expected"),
    [
        ([text(marker=SHORT)], "c", ["system", 2, 4]),
        ([text(marker=SHORT)] * 3, "c", ["system", 4]),
        ([text(marker=SHORT)] * 4, "c", ["system"]),
        ("Be brief.", [text(marker=HOUR)], [2, 4]),
        ("Be brief.", [{"type": "tool_result", "content": [text(marker=SHORT)] * 4}], [2]),
    ],
)
def test_a_client_with_breakpoints_gets_more_once_it_appends(marks_of, system, third, expected):
    assert len(marks_of("a", "b", third, system=system)) == 1
    assert marks_of("a", "b", third, "d", "e", system=system) == expected


def test_nothing_is_written_behind_a_system_prompt_that_keeps_changing(marks_of):
    written = [marks_of(*"abcde"[:n], system=f"It is {n} o'clock.") for n in (1, 3, 5)]
    assert written == [["system", 0], [], []]


def test_separate_questions_share_their_examples_and_write_no_question(marks_of):
    assert [marks_of("a", "b", question) for question in "xyz"] == [["system", 0, 2], [1], [1]]


def test_a_history_is_marked_before_a_closing_message_that_is_rewritten(marks_of):
    marks_of("a", "b", "c, and remember")
    assert marks_of(*"abcd", "e, and remember") == [1]
    assert marks_of(*"abcdef", "g, and remember") == [3]


def test_an_agent_that_appends_has_its_next_conversation_marked_from_the_start(marks_of):
    assert marks_of("a") == ["system", 0]
    assert marks_of(*"abc") == ["system", 0, 2]
    assert marks_of("x") == ["system", 0]


def test_nothing_is_written_for_a_client_that_comes_back_after_expiry(bench, marks_of):
    marks_of("a")
    bench.now += 301
    assert marks_of(*"abc") == []
    bench.now += 300
    assert marks_of(*"abcde") == ["system", 2, 4]


def test_a_compaction_reads_the_history_and_writes_nothing_of_its_own(marks_of):
    marks_of("a")
    assert marks_of("a", "b", "Sum up.", compaction=True) == ["system", 0]
    assert marks_of("a", "b", "Sum up.", compaction=True, system="Summarize.", tools=[]) == []


def test_a_side_call_that_a_marking_client_leaves_unmarked_stays_so(marks_of):
    marks_of([text(marker=SHORT)])
    assert marks_of("Give this a title.", system="You write titles.", tools=[]) == []


def test_tools_are_sorted_between_the_clients_breakpoints_and_none_lands_on_a_deferred_one():
    tools = [
        {"name": "z", "defer_loading": True},
        {"name": "y"},
        {"name": "x", "cache_control": HOUR},
        {"name": "b"},
        {"name": "a"},
    ]
    ordered = repaired(claude(tools=tools))["tools"]
    assert [each["name"] for each in ordered] == list("zxyab")
    assert [each["name"] for each in ordered if "cache_control" in each] == ["y"]


def test_a_schema_keeps_the_order_in_which_it_first_came(bench):
    def order(**properties):
        sent = bench.send(chat("m", tools=[tool("answer", **properties)]), repair=True)
        return list(body_of(sent)["tools"][0]["function"]["parameters"]["properties"])

    assert order(why={}, what={}) == order(what={}, why={}) == ["why", "what"]
    assert order(what={}, why={"type": "string"}) == ["what", "why"]


def test_a_session_keeps_its_first_key_or_is_given_one(bench):
    def key(session, **fields):
        sent = bench.send(chat("kimi-k3", **fields), session=session, provider="kimi", repair=True)
        return body_of(sent)["prompt_cache_key"]

    assert [key("a", prompt_cache_key="shared"), key("a", prompt_cache_key="new")] == ["shared"] * 2
    assert key("b") == "b"
    assert key(None) == key(None, history=talk("a")) != key(None, system="Another agent.")


@pytest.mark.parametrize(
    ("sent", "context"),
    [
        (chat("gpt-5.5"), Context(repair=True, provider="openai")),
        (chat("m"), Context(repair=True, session="s1")),
        (claude(), Context(repair=True, off=True)),
        (post("/v1/messages", claude().body, {"authorization": "AWS4-HMAC"}), REPAIR),
    ],
    ids=["routed by its prompt", "an unknown host", "off", "signed"],
)
def test_what_needs_no_repair_or_allows_none_is_sent_as_it_came(sent, context):
    assert apply(sent, context).request is sent


NAMES = st.sampled_from(["name", "type", "text", "content", "cache_control", "cachePoint", "role"])
values = st.recursive(
    st.sampled_from([None, 1.5, "", "user", "assistant"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=8,
)
objects = st.lists(st.dictionaries(NAMES, values, max_size=3), max_size=4)


@settings(derandomize=True, database=None, deadline=None)
@given(tools=objects | values, system=objects | values, messages=objects)
def test_any_shape_is_survived_and_repairing_twice_is_repairing_once(tools, system, messages):
    once = apply(claude(tools=tools, system=system, messages=messages), REPAIR).request
    assert apply(once, REPAIR).request == once
