import json

import httpx
import pytest

from cacheproof.engine import Context, Transport, apply
from cacheproof.engine.policy.summary_template import DIGEST
from cacheproof.engine.session.history import said
from cacheproof.wire.formats.messages import Conversation, Message, Text
from cacheproof.wire.formats.requests import request_path, write_request
from tests.engine.helpers import Bench, body_of, chat, post

COMPACTION = Context(compaction=True)
ESCAPED = json.dumps(DIGEST)[1:-1].encode()


@pytest.mark.parametrize(("template", "header", "times"), [(1, 1, 1), (0, 1, 0), (1, 0, 0)])
def test_the_transport_adds_the_digest_to_a_compaction(tmp_path, template, header, times):
    seen, engine = [], Bench(tmp_path, compactTemplate=bool(template)).engine
    inner = httpx.MockTransport(lambda sent: seen.append(sent) or httpx.Response(200))
    request = chat("kimi-k3")
    with httpx.Client(transport=Transport(inner, engine=engine)) as http:
        http.post(
            request.url, content=request.body, headers={"x-cacheproof-compaction": str(header)}
        )
    assert seen[0].content.count(ESCAPED) == times


@pytest.mark.parametrize(
    "format",
    ["anthropic-messages", "openai-chat", "openai-responses", "gemini", "bedrock-converse"],
)
def test_it_is_appended_once_even_where_an_earlier_summary_has_it(format):
    history = (said(DIGEST), Message("assistant", (Text("Done."),)), said("Sum up."))
    conversation = Conversation(model="m", messages=history)
    request = post(request_path(format, conversation), write_request(format, conversation))
    once = apply(request, COMPACTION).request
    before, after = once.body.split(b"Sum up.")
    assert (before.count(ESCAPED), after.count(ESCAPED)) == (1, 1)
    assert apply(once, COMPACTION).request == once


def test_a_message_that_quotes_an_earlier_summary_still_gets_it():
    earlier = DIGEST.replace("Goal:", "Goal: mend the import.")
    request = post("/v1/responses", {"model": "m", "input": f"{earlier}Sum up."})
    assert body_of(apply(request, COMPACTION).request)["input"].endswith(DIGEST)


def test_a_plain_input_is_extended_and_numbers_keep_their_spelling():
    request = post("/v1/responses", b'{"model": "m", "top_p": 1.0e0, "input": "Sum up."}')
    sent = apply(request, COMPACTION).request
    assert body_of(sent)["input"] == f"Sum up.\n\n{DIGEST}"
    assert b"1.0e0" in sent.body


@pytest.mark.parametrize(
    ("path", "last"),
    [
        ("/v1/responses", {"type": "compaction_trigger"}),
        ("/v1/responses/compact", {"role": "user", "content": "Hi."}),
    ],
)
def test_a_compaction_that_the_provider_does_is_left_alone(path, last):
    request = post(path, {"model": "m", "input": [last]})
    assert apply(request, COMPACTION).request is request
