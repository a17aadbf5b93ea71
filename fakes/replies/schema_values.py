"""The plainest value that fits a JSON Schema, for requests that demand structured output."""

import math
from typing import Any

from cacheproof.wire.codecs.json import Json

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
}


def sample(schema: Json) -> Any:
    """Raises ValueError if `schema` is no schema. A `pattern` is not honoured."""
    try:
        return _Sampler(schema).value(schema, 0) if schema else {}
    except (TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"{type(error).__name__}: {error}") from None


class _Sampler:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._budget = _MAX_VALUES

    def value(self, schema: Any, depth: int) -> Any:
        schema = self._flat({} if schema is True else schema, depth)
        if "const" in schema:
            return schema["const"]
        if "enum" in schema:
            return schema["enum"][0]
        # Null, where it is allowed, is what ends a recursive type.
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            nullable = any(_types(choice) == ["null"] for choice in choices)
            return None if nullable else self.value(choices[0], depth + 1)
        types = _types(schema)
        return None if "null" in types else self._of_type(types[0], schema, depth + 1)

    def _of_type(self, kind: str, schema: Json, depth: int) -> Any:
        match kind:
            case "object":
                fields = schema.get("properties", {})
                # Optional fields are filled near the top only, or a recursive type would never end.
                names = [*(fields if depth == 1 else ()), *schema.get("required", ())]
                return {str(name): self.value(fields.get(name, True), depth) for name in names}
            case "array":
                items = list(schema.get("prefixItems", ()))
                missing = self._spend(int(schema.get("minItems", 0)) - len(items))
                items += [schema.get("items", True)] * missing
                return [self.value(item, depth) for item in items]
            case "integer" | "number":
                return _number(schema, whole=kind == "integer")
            case "boolean":
                return False
        text = "text".ljust(self._spend(int(schema.get("minLength", 0))), ".")
        return _FORMATS.get(schema.get("format", ""), text[: int(schema.get("maxLength", 1e9))])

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
        flat = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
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
