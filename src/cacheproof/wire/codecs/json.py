"""Reading JSON text as leniently as providers do, and writing it."""

import re
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
Json = dict[str, Any]
Sliced = dict[str, list[msgspec.Raw] | Json | str | int | float | bool | None]
"""An object whose arrays are cut into their elements, which are left undecoded."""

_ANYTHING: msgspec.json.Decoder[Any] = msgspec.json.Decoder()
_HIGH, _LOW = rb"\\u[dD][89abAB][0-9a-fA-F]{2}", rb"\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_SURROGATE = re.compile(rb"\\u[dD]")
_LONE = re.compile(rb"%s(?!%s)|%s(?<!%s%s)" % (_HIGH, _LOW, _LOW, _HIGH, _LOW))
_BACKSLASH, _STAND_IN = rb"\\", b"\x01\x02"
"""While surrogates are mended, escaped backslashes are swapped for bytes that JSON cannot hold."""


def mend_surrogates(text: bytes) -> bytes:
    """JavaScript clients that cut an emoji in two send half a surrogate pair. It becomes U+FFFD."""
    if not _SURROGATE.search(text):
        return text
    hidden = text.replace(_BACKSLASH, _STAND_IN)
    return _LONE.sub(rb"\\ufffd", hidden).replace(_STAND_IN, _BACKSLASH)


def decode(text: bytes | memoryview | msgspec.Raw, decoder: msgspec.json.Decoder[T]) -> T:
    """Decode `text`, or raise `msgspec.DecodeError`."""
    try:
        try:
            return decoder.decode(text)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            return decoder.decode(mend_surrogates(bytes(text)))
    except RecursionError:
        raise msgspec.DecodeError("JSON is nested too deeply") from None
    except UnicodeDecodeError:
        raise msgspec.DecodeError("JSON is not valid UTF-8") from None


def parse(text: bytes | memoryview | msgspec.Raw) -> Any:
    return decode(text, _ANYTHING)


def raw(value: Any) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(value))


def sliced(fields: Json) -> Json:
    """The object as `Sliced` has it."""
    return {
        name: list(map(raw, value)) if isinstance(value, list) else value
        for name, value in fields.items()
    }


def dumps(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def text_of(value: Any) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else dumps(value)
