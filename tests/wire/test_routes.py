"""What a URL, and where that is not enough a body, asks for."""

import json

import pytest

from cacheproof.wire.errors import NoChatCall
from cacheproof.wire.prompt.decode import Decoder
from cacheproof.wire.routes import EmbeddingRoute, embedding_route_of, route_of
from tests.traffic import RESPONSES, calls

ARN = "arn:aws:bedrock:us-east-1:1:application-inference-profile/abc"
PROFILE = f"/model/{ARN}/invoke"
MESSAGES = {"anthropic_version": "bedrock-2023-05-31", "messages": []}


def encoded(body):
    return json.dumps(body).encode()


@pytest.mark.parametrize(
    ("path", "body", "route"),
    [
        ("/v1/embeddings", {}, EmbeddingRoute("openai")),
        ("/openai/deployments/d/embeddings?api-version=1", {}, EmbeddingRoute("openai", "d")),
        ("/v1beta/models/m:embedContent", {}, EmbeddingRoute("gemini", "m")),
        ("/v1beta/models/m:batchEmbedContents", {}, EmbeddingRoute("gemini-batch", "m")),
        ("/google/models/embedding-5:predict", {}, EmbeddingRoute("vertex", "embedding-5")),
        ("/google/models/imagen-4:predict", {}, None),
        ("/model/titan-embed-v2%3A0/invoke", {}, EmbeddingRoute("bedrock", "titan-embed-v2:0")),
        (PROFILE, {"inputText": "a"}, EmbeddingRoute("bedrock", ARN)),
        (PROFILE, MESSAGES | {"tools": [{"input_schema": {"texts": {}}}]}, None),
        ("/v1/chat/completions", {}, None),
    ],
)
def test_embedding_routes(path, body, route):
    assert embedding_route_of("POST", path, encoded(body)) == route


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (PROFILE, {"inputText": "a"}),
        (PROFILE, {"prompt": "a", "max_gen_len": 9}),
        (PROFILE, {"schemaVersion": "messages-v1", "messages": [{"content": [{"text": "a"}]}]}),
        ("/model/anthropic.claude-v2/invoke", {"prompt": "Human: a", "max_tokens_to_sample": 9}),
        ("/v1/responses", {"prompt": {"id": "pmpt_1"}}),
    ],
)
def test_what_is_no_chat_call(path, body):
    with pytest.raises(NoChatCall):
        Decoder().decode(route_of("POST", path), encoded(body))


def test_claude_behind_an_inference_profile_is_a_chat_call():
    assert Decoder().decode(route_of("POST", PROFILE), encoded(MESSAGES)).model == ARN


@pytest.mark.parametrize("fields", [{}, {"model": "gpt-6-luna"}])
def test_a_trace_passes_over_a_request_with_only_a_stored_prompt(fields):
    assert calls(RESPONSES, {"prompt": {"id": "pmpt_1"}} | fields) == [None]
