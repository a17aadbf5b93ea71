"""The engine's settings, in the format of OpenCode's cache plugin, whose files load unchanged."""

import json
import logging
import os
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import platformdirs
from msgspec import Meta, Struct, field
from msgspec.structs import fields, replace

from cacheproof.engine.policy.registry import FAMILIES
from cacheproof.wire.errors import InputError

METRICS_VARIABLE = "CACHE_ENGINE_METRICS_FILE"

NonEmptyText = Annotated[str, Meta(min_length=1)]
S = TypeVar("S", bound=Struct)

log = logging.getLogger("cacheproof.engine")


def _cache_file(name: str) -> str:
    return str(platformdirs.user_cache_path("cacheproof") / name)


class Options(Struct, frozen=True, kw_only=True, rename="camel"):
    """One family's settings. The registry says which of them each family takes."""

    enabled: bool = True
    prompt_cache_key: bool = True
    cache_root_key: bool = False
    compaction_cache_isolation: bool = True
    reasoning_effort_diagnostics: bool = True
    mode: Literal["implicit", "explicit"] = "implicit"
    ttl: Literal["30m", "12h"] = "30m"
    stabilize_system: bool = True
    sticky_session: bool = True
    preserve_thinking_integrity: bool = True


class Diagnostics(Struct, frozen=True, kw_only=True, rename="camel"):
    enabled: bool = False
    beta_header: bool = False
    account_id: NonEmptyText = "default"
    log_file: NonEmptyText | None = field(
        default_factory=lambda: _cache_file("cache-diagnostics.log")
    )
    dump_dir: NonEmptyText | None = None
    dump_max_bytes: Annotated[int, Meta(gt=0)] = 512 * 2**20


class Config(Struct, frozen=True, kw_only=True, rename="camel"):
    enabled: bool = True
    metrics_file: NonEmptyText | None = field(
        default_factory=lambda: _cache_file("cache-metrics.jsonl")
    )
    compact_template: bool = True
    log_prefix_changes: bool = True
    policies: dict[str, Options] = {}
    diagnostics: Diagnostics = field(default_factory=Diagnostics)

    def options(self, policy: str) -> Options:
        return self.policies.get(policy) or Options()


def load_config(path: Path | str | None = None) -> Config:
    """The settings in `path` or the default file, then the environment's. Faults are warnings."""
    file = Path(path or platformdirs.user_config_path("cacheproof") / "cache-engine.json")
    file = file.expanduser()
    if path and not file.is_file():
        raise InputError(f"{file}: there is no such configuration file")
    try:
        config, problems = parse_config(json.loads(file.read_bytes()) if file.exists() else {})
    except (OSError, ValueError, RecursionError) as error:
        config, problems = Config(), [f"{error}; using the defaults"]
    for problem in problems:
        log.warning("%s: %s", file, problem)
    return replace(config, metrics_file=os.environ.get(METRICS_VARIABLE) or config.metrics_file)


def parse_config(given: Any) -> tuple[Config, list[str]]:
    """A bad value falls back to its own default and leaves its neighbours alone."""
    problems: list[str] = []

    def known(table: Any, names: Collection[str], where: str) -> dict[str, Any]:
        if not isinstance(table, dict):
            problems.append(f"{where.rstrip('.') or 'the file'} is no object; using the defaults")
            return {}
        for name in table:
            if name not in names and name != "$schema":
                hint = "".join(f"; did you mean {n}?" for n in get_close_matches(name, names, 1))
                problems.append(f"{where + name!r} is no setting and is ignored{hint}")
        return {name: value for name, value in table.items() if name in names}

    def build(kind: type[S], table: Any, where: str, names: Collection[str] = ()) -> S:
        by_name = {info.encode_name: info for info in fields(kind)}
        values: dict[str, Any] = {}
        for name, value in known(table, names or by_name, where).items():
            info = by_name[name]
            if name == "policies":
                values[name] = policies(value)
            elif name == "diagnostics":
                values[name] = build(Diagnostics, value, "diagnostics.")
            else:
                try:
                    values[info.name] = msgspec.convert(value, info.type)
                except msgspec.ValidationError as error:
                    problems.append(f"{where}{name}: {error}; using the default")
        return kind(**values)

    def policies(table: Any) -> dict[str, Options]:
        allowed = {family.policy: ("enabled", *family.options) for family in FAMILIES}
        return {
            policy: build(Options, options, f"policies.{policy}.", allowed[policy])
            for policy, options in known(table, allowed, "policies.").items()
        }

    return build(Config, given, ""), problems
