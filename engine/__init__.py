"""The reference engine: a client that does caching right.

It has two layers. `policy` is middleware for any client's requests, and `session` is a small agent
that builds its own. `telemetry` only observes.

Nothing here imports an HTTP library. The transports use the one whose client calls them.
"""

from cacheproof.engine.config import Config, load_config
from cacheproof.engine.middleware import Engine
from cacheproof.engine.policy.context import Context, Request
from cacheproof.engine.policy.env_block import relocate_env
from cacheproof.engine.policy.mutations import apply
from cacheproof.engine.policy.resolver import resolve
from cacheproof.engine.telemetry.diagnostics.records import betas_hash
from cacheproof.engine.telemetry.usage import Entry
from cacheproof.engine.transport import AsyncTransport, Transport

__all__ = [
    "AsyncTransport",
    "Config",
    "Context",
    "Engine",
    "Entry",
    "Request",
    "Transport",
    "apply",
    "betas_hash",
    "load_config",
    "relocate_env",
    "resolve",
]
