"""What the fake model says."""

from base64 import b64encode

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_128_digest

from cacheproof.fakes.cache.call import Call
from cacheproof.fakes.cache.rendering import reasons_unasked
from cacheproof.fakes.replies.schema_values import sample
from cacheproof.fakes.replies.tools import call_id
from cacheproof.fakes.script import Script, Step
from cacheproof.wire.codecs.json import dumps
from cacheproof.wire.errors import MalformedRequest
from cacheproof.wire.formats.messages import Compaction, MessagePart, Reasoning, Reply, Text
from cacheproof.wire.routes import Format

_CHARS_PER_TOKEN = 4
_ID_PREFIXES: dict[Format, tuple[str, str]] = {
    "anthropic-messages": ("msg_", "toolu_"),
    "openai-responses": ("resp_", "call_"),
    "openai-chat": ("chatcmpl-", "call_"),
    "gemini": ("", "call_"),
    "gemini-interactions": ("v1_", "call_"),
    "bedrock-converse": ("", "tooluse_"),
}


def compose(call: Call, script: Script, serial: str, created: int) -> Reply:
    """The reply to `call`, which has been through the cache. Its ids are made from `serial`."""
    reply_options = call.prompt.reply_options
    step, parts = Step(), list[MessagePart]()
    if reply_options.compaction:
        parts = [Compaction(_seal(serial))]
    elif not reply_options.prewarm and reply_options.max_output != 0:
        step = script.next_for(call.prompt) or step
        parts = [*_thought(call, step, serial), *_said(call, step, serial)]

    output, cap = -(-sum(map(_length, parts)) // _CHARS_PER_TOKEN), reply_options.max_output
    cut_short = cap is not None and (cap <= 0 or output > cap)
    if cap is not None and cut_short:
        text = "".join(part.text for part in parts if isinstance(part, Text))
        output = max(cap, 0)
        text = text[: output * _CHARS_PER_TOKEN]
        parts = [Text(text)] if text else []

    usage = replace(call.predicted, output=output)
    if step.input_tokens is not None:
        usage = replace(usage, total=max(step.input_tokens, usage.read + usage.write))
    return Reply(
        id=_ID_PREFIXES[call.route.format][0] + serial,
        model=call.prompt.model,
        parts=tuple(parts),
        usage=usage,
        cut_short=cut_short,
        created=created,
    )


def _thought(call: Call, step: Step, serial: str) -> list[MessagePart]:
    if step.reasoning is not None:
        return [Reasoning(step.reasoning, _seal(serial))]
    usual = reasons_unasked(call)
    # Reasoning that was not asked for is only a signature, with two exceptions that get text: Chat,
    # which has no signatures, and a Messages host that demands its reasoning back, since a client
    # may fairly drop an empty block.
    demanded = call.route.format == "anthropic-messages" and call.rules.demands_reasoning
    shown = demanded or call.route.format == "openai-chat"
    if call.prompt.reply_options.reasoning or (usual and shown):
        return [Reasoning(f"Thought {call.index}.", _seal(serial))]
    return [Reasoning("", _seal(serial))] if usual else []


def _said(call: Call, step: Step, serial: str) -> list[MessagePart]:
    prefix = _ID_PREFIXES[call.route.format][1]
    calls = [
        replace(one, id=one.id or call_id(f"{prefix}{number}{serial}", one.name))
        for number, one in enumerate(step.calls)
    ]
    if step.text is not None:
        return [Text(step.text), *calls]
    return [*calls] or [Text(_unscripted(call))]


def _unscripted(call: Call) -> str:
    schema = call.prompt.reply_options.schema
    if schema is None:
        return f"Reply {call.index}."
    try:
        return dumps(sample(schema))
    except ValueError as error:
        raise MalformedRequest(
            f"found no JSON that fits the output schema ({error}): script this reply"
        ) from None


def _seal(serial: str) -> str:
    """Stands in for a signature or for encrypted content, which clients expect in base64."""
    return b64encode(xxh3_128_digest(serial.encode()) * 3).decode()


def _length(part: MessagePart) -> int:
    if isinstance(part, Text | Reasoning | Compaction):
        return len(part.text)
    return len(msgspec.json.encode(part))
