import json
import math

import boto3
import httpx
import openai
import pytest
from google import genai
from google.oauth2.credentials import Credentials

from cacheproof.fakes.host import Host
from cacheproof.fakes.replies.embeddings import embed
from cacheproof.fakes.server import Server
from tests.fakes.helpers import ORIGIN, ask, document


def likeness(one, other):
    return sum(a * b for a, b in zip(embed(one, 256), embed(other, 256), strict=True))


@pytest.mark.parametrize(
    ("question", "near", "far"),
    [
        ("How do REFUNDS work?", "Refunds take five days.", "Parcels leave at noon."),
        ("退款需要多久", "退款在五天内到账", "包裹中午发出"),
    ],
)
def test_texts_that_share_words_lie_close(question, near, far):
    assert likeness(question, near) > likeness(question, far) + 0.15


@pytest.mark.parametrize("text", ["", "?", "one two two"])
def test_every_vector_has_length_one(text):
    assert math.hypot(*embed(text, 8)) == pytest.approx(1)


def test_the_official_sdks_get_the_same_vectors():
    with Server(Host()) as server:
        client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="key")
        first = client.embeddings.create(model="text-embedding-3-large", input=["a b", "c"]).data
        google = genai.Client(api_key="key", http_options={"base_url": server.url})
        second = google.models.embed_content(model="gemini-embedding-001", contents=["a b", "c"])
        tokens = {"model": "any", "input": [[1, 2], [3]], "dimensions": 4}
        third = httpx.post(f"{server.url}/v1/embeddings", json=tokens).json()["data"]
    assert first[1].embedding == pytest.approx(embed("c", 3072))
    assert second.embeddings[1].values == pytest.approx(embed("c", 3072))
    assert [len(each["embedding"]) for each in third] == [4, 4]


@pytest.mark.parametrize("model", ["text-embedding-005", "gemini-embedding-2"])
def test_vertex_gives_the_size_that_its_sdk_asks_for(model):
    account = {"project": "p", "location": "us-central1", "credentials": Credentials("token")}
    with Server(Host()) as server:
        client = genai.Client(vertexai=True, http_options={"base_url": server.url}, **account)
        config = {"output_dimensionality": 32}
        reply = client.models.embed_content(model=model, contents="a", config=config)
    assert reply.embeddings[0].values == pytest.approx(embed("a", 32))


def test_titan_gives_its_vector_in_both_places():
    keys = {"aws_access_key_id": "id", "aws_secret_access_key": "key"}
    with Server(Host()) as server:
        client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=server.url, **keys)
        body = json.dumps({"inputText": "a", "dimensions": 256})
        answer = client.invoke_model(modelId="amazon.titan-embed-text-v2:0", body=body)
        reply = json.load(answer["body"])
    assert reply["embedding"] == reply["embeddingsByType"]["float"] == embed("a", 256)


@pytest.mark.parametrize(
    ("path", "body", "size"),
    [
        ("/model/amazon.titan-embed-text-v2:0/invoke", {"inputText": "a"}, 1024),
        ("/model/cohere.embed-english-v3/invoke", {"texts": ["a"]}, 1024),
        ("/v1/models/text-embedding-005:predict", {"instances": [{"content": "a"}]}, 768),
        (
            "/v1/models/gemini-embedding-2:embedContent",
            {"content": {"parts": [{"text": "a"}]}},
            3072,
        ),
    ],
)
def test_other_routes_answer_with_the_models_own_size(path, body, size):
    answer = Host().handle("POST", ORIGIN + path, {}, json.dumps(body).encode())
    assert json.dumps(embed("a", size)) in json.dumps(document(answer))


@pytest.mark.parametrize(
    "body", [b"", b"[]", b'{"input": []}', b'{"input": "a", "dimensions": 1000000000}']
)
def test_a_bad_request_gets_a_400(body):
    assert Host().handle("POST", f"{ORIGIN}/v1/embeddings", {}, body).status == 400


def test_embeddings_do_not_use_up_the_cap():
    host = Host(max_requests=1)
    for _ in range(3):
        host.handle("POST", f"{ORIGIN}/v1/embeddings", {}, b'{"input": "a"}')
    assert ask(host)
    assert not host.capped
