"""The model families, as data. Rules are tried in the order in which they stand here.

Belonging to a family never changes a prompt or a field. That takes an overlay, and an id or a rule
has the overlay only where it says `validated`.
"""

from typing import Literal

from msgspec import Struct


class Overlay(Struct, frozen=True):
    id: str
    action: Literal["cache-fields", "relocate-env"]


class Alias(Struct, frozen=True):
    target: str
    active: bool = True
    """False for a moving name: it is recognised, but what it points to may change unannounced."""


class Rule(Struct, frozen=True):
    id: str
    pattern: str
    """Searched for in the lower-case id."""
    kind: Literal["pattern", "version-range"] = "version-range"
    since: tuple[int, int] | None = None
    """The first version that the pattern's VERSION may hold."""
    validated: bool = False


class Family(Struct, frozen=True, kw_only=True):
    policy: str
    name: str
    creator: str
    baseline: str
    summary: str
    ids: dict[str, bool] = {}
    """Exact ids, and whether the overlay is validated for each."""
    aliases: dict[str, Alias] = {}
    rules: tuple[Rule, ...] = ()
    fallback: str | None = None
    """A word that, in the id of a model or a provider, is enough where nothing else matches."""
    needs_openai: bool = False
    """The family applies only at OpenAI, since other hosts may not take OpenAI's fields."""
    overlay: Overlay | None = None
    affinity: bool = False
    """OpenRouter is given an `x-session-id`."""
    options: tuple[str, ...] = ()
    """What the configuration may set, besides `enabled`."""
    ratio: Literal["generic", "glm", "mimo"] = "generic"
    events: tuple[str, ...] = ()
    """The reasons of the `boundary` records that only this family writes."""


VERSION = r"(?P<major>\d{1,2})(?:\.(?P<minor>\d{1,2}))?(?![\d.]|b\b)"  # 6b counts parameters
START = r"(?:^|[/.])"  # bare, or after a gateway's prefix
END = r"(?![a-z0-9_])"
MIMO_END = r"(?![a-z0-9_.-])"
NOT_LANGUAGE = "imagine|image|video|voice|audio|transcribe|speech|tts|embedding|rerank"
CLAUDE_NAMES = "opus|sonnet|haiku|fable|mythos"

NEUTRAL = Family(
    policy="neutral",
    name="neutral",
    creator="unknown",
    baseline="neutral.none",
    summary="Nothing is known of this model's cache, so nothing is guessed.",
)

