"""Decodes a request in any format into the one prompt model."""

from collections.abc import Callable

from msgspec import DecodeError, Raw
from msgspec.structs import replace

from cacheproof.wire.codecs.json import Json, Sliced, dumps
from cacheproof.wire.errors import MalformedRequest, NoChatCall
from cacheproof.wire.formats.anthropic import prompt as anthropic
from cacheproof.wire.formats.bedrock import prompt as bedrock
from cacheproof.wire.formats.chat import prompt as chat
from cacheproof.wire.formats.gemini import prompt as gemini
from cacheproof.wire.formats.interactions import prompt as interactions
from cacheproof.wire.formats.responses import prompt as responses
from cacheproof.wire.prompt.blocks import expect
from cacheproof.wire.prompt.body import Body, Memory
from cacheproof.wire.prompt.model import Prompt
from cacheproof.wire.routes import Format, Route

_DECODERS: dict[Format, Callable[[Body], Prompt]] = {
    "anthropic-messages": anthropic.decode,
    "openai-responses": responses.decode,
    "openai-chat": chat.decode,
    "gemini": gemini.decode,
    "gemini-interactions": interactions.decode,
    "bedrock-converse": bedrock.decode,
}


class Decoder:
    """Keep one for a stream of requests: it pays only for bytes that it has not seen."""

    def __init__(self) -> None:
        self._memory = Memory()

    @property
    def new_bytes(self) -> int:
        """About the memory that it has taken since `forget_idle_text`."""
        return self._memory.new_bytes

    def forget_idle_text(self) -> None:
        """Free the text that no request has held since this was last called."""
        self._memory.age()

    def decode(self, route: Route, body: bytes | Raw | Sliced) -> Prompt:
        try:
            sliced = Body(body, self._memory)
            if route.wrapped:
                sliced = Body(_unwrapped(sliced.fields), self._memory)
            _require_chat(route, sliced.fields)
            prompt = _DECODERS[route.format](sliced)
        except DecodeError as error:
            raise MalformedRequest(f"the body is no JSON object: {error}") from None
        except RecursionError:
            raise MalformedRequest("the body is nested too deeply") from None
        prompt.model = route.model or prompt.model
        if len(prompt.history) > 1:
            prompt.outliner = self._memory.outliner(prompt.history)
        if route.stream:
            prompt.reply_options = replace(prompt.reply_options, stream=True)
        if route.compacts:
            prompt.reply_options = replace(prompt.reply_options, compaction=True)
        return prompt if prompt.continues or prompt.conversation else prompt.settle()


def _unwrapped(fields: Json) -> bytes:
    request = expect(fields.get("request"), dict, "request")
    return dumps(request | {"model": fields.get("model")}).encode()


def _require_chat(route: Route, fields: Json) -> None:
    if route.format == "openai-responses":
        if fields.get("prompt") and not fields.get("model"):
            raise NoChatCall("model: Field required, since a stored prompt cannot be seen here")
    elif route.format == "gemini-interactions":
        if not fields.get("model"):
            raise NoChatCall("model: Field required, since an agent's prompt cannot be seen here")
    elif route.bedrock and route.format == "anthropic-messages":
        # InvokeModel takes each model's own body, and a profile's ARN does not name the model.
        is_claude = "claude" in (route.model or "") or "anthropic_version" in fields
        if "prompt" in fields or not is_claude:
            raise NoChatCall("the body is no request of Anthropic's Messages API")
