"""The plainest value that fits a JSON Schema, for structured output and for a tool's arguments."""

import math
import re
from collections.abc import Callable
from random import Random
from typing import Any

from cacheproof.wire.codecs.json import Json
from cacheproof.wire.formats.fields import dig
from cacheproof.wire.formats.gemini.prompt import camel

_MAX_VALUES = 10_000
_MAX_DEPTH = 40
_FORMATS = {
    "date-time": "2026-01-01T00:00:00Z",
    "date": "2026-01-01",
    "time": "00:00:00Z",
    "duration": "P1D",
    "email": "someone@example.com",
    "hostname": "example.com",
    "uri": "https://example.com/",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "uuid4": "00000000-0000-4000-8000-000000000000",
    "base64": "dGV4dA==",
}


def sample(schema: Json, optional: bool = True) -> Any:
    """`optional` fills in optional fields too, at the top. Raises ValueError if nothing fits."""
    try:
        return _Sampler(schema, optional).value(schema, 0) if schema else {}
    except (TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"{type(error).__name__}: {error}") from None


class _Plainest(Random):
    """Stands in for `Random`, so that a regular expression gives its plainest match.

    It takes the first of each choice, and repeats each part `repeats` times where that is allowed.
    """

    def __init__(self, spend: Callable[[int], int], repeats: int) -> None:
        super().__init__(0)
        self._spend, self._repeats = spend, repeats

    def choice(self, seq: Any) -> Any:
        # A set of characters has no fixed order, so take its lowest letter or digit.
        if isinstance(seq[0], str):
            return min(seq, key=lambda character: (not character.isalnum(), character))
        return seq[0]

    def randint(self, a: int, b: int) -> int:
        return self._spend(max(a, min(self._repeats, b)))


class _Sampler:
    def __init__(self, root: Json, optional: bool) -> None:
        self._root, self._optional = root, optional
        self._budget = _MAX_VALUES
        self._enclosing: list[Json] = []
        """The choices of the unions around the value that is being made."""

    def value(self, schema: Any, depth: int) -> Any:
        schema = self._flat({} if schema is True else schema, depth)
        if "const" in schema:
            return schema["const"]
        if "enum" in schema:
            return schema["enum"][0]
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            return self._of_union(choices, schema, depth + 1)
        types = _types(schema)
        return None if "null" in types else self._of_type(types[0], schema, depth + 1)

    def _of_union(self, choices: list[Json], schema: Json, depth: int) -> Any:
        # A recursive type ends at null, or else at a choice that we are not inside of already.
        if any(_types(choice) == ["null"] for choice in choices):
            return None
        choice = min(choices, key=self._enclosing.count)
        parts = [choice, {k: v for k, v in schema.items() if k not in ("anyOf", "oneOf")}]
        if tag := dig(schema, "discriminator", "propertyName"):
            parts.append({"required": [tag]})
        self._enclosing.append(choice)
        value = self.value({"allOf": parts}, depth)
        self._enclosing.pop()
        return value

    def _of_type(self, kind: str, schema: Json, depth: int) -> Any:
        match kind:
            case "object":
                fields = schema.get("properties", {})
                # Optional fields are filled near the top only, or a recursive type would never end.
                optional = fields if self._optional and depth == 1 else ()
                names = [*optional, *schema.get("required", ())]
                other = schema.get("additionalProperties") or True
                return {str(name): self.value(fields.get(name, other), depth) for name in names}
            case "array":
                first, other = schema.get("prefixItems", []), schema.get("items", True)
                if isinstance(other, list):  # A tuple, before the draft of 2020.
                    first, other = other, True
                missing = self._spend(int(schema.get("minItems", 0)) - len(first))
                return [self.value(item, depth) for item in first + [other] * missing]
            case "integer" | "number":
                return _number(schema, whole=kind == "integer")
            case "boolean":
                return False
        return self._string(schema)

    def _string(self, schema: Json) -> str:
        if schema.get("format") in _FORMATS:
            return _FORMATS[schema["format"]]
        shortest = self._spend(int(schema.get("minLength", 0)))
        text = "text".ljust(shortest, "x")[: int(schema.get("maxLength", 1e9))]
        if "pattern" not in schema:
            return text
        from rstr.xeger import Xeger  # Imported late, since few schemas have a pattern.

        try:
            match = Xeger(_Plainest(self._spend, 1)).xeger(schema["pattern"])
            if len(match) < shortest:
                match = Xeger(_Plainest(self._spend, shortest)).xeger(schema["pattern"])
        except re.error:  # A pattern that only JavaScript knows, such as \p{L}.
            return text
        return match

    def _flat(self, schema: Json, depth: int) -> Json:
        """`schema` with its `$ref` and `allOf` merged in."""
        self._spend(1)
        if depth > _MAX_DEPTH:
            raise ValueError("no finite value fits it")
        parts = list(schema.get("allOf", ()))
        if "$ref" in schema:
            target = self._root
            for step in schema["$ref"].split("/")[1:]:
                target = target[step.replace("~1", "/").replace("~0", "~")]
            parts.append(target)
        # Google's SDK spells the keywords in snake case, such as `min_items`.
        flat = {camel(key): value for key, value in schema.items() if key not in ("$ref", "allOf")}
        for part in parts:
            other = self._flat(part, depth + 1)
            merged = {
                "properties": other.get("properties", {}) | flat.get("properties", {}),
                "required": [*other.get("required", ()), *flat.get("required", ())],
            }
            flat = other | flat | {key: value for key, value in merged.items() if value}
        return flat

    def _spend(self, size: int) -> int:
        self._budget -= max(size, 0)
        if self._budget < 0:
            raise ValueError("the smallest value that fits it is too large")
        return size


def _types(schema: Json) -> list[str]:
    named = schema.get("type", "object" if "properties" in schema else "string")
    # Gemini spells types in capitals.
    return [name.lower() for name in ([named] if isinstance(named, str) else named)]


def _number(schema: Json, whole: bool) -> float:
    above, below = schema.get("exclusiveMinimum"), schema.get("exclusiveMaximum")
    low = schema.get("minimum", -math.inf) if above is None else math.nextafter(above, math.inf)
    high = schema.get("maximum", math.inf) if below is None else math.nextafter(below, -math.inf)
    step = schema.get("multipleOf", 1)
    nearest = min(max(1, low), high)
    for value in (math.ceil(nearest / step) * step, math.floor(nearest / step) * step):
        if low <= value <= high:
            return int(value) if whole else float(value)
    return float(low + high) / 2
