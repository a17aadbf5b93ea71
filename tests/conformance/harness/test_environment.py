import anthropic
import openai
import pytest

from cacheproof.conformance.harness.environment import DUMMY_KEY, redirection

HELLO = [{"role": "user", "content": "Hello."}]
CLAUDE = "claude-sonnet-4-6"
MODEL_KEYS = """
    ANTHROPIC_AUTH_TOKEN AWS_SESSION_TOKEN GROQ_API_KEY MY_OPENAI_KEY_2 LLM_API_KEY LITELLM_API_KEY
    AI_GATEWAY_API_KEY PORTKEY_API_KEY CO_API_KEY NVIDIA_API_KEY SAMBANOVA_API_KEY WATSONX_APIKEY
    OPEN_AI_KEY OPEN_ROUTER_API_KEY GOOGLE_AI_STUDIO_KEY AZURE_INFERENCE_CREDENTIAL
"""
OTHERS = """
    GITHUB_TOKEN TAVILY_API_KEY ACME_CO_API_KEY LANGFUSE_SECRET_KEY DATABASE_URL OPENAI_MODEL
    CLAUDE_CODE_MAX_OUTPUT_TOKENS LLM_MAX_TOKEN OPENAI_CACHE_KEY
"""


def test_keys_that_buy_tokens_are_replaced_and_the_tools_secrets_are_not():
    inherited = dict.fromkeys((MODEL_KEYS + OTHERS).split(), "real") | {"MINE": "sk-ant-real"}
    changes = redirection("http://host.test", inherited)
    replaced = {name: changes[name] for name in inherited if name in changes}
    assert replaced == dict.fromkeys([*MODEL_KEYS.split(), "MINE"], DUMMY_KEY)
    assert "ANTHROPIC_AUTH_TOKEN" not in redirection("http://host.test", {})


@pytest.fixture
def _own_foundry(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_FOUNDRY_BASE_URL", "https://foundry.test/anthropic")


@pytest.mark.usefixtures("_own_foundry")
@pytest.mark.parametrize(
    ("name", "options", "model", "provider"),
    [
        ("AnthropicBedrockMantle", {}, f"anthropic.{CLAUDE}", "bedrock"),
        ("AnthropicAWS", {"workspace_id": "w"}, CLAUDE, "anthropic"),
        ("AnthropicFoundry", {"api_key": "k"}, CLAUDE, "azure"),
        ("AnthropicGoogleCloud", {"workspace_id": "w", "skip_auth": True}, CLAUDE, "anthropic"),
    ],
)
def test_anthropics_cloud_clients_are_redirected(prompt_cache, name, options, model, provider):
    client = getattr(anthropic, name)(**options)
    assert str(client.base_url).startswith(prompt_cache.url)
    client.messages.create(model=model, max_tokens=9, messages=HELLO)
    assert prompt_cache.result().traces[0].requests[0].provider == provider


def test_openais_bedrock_client_is_redirected(prompt_cache):
    client = openai.BedrockOpenAI(api_key="k")
    assert str(client.base_url).startswith(prompt_cache.url)
    client.responses.create(model="openai.gpt-5.5", input="Hello.")
    assert prompt_cache.result().traces[0].requests[0].provider == "bedrock"


def test_a_foundry_client_may_still_name_its_resource(prompt_cache):
    assert anthropic.AnthropicFoundry(resource="ours", api_key="k").base_url.host[:5] == "ours."
