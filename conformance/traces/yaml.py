"""Loads YAML as plain data, from the parser's events.

`yaml.safe_load` will not do for cassettes. It refuses the Python and Ruby tags that recorders
leave in them, turns `2023-06-01` into a date, knows no limit on aliases, and in its fast form
crashes on deep nesting. Here a tag other than `binary` means nothing, and nothing is ever run.
"""

import re
from base64 import b64decode
from collections.abc import Iterator
from typing import Any

import yaml

from cacheproof.conformance.traces.importers.values import plain_text
from cacheproof.wire import limits
from cacheproof.wire.codecs.json import mend_surrogates
from cacheproof.wire.errors import InputError

_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,30})(\.\d+(?:e[-+]\d+)?)?", re.ASCII)


def load_documents(text: bytes) -> list[Any]:
    events = yaml.parse(mend_surrogates(text), _PARSER)
    builder = _Builder(events)
    try:
        starts = (event for event in events if isinstance(event, yaml.DocumentStartEvent))
        return [builder.build(next(events), depth=0) for _ in starts]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"line {line}: YAML is malformed: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        line = text.count(b"\n", 0, error.position) + 1
        raise InputError(f"line {line}: YAML is malformed: {error.reason}") from None
    except UnicodeDecodeError:
        raise InputError("YAML is malformed: a tag is not UTF-8") from None


class _Builder:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = self._characters = 0

    def build(self, event: Any, depth: int) -> Any:
        values, characters = self._values, self._characters
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _refusal(event, "an alias stands for nothing that came before it")
            value, values, characters = self._anchors[str(event.anchor)]
            self._count(event, values, characters)
            return value
        if isinstance(event, yaml.ScalarEvent):
            self._count(event, 1, len(event.value))
            value = _scalar(event)
        else:
            self._count(event, 1, 0)
            value = self._collection(event, depth + 1)
        if event.anchor:
            size = (self._values - values, self._characters - characters)
            self._anchors[event.anchor] = (value, *size)
        return value

    def _collection(self, start: Any, depth: int) -> Any:
        if depth > limits.YAML_DEPTH:
            raise _refusal(start, f"nested deeper than {limits.YAML_DEPTH}, which is the limit")
        members = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            members.append(self.build(event, depth))
        if isinstance(start, yaml.SequenceStartEvent):
            return members
        return dict(zip(map(plain_text, members[::2]), members[1::2], strict=True))

    def _count(self, event: Any, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > limits.YAML_VALUES or self._characters > limits.DOCUMENT_BYTES:
            limit = f"{limits.YAML_VALUES:,} values or {limits.DOCUMENT_BYTES // limits.MB} MB"
            raise _refusal(event, f"more than {limit} with aliases expanded, which is the limit")


def _scalar(event: Any) -> Any:
    text = event.value
    if (event.tag or "").endswith("binary"):
        try:
            return b64decode(text)
        except ValueError:
            raise _refusal(event, "a binary value is not base64") from None
    if event.style or event.tag:
        return text
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[1] else int(text)
    return _WORDS.get(text, text)


def _refusal(event: Any, cause: str) -> InputError:
    return InputError(f"line {event.start_mark.line + 1}: {cause}")
