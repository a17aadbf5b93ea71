"""The requests that a provider answers with a 400, as far as the cache is concerned."""

from collections.abc import Iterator
from itertools import pairwise

from cacheproof.fakes.cache.breakpoints import block_marks, last_markable
from cacheproof.fakes.cache.rules import Rules
from cacheproof.wire.errors import Refusal
from cacheproof.wire.prompt.blocks import dotted
from cacheproof.wire.prompt.model import Breakpoint, Prompt

_BINDINGS = 100_000


def refusal_of(prompt: Prompt, rules: Rules, over_websocket: bool) -> Refusal | None:
    marks = block_marks(prompt, rules)
    reasons = [_fields(prompt, rules, over_websocket), _ttls(prompt, rules, marks)]
    if rules.strict_markers:
        reasons.append(_markers(prompt, rules, marks))
    return next((refusal for reason in reasons for refusal in reason), None)


def _fields(prompt: Prompt, rules: Rules, over_websocket: bool) -> Iterator[Refusal]:
    sent = {
        field for field, value in prompt.fields.items() if value is not None and value is not False
    }
    if rules.refuses:
        sent |= {mark.field for mark in prompt.marks().values()}
    if over_websocket:
        sent.discard("previous_response_id")  # The connection holds the chain, not the store.
    for field, message in rules.refuses.items():
        if field in sent:
            yield Refusal(400, message, "invalid_parameter", field)
    key, limit = prompt.settings.get("cache_key"), rules.max_key_length
    if key and limit is not None and (length := len(str(key.value))) > limit:
        message = (
            f"Invalid '{key.path}': string too long. Expected a string with maximum length "
            f"{limit}, but got a string with length {length} instead."
        )
        yield Refusal(400, message, "string_above_max_length", key.path)


def _ttls(prompt: Prompt, rules: Rules, marks: dict[int, Breakpoint]) -> Iterator[Refusal]:
    asked = [(mark.ttl, f"{mark.path}.ttl") for mark in (*marks.values(), prompt.mark) if mark]
    if prompt.fields.get("prompt_cache_options"):
        asked.append((prompt.ttl, "prompt_cache_options.ttl"))
    for ttl, path in asked:
        if rules.refuses_other_ttls and ttl not in (None, *rules.ttls):
            allowed = " or ".join(map(repr, rules.ttls))
            yield Refusal(400, f"{dotted(path)}: Input should be {allowed}", "invalid_value", path)


def _markers(prompt: Prompt, rules: Rules, marks: dict[int, Breakpoint]) -> Iterator[Refusal]:
    ordered = list(marks.values())
    for mark in (*ordered, prompt.mark):
        if mark and mark.flaw:
            yield Refusal(400, mark.flaw, param=mark.path)
    if prompt.mark:
        last = marks.get(last_markable(prompt))
        if last and rules.lifetime_of(last.ttl) != rules.lifetime_of(prompt.mark.ttl):
            message = (
                f"{dotted(last.path)}.ttl: differs from the ttl of the top-level cache_control"
            )
            yield Refusal(400, message, param=last.path)
        if not last or len(ordered) >= rules.max_markers:
            ordered.append(prompt.mark)
    if len(ordered) > rules.max_markers:
        message = (
            f"A maximum of {rules.max_markers} blocks with cache_control may be provided. "
            f"Found {len(ordered)}."
        )
        yield Refusal(400, message)
    for earlier, later in pairwise(ordered):
        if rules.lifetime_of(later.ttl) > rules.lifetime_of(earlier.ttl):
            message = (
                f"{dotted(later.path)}.ttl: a ttl='1h' cache_control block must not come after "
                "a ttl='5m' cache_control block."
            )
            yield Refusal(400, message, param=later.path)


class Bindings:
    """Newer models tie a reasoning signature to the prompt that it was first sent back with."""

    def __init__(self) -> None:
        self._prefixes: dict[int, int] = {}

    def refusal_of(self, prompt: Prompt) -> Refusal | None:
        if len(self._prefixes) > _BINDINGS:
            self._prefixes.clear()
        prefix = 0
        for block in prompt.blocks:
            if block.kind != "reasoning":
                prefix = hash((prefix, block.content_hash))
            elif self._prefixes.setdefault(block.cache_hash, prefix) != prefix:
                message = f"{dotted(block.path)}: this block is bound to a different conversation"
                return Refusal(400, message, param=block.path)
        return None
