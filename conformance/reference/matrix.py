"""The columns of the matrix: each family on its routes, in each mode that changes a request."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.conformance.scenarios import Scenario
from cacheproof.engine import resolve
from cacheproof.engine.session import Endpoint
from cacheproof.engine.session.settings import Mode
from cacheproof.wire.errors import InputError
from cacheproof.wire.routes import Format

_MESSAGES: Format = "anthropic-messages"
_RESPONSES: Format = "openai-responses"
_CHAT: Format = "openai-chat"

# Only the fake hosts' transport ever sees these. The last names its provider in the path.
_BASE_URLS = {
    "anthropic": "https://api.anthropic.com",
    "azure": "https://example.openai.azure.com/openai/v1",
    "chatgpt": "https://chatgpt.com/backend-api/codex",
    "deepseek": "https://api.deepseek.com",
    "gemini": "https://generativelanguage.googleapis.com",
    "glm": "https://api.z.ai/api/paas/v4",
    "grok": "https://api.x.ai/v1",
    "kimi": "https://api.moonshot.ai/v1",
    "mimo": "https://api.xiaomimimo.com/v1",
    "openai": "https://api.openai.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "qwen": "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
    "vertex": "https://aiplatform.googleapis.com/v1/projects/example/locations/global",
    "openai-compatible": "https://gateway.example/openai-compatible/v1",
}


class Subject(Struct, frozen=True):
    route: str
    mode: Mode
    endpoint: Endpoint
    other_model: str
    other_provider: str

    @property
    def name(self) -> str:
        return f"{self.route} {self.mode}"

    @property
    def family(self) -> str:
        return resolve(self.endpoint.provider, self.endpoint.model).policy


def served_by(provider: str, endpoint: Endpoint) -> Endpoint:
    on_vertex = provider == "vertex" and endpoint.format == _MESSAGES
    url = _BASE_URLS[provider]
    return replace(endpoint, provider=provider, base_url=url, cloud="vertex" if on_vertex else None)


def _route(
    name: str,
    modes: Sequence[Mode],
    format: Format,
    models: str,
    providers: str,
    **more: Any,
) -> list[Subject]:
    """The second of the `models` and of the `providers` is the one to switch to."""
    (model, other_model), (provider, other_provider) = models.split(), providers.split()
    endpoint = Endpoint(
        provider=provider,
        format=format,
        base_url="",
        model=model,
        api_key="not-a-key",
        account="example",
        window=1_050_000,
        **more,
    )
    served = served_by(provider, endpoint)
    return [Subject(name, mode, served, other_model, other_provider) for mode in modes]


# `legacy` and `smart` differ only in Messages and Responses. Elsewhere `off` differs from them
# only where the policy layer adds something. The suite checks that no other mode is left out.
_ALL: tuple[Mode, ...] = ("smart", "legacy", "off")
_SWITCHED: tuple[Mode, ...] = ("smart", "off")
_ONE: tuple[Mode, ...] = ("smart",)
_CLAUDE = "claude-sonnet-5-5 claude-opus-5-5"
_GPT = "gpt-6-sol gpt-6-luna"

SUBJECTS = [
    *_route("claude", _ALL, _MESSAGES, _CLAUDE, "anthropic vertex", stream=True),
    *_route("claude-vertex", _ALL, _MESSAGES, _CLAUDE, "vertex anthropic"),
    *_route("gpt", _ALL, _RESPONSES, _GPT, "openai azure"),
    *_route("gpt-chat", _SWITCHED, _CHAT, _GPT, "openai azure", stream=True),
    *_route("chatgpt", _ALL, _RESPONSES, _GPT, "chatgpt openai", stream=True),
    *_route("gpt-5.5", _ALL, _RESPONSES, "gpt-5.5 gpt-5.4", "openai azure", effort="none"),
    *_route("gemini", _ONE, "gemini", "gemini-3.1-pro gemini-2.5-pro", "gemini vertex"),
    *_route("deepseek", _ONE, _CHAT, "deepseek-v4-pro deepseek-flash", "deepseek openrouter"),
    *_route("glm", _ONE, _CHAT, "glm-5.3 glm-5.3-flash", "glm openai-compatible"),
    *_route(
        "glm-openrouter", _SWITCHED, _CHAT, "z-ai/glm-5.3 z-ai/glm-5.3-flash", "openrouter glm"
    ),
    *_route("mimo", _ONE, _CHAT, "mimo-v2.6-pro mimo-v2.6-flash", "mimo openai-compatible"),
    *_route("kimi", _ONE, _CHAT, "kimi-k3 kimi-k2.6", "kimi openai-compatible"),
    *_route("qwen", _ONE, _CHAT, "qwen3.8-max qwen3.7-plus", "qwen openai-compatible"),
    *_route("grok", _ALL, _RESPONSES, "grok-4.7 grok-4.6", "grok openai-compatible"),
]
BY_NAME = {subject.name: subject for subject in SUBJECTS}


def select(families: Sequence[str] = (), modes: Sequence[str] = ()) -> list[Subject]:
    """A family is named as the policy layer or as a route names it."""
    names = dict.fromkeys(name for each in SUBJECTS for name in (each.route, each.family))
    for family in families:
        if family not in names:
            raise InputError(f"no family is called {family!r}: choose from {', '.join(names)}")
    return [
        subject
        for subject in SUBJECTS
        if (not families or subject.route in families or subject.family in families)
        and (not modes or subject.mode in modes)
    ]


def cases(
    scenarios: Sequence[Scenario], subjects: Sequence[Subject]
) -> list[tuple[Scenario, Subject]]:
    """Every pair that applies. A glob that fits nobody would drop cases unseen, and is refused."""
    for scenario in scenarios:
        for glob in (g for part in (scenario, *scenario.breaks) for g in (*part.only, *part.skip)):
            if not any(fnmatchcase(name, glob) for name in BY_NAME):
                raise InputError(
                    f"scenario {scenario.name}: {glob!r} fits no subject, such as 'claude smart'"
                )
    # The matrix takes its order from this: first what must never break, and what all subjects play.
    ordered = sorted(scenarios, key=lambda each: (bool(each.breaks), each.only != ("*",)))
    return [(s, subject) for s in ordered for subject in subjects if s.applies_to(subject.name)]
