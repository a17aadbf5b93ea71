import json
from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

import pytest
from pydantic import BaseModel, Field

from cacheproof.fakes.replies.schema_values import sample
from cacheproof.fakes.script import Script, Step, load_script
from cacheproof.wire.errors import InputError
from cacheproof.wire.formats.messages import Reasoning, ToolCall
from tests.fakes.helpers import MODELS, SCHEMA, ask, send, stopped_host, talk, text_of

CALL = Step(calls=[ToolCall("read", {"path": "a.txt"})])
TOOLLESS = talk(tools=())
FILE = """\
[[reply]]
reasoning = "Hm."
calls = [{ name = "read", arguments = { path = "é.txt" } }]

[[reply]]
text = "Done."
input_tokens = 990_000
"""


def scripted(*steps):
    return stopped_host(script=Script(steps))


def wanting(schema):
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


@pytest.mark.parametrize("format", MODELS)
def test_steps_come_in_order_and_then_plain_text(format):
    host = scripted(Step(calls=[*CALL.calls, *CALL.calls]), Step("Done."))
    first, second, third = (ask(host, format) for _ in range(3))
    assert [(call.name, call.arguments) for call in first.calls] == [
        ("read", {"path": "a.txt"})
    ] * 2
    assert len({call.id for call in first.calls}) == 2
    assert (text_of(second), text_of(third), third.calls) == ("Done.", "Reply 2.", [])


def test_no_tool_call_is_invented_even_when_one_is_required():
    assert ask(stopped_host(), "openai-chat", tool_choice="required").calls == []


def test_side_calls_do_not_use_up_the_script():
    host = scripted(Step("Hello."), CALL)
    assert text_of(ask(host, conversation=TOOLLESS)) == "Reply 0."
    assert text_of(ask(host)) == "Hello."
    assert ask(host, conversation=TOOLLESS).calls == []
    assert ask(host, tool_choice={"type": "none"}).calls == []
    assert ask(host).calls[0].name == "read"


def test_an_agent_without_tools_is_scripted_too():
    host = scripted(Step("One."), Step('{"path": "two"}'))
    assert text_of(ask(host, conversation=TOOLLESS, **wanting(SCHEMA))) == '{"path":"text"}'
    assert text_of(ask(host, conversation=TOOLLESS)) == "One."
    assert text_of(ask(host, conversation=TOOLLESS, **wanting(SCHEMA))) == '{"path": "two"}'


def test_a_title_call_before_the_first_tools_leaves_a_text_script_whole():
    host = scripted(Step("One."), Step("Two."))
    ask(host, conversation=TOOLLESS)
    assert [text_of(ask(host, conversation=each)) for each in (talk(), TOOLLESS, talk())] == [
        "One.",
        "Reply 2.",
        "Two.",
    ]


def test_a_large_usage_is_reported_but_not_predicted():
    calls = []
    script = Script([Step(input_tokens=990_000)])
    reply = ask(stopped_host(script=script, observer=lambda _, call: calls.append(call)))
    assert reply.usage.total == 990_000
    assert calls[0].predicted.total < 10_000


@pytest.mark.parametrize(
    "saved", [FILE.encode(), FILE.encode("utf-8-sig"), FILE.replace("\n", "\r\n").encode()]
)
def test_a_script_file(tmp_path, saved):
    (tmp_path / "script.toml").write_bytes(saved)
    host = stopped_host(script=load_script(tmp_path / "script.toml"))
    first, second = ask(host), ask(host)
    assert isinstance(first.parts[0], Reasoning)
    assert (first.parts[0].text, first.calls[0].arguments) == ("Hm.", {"path": "é.txt"})
    assert (text_of(second), second.usage.total) == ("Done.", 990_000)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"[[reply]]\ntxet = 'a'", "txet"),
        (b"[[reply]]\ncalls = [{ name = 'a', args = {} }]", "args"),
        (b"[[replies]]\ntext = 'a'", "replies"),
        (b"[[reply]]\ntext = a", "line 2"),
        (FILE.encode("utf-16"), "(?i)utf-8"),
    ],
)
def test_a_bad_script_file_is_named_with_its_cause(tmp_path, saved, cause):
    (tmp_path / "script.toml").write_bytes(saved)
    with pytest.raises(InputError, match=cause) as raised:
        load_script(tmp_path / "script.toml")
    assert "script.toml" in str(raised.value)


class Node(BaseModel):
    parent: "Node | None"
    children: list["Node"]
    kind: Literal["leaf", "branch"]
    score: Annotated[int, Field(gt=10, le=100, multiple_of=5)]
    share: Annotated[float, Field(gt=0, lt=1)]
    debt: Annotated[int, Field(lt=0)]
    code: Annotated[str, Field(min_length=6, max_length=8)]
    tags: Annotated[list[str], Field(min_length=2)]
    pair: tuple[int, bool]
    counts: dict[str, int]
    either: int | str
    when: datetime
    id: UUID


class Tree(BaseModel):
    root: Node


def test_an_unscripted_reply_fits_the_requested_schema():
    reply = ask(stopped_host(), **wanting(Tree.model_json_schema()))
    assert Tree.model_validate_json(text_of(reply), strict=True).root.score == 15


def test_geminis_schema_dialect():
    fields = {"score": {"type": "INTEGER"}, "why": {"type": "STRING"}}
    schema = {"type": "OBJECT", "properties": fields, "required": ["score"]}
    assert sample(schema) == {"score": 1, "why": "text"}


def test_a_required_name_that_is_no_string_still_gives_json():
    assert sample({"type": "object", "required": [False]}) == {"False": "text"}


def test_json_mode_without_a_schema_gets_an_object():
    reply = ask(stopped_host(), "openai-chat", response_format={"type": "json_object"})
    assert json.loads(text_of(reply)) == {}


@pytest.mark.parametrize(
    "schema",
    [{"$ref": "#"}, {"$ref": "#/no"}, {"type": "array", "minItems": 10**12}, {"enum": 3}],
)
def test_a_schema_that_nothing_fits_gets_a_400(schema):
    assert send(stopped_host(), "anthropic-messages", talk(), **wanting(schema))[0].status == 400
