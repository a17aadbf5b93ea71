"""A request body that is decoded only where it is new.

Request n repeats request n-1, so arrays are sliced without being decoded, and each element's blocks
are remembered under the hash of its bytes.
"""

from array import array
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from cacheproof.wire import limits
from cacheproof.wire.codecs import json
from cacheproof.wire.codecs.json import Json, Sliced
from cacheproof.wire.errors import MalformedRequest
from cacheproof.wire.prompt.blocks import canonical, without
from cacheproof.wire.prompt.model import Block, Kind, Located, SettingName
from cacheproof.wire.prompt.outline import Outliner
from cacheproof.wire.sequences import shared_length, shared_with_own

T = TypeVar("T")
Reader = Callable[[Any, str], list[Block]]
"""Turns an array's element, at a path, into blocks."""
Setting = tuple[SettingName, str, *tuple[Any, ...]]
"""A setting's name, one of its paths, and the values that mean the same as leaving it out."""

_SLICER = msgspec.json.Decoder(Sliced)
_MEMORY_BYTES = 64_000_000
_BLOCK_BYTES = 400
_ELEMENT_BYTES = 50
"""About what a block takes apart from its text, and what an `Array` takes for each element."""


class Array(Struct, frozen=True):
    """The hash of each of its elements, their blocks, and how many blocks stand before each."""

    keys: "array[int]"
    blocks: list[Block]
    starts: "array[int]"


_NO_ARRAY = Array(array("Q"), [], array("Q", [0]))


class Memory:
    """The blocks of elements already seen. It starts afresh when it is full."""

    def __init__(self) -> None:
        self.kinds: set[Kind] = set()
        """The kinds of all blocks so far."""
        self._seen: dict[tuple[Reader, str], dict[int, list[Block]]] = {}
        self._latest: dict[tuple[Reader, str, int], Array] = {}
        """The latest array by the hash of its first element: about one for each conversation."""
        self._hashed: dict[str, tuple[list[Raw], array[int]]] = {}
        """The elements that each field had last, with their hashes."""
        self._values: dict[int, Any] = {}
        self._outliners: dict[int, Outliner] = {}
        self._older_latest: dict[tuple[Reader, str, int], Array] = {}
        self._older_values: dict[int, Any] = {}
        self._older_outliners: dict[int, Outliner] = {}
        """What was used before the last aging. It is taken up again if it is used again."""
        self.new_bytes = 0

    def age(self) -> None:
        """Drop what has not been used since the last aging."""
        self._older_latest, self._latest = self._latest, {}
        self._older_values, self._values = self._values, {}
        self._older_outliners, self._outliners = self._outliners, {}
        self._seen, self.new_bytes = {}, 0

    def blocks(self, field: str, elements: list[Raw], read: Reader) -> list[Block]:
        if self.new_bytes > _MEMORY_BYTES:
            self._latest, self._values, self._outliners = {}, {}, {}
            self.age()
        if not elements:
            return []
        keys = self._keys(field, elements)
        name = read, field, keys[0]
        old = self._latest.get(name) or self._older_latest.pop(name, _NO_ARRAY)
        same = shared_length(old.keys, keys)
        blocks, starts = old.blocks[: old.starts[same]], old.starts[: same + 1]
        seen = self._seen.setdefault((read, field), {})
        for index, key in enumerate(keys[same:], same):
            if key not in seen:
                fresh = read(json.parse(elements[index]), f"{field}[{index}]")
                seen[key] = list(map(self.shared, fresh))
            blocks += seen[key]
            starts.append(len(blocks))
        if len(keys) > 1:  # A lone element is found as quickly by its hash.
            self._latest[name] = Array(keys, blocks, starts)
            self.new_bytes += _ELEMENT_BYTES * (len(keys) - len(old.keys))
        return blocks

    def _keys(self, field: str, elements: list[Raw]) -> "array[int]":
        """The hash of each element. A session's requests share theirs, which are hashed once."""
        earlier, keys = self._hashed.get(field, ([], _NO_ARRAY.keys))
        is_session = earlier and earlier[0] is elements[0]
        same = shared_with_own(earlier, elements) if is_session else 0
        keys = keys[:same]
        # Blocks know their paths, so the index seeds the hash. `map` keeps this hottest loop in C.
        keys.extend(map(xxh3_64_intdigest, elements[same:], count(same)))
        self._hashed[field] = elements, keys
        return keys

    def outliner(self, history: list[Block]) -> Outliner:
        """The outliner of the conversation that opens as this history does."""
        opening = history[0].content_hash
        if opening not in self._outliners:
            self._outliners[opening] = self._older_outliners.pop(opening, Outliner())
            self.new_bytes += _BLOCK_BYTES * len(history)
        return self._outliners[opening]

    def shared(self, block: Block) -> Block:
        """Content that has only moved, or lost its breakpoint, is kept once."""
        self.kinds.add(block.kind)
        self.new_bytes += _BLOCK_BYTES + (0 if block.content_hash in self._values else block.size)
        value = self._older_values.get(block.content_hash, block.value)
        known = self._values.setdefault(block.content_hash, value)
        is_copy = known is not block.value and known == block.value
        return replace(block, value=known) if is_copy else block


