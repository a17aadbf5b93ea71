"""A model's policy under a configuration, in words and as data."""

from cacheproof.engine.config import Config
from cacheproof.engine.policy.context import AFFINITY_HEADER
from cacheproof.engine.policy.mutations import configured
from cacheproof.engine.policy.resolver import resolve
from cacheproof.wire.codecs.json import Json
from cacheproof.wire.formats.patch import CACHE_KEY, CACHE_OPTIONS


def explain(provider: str | None, model: str, package: str | None, config: Config) -> Json:
    """The fields of a `policy-resolution` record, and what they mean for a session's requests."""
    resolution = configured(resolve(provider, model, package), config)
    options = config.options(resolution.policy)
    action = resolution.overlay and resolution.overlay.action
    changes, sdk_options = [], {}
    if action == "cache-fields" and options.prompt_cache_key:
        fields: Json = {CACHE_KEY: "<session>"}
        if resolution.takes_options:
            fields[CACHE_OPTIONS] = {"mode": options.mode, "ttl": options.ttl}
        changes.append(f"adds {' and '.join(fields)} where missing")
        sdk_options = dict(zip(resolution.sdk_names, fields.values(), strict=False))
    if action == "relocate-env" and options.stabilize_system:
        changes.append("moves the <env> block to the end of the system prompt")
    if resolution.affinity:
        changes.append(f"adds the header {AFFINITY_HEADER} where missing")
    at_openai = resolve("openai", model)
    withheld = at_openai.family.needs_openai and not resolution.family.needs_openai
    return resolution.explain() | {
        "summary": resolution.family.summary,
        "changes": changes,
        "sdkOptions": sdk_options,
        "atOpenAI": at_openai.policy if withheld else None,
    }