FAMILIES = (
    Family(
        policy="gpt56",
        name="gpt-5.6",
        creator="openai",
        baseline="openai.gpt56.cache",
        summary="A key partitions the cache, and options set its mode and lifetime.",
        ids=dict.fromkeys(
            [f"gpt-5.6-{name}" for name in ("sol", "terra", "luna", "cyber")]
            + [f"gpt-6-{name}" for name in ("astra", "sol", "luna")],
            True,
        ),
        aliases={
            "gpt-5.6": Alias("gpt-5.6-sol"),
            "gpt-daybreak-blue-latest": Alias("gpt-5.6-sol", active=False),
            "gpt-daybreak-red-latest": Alias("gpt-5.6-cyber", active=False),
        },
        rules=(Rule("openai.gpt-5.6-plus", f"gpt-{VERSION}", since=(5, 6), validated=True),),
        needs_openai=True,
        overlay=Overlay("gpt56.prompt-cache-options", "cache-fields"),
        options=(
            "promptCacheKey",
            "cacheRootKey",
            "compactionCacheIsolation",
            "reasoningEffortDiagnostics",
            "mode",
            "ttl",
        ),
    ),
    Family(
        policy="glm53",
        name="glm-5.3",
        creator="z.ai",
        baseline="zai.implicit-cache",
        summary="The provider caches prefixes by itself, and has no key.",
        ids={"glm-5.3": True, "glm-5.3-flash": True, "glm-5.3-flashx": True},
        rules=(
            Rule("zai.glm-5.3", r"glm-5\.3(?![\d.])", "pattern", validated=True),
            Rule("zai.glm-5.3-plus", f"glm-{VERSION}", since=(5, 3)),
        ),
        overlay=Overlay("glm53.env-relocation", "relocate-env"),
        affinity=True,
        options=("stabilizeSystem", "preserveThinkingIntegrity"),
        ratio="glm",
        events=("glm_provider_changed",),
    ),
    Family(
        policy="mimo26",
        name="mimo-v2.6",
        creator="xiaomi",
        baseline="xiaomi.implicit-cache",
        summary="The provider caches prefixes by itself, and has no key.",
        ids={"mimo-v2.6-flash": True, "mimo-v2.6-pro": True, "mimo-v2.6-pro-ultraspeed": False},
        rules=(
            Rule(
                "xiaomi.mimo-v2.6",
                rf"mimo-v2\.6-(?:flash|pro){MIMO_END}",
                "pattern",
                validated=True,
            ),
            Rule("xiaomi.mimo-v2.6-ultraspeed", rf"mimo-v2\.6-pro-ultraspeed{MIMO_END}", "pattern"),
            Rule("xiaomi.mimo-v2.6-plus", f"mimo-v{VERSION}", since=(2, 7)),
        ),
        overlay=Overlay("mimo26.env-relocation", "relocate-env"),
        affinity=True,
        options=("stabilizeSystem", "stickySession", "preserveThinkingIntegrity"),
        ratio="mimo",
        events=("mimo_provider_changed", "mimo_system_env_relocated", "mimo_system_prefix_changed"),
    ),
    Family(
        policy="deepseek",
        name="deepseek",
        creator="deepseek",
        baseline="deepseek.kv-cache",
        summary="The provider caches prefixes by itself, and has no controls.",
        ids={"deepseek-flash": False, "deepseek-v4-pro": False},
        aliases={
            "deepseek-v4-flash": Alias("deepseek-flash"),
            "deepseek-chat": Alias("deepseek"),
            "deepseek-reasoner": Alias("deepseek"),
        },
        rules=(Rule("deepseek.v4-plus", f"deepseek-v{VERSION}", since=(4, 0)),),
        fallback="deepseek",
    ),
    Family(
        policy="kimi",
        name="kimi",
        creator="moonshot",
        baseline="moonshot.implicit-cache",
        summary="Caching is automatic. The provider's options only choose a lifetime.",
        ids=dict.fromkeys(
            ["kimi-k3", "kimi-k2.6", "kimi-k2.7-code", "kimi-k2.7-code-highspeed"], False
        ),
        rules=(
            Rule("moonshot.kimi", rf"{START}kimi-k(?:3|2\.6|2\.7-code){END}(?!\.)", "pattern"),
            Rule("moonshot.kimi-k2.6-plus", f"{START}kimi-k{VERSION}{END}", since=(2, 6)),
        ),
    ),
    Family(
        policy="claude",
        name="claude",
        creator="anthropic",
        baseline="anthropic.ephemeral-cache",
        summary="The client places the breakpoints. Adding more could get the request refused.",
        rules=(
            Rule(
                "anthropic.claude",
                rf"(?:{START}|--)claude-(?:3|(?:{CLAUDE_NAMES})-(?:\d\d?|latest|preview)){END}",
                "pattern",
            ),
            Rule("anthropic.claude-later", f"{START}claude-[a-z]+-{VERSION}{END}", since=(5, 0)),
        ),
    ),
    Family(
        policy="gemini",
        name="gemini",
        creator="google",
        baseline="google.gemini-implicit",
        summary="Implicit caching is on by default. No explicit cache is ever created.",
        ids={"gemini-flash-latest": False, "gemini-flash-lite-latest": False},
        rules=(
            Rule("google.gemini", f"(?:^|/)gemini-{VERSION}{END}", since=(2, 5)),
            Rule("google.gemini", f"(?:^|/)gemini-flash(?:-lite)?-latest{END}"),
        ),
    ),
    Family(
        policy="qwen",
        name="qwen",
        creator="alibaba",
        baseline="alibaba.qwen-cache",
        summary="Implicit caching is always on. Explicit breakpoints are left to the client.",
        rules=(
            Rule(
                "alibaba.qwen", rf"{START}qwen(?!.*(?:embedding|rerank))(?:-|\d+(?:\.\d+)?(?:-|$))"
            ),
        ),
    ),
    Family(
        policy="grok",
        name="grok",
        creator="xai",
        baseline="xai.grok-cache",
        summary="Caching is automatic. The client's own affinity key is kept.",
        rules=(
            Rule(
                "xai.grok",
                rf"{START}grok-(?!.*(?:{NOT_LANGUAGE}))(?:\d+(?:\.\d+)*|build|code|beta)"
                r"(?![a-z0-9.]|-(?![a-z0-9]))",
            ),
        ),
        events=("grok_affinity",),
    ),
)