class Body:
    def __init__(self, body: bytes | Raw | Sliced, memory: Memory) -> None:
        sliced = body if isinstance(body, dict) else json.decode(body, _SLICER)
        self.fields: Json = dict(sliced)
        self._memory = memory

    def blocks(self, field: str, read: Reader, *, required: bool = False) -> list[Block]:
        """Take an array out of the fields, as blocks."""
        elements = self.fields.pop(field, None)
        if elements is None and not required:
            return []
        if not isinstance(elements, list):
            problem = "Field required" if elements is None else "should be an array"
            raise MalformedRequest(f"{field}: {problem}")
        if len(elements) > limits.MESSAGES:
            raise MalformedRequest(f"{field}: more than {limits.MESSAGES:,}, which is the limit")
        return self._memory.blocks(field, elements, read)

    def lift(self, field: str, inner: str) -> str:
        """Make a field of an array within an object, for `blocks` to take. Give its name."""
        outer, name = self.fields.get(field), f"{field}.{inner}"
        self.fields.pop(name, None)  # A field that was sent with such a name means nothing.
        if isinstance(outer, dict) and inner in outer:
            self.fields |= json.sliced({field: without(outer, inner), name: outer[inner]})
        return name

    def shared(self, blocks: list[Block]) -> list[Block]:
        """Blocks from outside any array, with their text shared, so that a trace holds it once."""
        return [self._memory.shared(block) for block in blocks]

    def may_hold(self, kind: Kind) -> bool:
        """False spares a walk over a long history, where no request has had such a block."""
        return kind in self._memory.kinds

    def take_text(self, field: str) -> str | None:
        """Take a field out if it holds a string, where a format allows one for an array."""
        return self.fields.pop(field) if isinstance(self.fields.get(field), str) else None

    def rest(self) -> Json:
        return {
            field: list(map(json.parse, value)) if isinstance(value, list) else value
            for field, value in self.fields.items()
        }


def field_at(fields: Any, path: str) -> Any:
    """The value at a dotted path, or None."""
    name, _, rest = path.partition(".")
    value = fields.get(name) if isinstance(fields, dict) else None
    return field_at(value, rest) if rest and value is not None else value


def typed(fields: Any, path: str, kind: type[T]) -> T | None:
    value = field_at(fields, path)
    return value if isinstance(value, kind) else None


def settings_of(fields: Json, settings: Iterable[Setting]) -> dict[str, Located]:
    found: dict[str, Located] = {}
    for name, path, *defaults in settings:
        value = field_at(fields, path)
        if value is not None and (value := canonical(value)) not in defaults:
            found.setdefault(name, Located(path, value))
    return found
