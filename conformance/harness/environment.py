"""The environment variables that send a program to the fake hosts, with no real key."""

import re
from collections.abc import Mapping

DUMMY_KEY = "cacheproof-dummy-key"
LOOPBACK = "127.0.0.1,localhost,::1"

# People reach many vendors through the first few, so there the model has to pick the rules. Only
# a variable that can mean one reseller alone, whom no model id gives away, names its provider.
_BASE_PATHS = {
    "CACHEPROOF_URL": "",
    "ANTHROPIC_BASE_URL": "",
    "OPENAI_BASE_URL": "/v1",
    "GOOGLE_GEMINI_BASE_URL": "",
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "",
    "ANTHROPIC_API_BASE": "",
    "OPENAI_API_BASE": "/v1",
    "GEMINI_API_BASE": "/v1beta",
    "ANTHROPIC_BEDROCK_BASE_URL": "",
    "AWS_BEDROCK_RUNTIME_ENDPOINT": "",
    "DEEPSEEK_API_BASE": "/v1",
    "DASHSCOPE_API_BASE": "/v1",
    "MOONSHOT_API_BASE": "/v1",
    "XAI_API_BASE": "/v1",
    "ZAI_API_BASE": "/v1",
    "AZURE_OPENAI_ENDPOINT": "/azure",
    "AZURE_API_BASE": "/azure",
    "GOOGLE_VERTEX_BASE_URL": "/vertex",
    "ANTHROPIC_VERTEX_BASE_URL": "/vertex/v1",
    "OPENROUTER_BASE_URL": "/openrouter/api/v1",
    "OPENROUTER_API_BASE": "/openrouter/api/v1",
}

# Always set, which also keeps a program's .env file from filling them in.
_KEYS = """
    ANTHROPIC_API_KEY OPENAI_API_KEY CODEX_API_KEY GEMINI_API_KEY GOOGLE_API_KEY
    GOOGLE_GENERATIVE_AI_API_KEY AZURE_OPENAI_API_KEY AZURE_API_KEY OPENROUTER_API_KEY
    DEEPSEEK_API_KEY DASHSCOPE_API_KEY MOONSHOT_API_KEY XAI_API_KEY ZAI_API_KEY MIMO_API_KEY
    AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY
"""

# Replaced only where they are set, since their presence changes how a client signs in, or where.
_OTHER_SECRETS = ("AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN", "AWS_BEARER_TOKEN_BEDROCK")
_SECRET = re.compile(r"((?<!CACHE_)KEYS?|_TOKEN|_SECRET)(_?\d+)?$|_API_KEY_")
_VENDORS = """
    ALIBABA ANTHROPIC AZURE_AI AZURE_OPENAI CACHEPROOF CEREBRAS CHATGPT CLAUDE CODEX COHERE
    DASHSCOPE DEEPINFRA DEEPSEEK FIREWORKS GEMINI GLM GROK GROQ KIMI MIMO MINIMAX MISTRAL MOONSHOT
    MOONSHOTAI OPENAI OPENROUTER PERPLEXITY QWEN TOGETHER VERTEX XAI XIAOMI ZAI ZHIPU ZHIPUAI
"""


def base_urls(url: str) -> dict[str, str]:
    return {name: url + path for name, path in _BASE_PATHS.items()}


def redirection(url: str, environ: Mapping[str, str]) -> dict[str, str]:
    """What to set on top of `environ`, so that clients go to the host at `url`."""
    keys = [*_KEYS.split(), *filter(_is_provider_secret, environ)]
    direct = ",".join(filter(None, (environ.get("no_proxy") or environ.get("NO_PROXY"), LOOPBACK)))
    region = environ.get("AWS_DEFAULT_REGION") or environ.get("AWS_REGION") or "us-east-1"
    return {
        **base_urls(url),
        **dict.fromkeys(keys, DUMMY_KEY),
        "AWS_DEFAULT_REGION": region,
        "AWS_REGION": environ.get("AWS_REGION") or region,
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": direct,
        "no_proxy": direct,
    }


def _is_provider_secret(name: str) -> bool:
    name = name.upper()
    of_vendor = any(f"_{vendor}_" in f"_{name}" for vendor in _VENDORS.split())
    return name in _OTHER_SECRETS or (of_vendor and _SECRET.search(name) is not None)
