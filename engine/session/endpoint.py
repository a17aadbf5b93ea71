"""One model at one provider, and what the session layer may ask of it."""

from msgspec import Struct

from cacheproof.wire.formats.requests import Cloud
from cacheproof.wire.routes import Format


class Endpoint(Struct, frozen=True, kw_only=True):
    provider: str
    format: Format
    base_url: str
    """As the provider's official SDK takes it."""
    model: str
    api_key: str = ""
    account: str = ""
    """Names the login, and is no secret. Without one there is no managed key."""
    cloud: Cloud | None = None
    effort: str | None = None
    stream: bool = False
    window: int | None = None
    """Tokens of input and output together."""
    input_limit: int | None = None
    output_limit: int | None = None

    def __repr__(self) -> str:
        # The key must not reach a log or a traceback.
        return f"Endpoint({self.provider}:{self.model})"

    @property
    def takes_markers(self) -> bool:
        return self.format == "anthropic-messages"

    @property
    def takes_ttl(self) -> bool:
        """Other hosts of the Messages format are not known to accept the field."""
        return self.takes_markers and (self.provider == "anthropic" or self.cloud == "vertex")

    @property
    def is_chatgpt(self) -> bool:
        return self.provider == "chatgpt"
