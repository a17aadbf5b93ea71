"""One model call, as a host understood it."""

from msgspec import Struct

from cacheproof.fakes.rules import Rules
from cacheproof.wire.errors import Refusal
from cacheproof.wire.prompt import Prompt
from cacheproof.wire.routes import Route
from cacheproof.wire.usage import Usage


class Luck(Struct, frozen=True):
    """What chance does to one request. The default is a host that never lets its client down."""

    replica: int = 0
    miss: bool = False
    write_delay_s: float = 0


class Call(Struct, kw_only=True):
    index: int
    ts: float | None
    route: Route
    headers: dict[str, str]
    prompt: Prompt
    """With the chain or the explicit cache that it refers to put back in."""
    rules: Rules
    refusal: Refusal | None = None
    affinity: str | None = None
    """What steers the request to a replica, if anything does."""
    predicted: Usage = Usage(0)
    reported: Usage | None = None
    reply_id: str | None = None
