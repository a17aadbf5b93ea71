"""Misbehaviour on request: what real hosts do on a bad day. All of it is off by default."""

from collections.abc import Mapping
from random import Random
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from xxhash import xxh3_64_intdigest

from cacheproof.fakes.cache.call import InjectedFault, ModelRequest
from cacheproof.wire.errors import InputError, Refusal

Chance = Annotated[float, Meta(ge=0, le=1)]


class Faults(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    seed: int = 0
    replicas: Annotated[int, Meta(ge=1)] = 1
    """Each has its own cache. A request without an affinity key lands on any of them."""
    miss: Chance = 0
    """The chance that a request reads nothing."""
    write_delay_s: Annotated[float, Meta(ge=0)] = 0
    """The time before a new entry can be read."""
    refuse_ttl: bool = False
    """A request that asks for a retention gets a 400."""
    rate_limit: Chance = 0
    retry_after_s: Annotated[int, Meta(ge=0)] = 1
    server_error: Chance = 0
    cut_stream: Chance = 0
    pending_diagnostics: Chance = 0
    """The chance that a reply leaves before its cache diagnosis is ready."""


class FaultInjector:
    """Decides which requests the faults strike. A seed and a request order fix the outcome."""

    def __init__(self, faults: Faults) -> None:
        self.faults = faults
        self._random = Random(faults.seed)

    def strikes(self, chance: float) -> bool:
        return chance > 0 and self._random.random() < chance

    def outage(self) -> Refusal | None:
        if self.strikes(self.faults.rate_limit):
            return Refusal(429, "Rate limit reached. Please try again.", "rate_limit_exceeded")
        if self.strikes(self.faults.server_error):
            return Refusal(self._random.choice((500, 503)), "The server is overloaded.")
        return None

    def refusal(self, request: ModelRequest) -> Refusal | None:
        if not self.faults.refuse_ttl:
            return None
        prompt = request.prompt
        marks = [prompt.mark, *(block.mark for block in prompt.blocks)]
        if prompt.ttl or any(mark and mark.ttl for mark in marks):
            return Refusal(400, "Unsupported parameter: ttl", "unsupported_parameter", "ttl")
        return None

    def fault(self, request: ModelRequest) -> InjectedFault:
        replicas = self.faults.replicas
        if request.affinity is None:
            replica = self._random.randrange(replicas)
        else:
            replica = xxh3_64_intdigest(request.affinity.encode()) % replicas
        return InjectedFault(replica, self.strikes(self.faults.miss), self.faults.write_delay_s)


def faults_from(settings: Mapping[str, object]) -> Faults:
    """Faults from values that a person typed, which may be text."""
    try:
        return msgspec.convert(settings, Faults, strict=False)
    except msgspec.ValidationError as error:
        names = ", ".join(Faults.__struct_fields__)
        raise InputError(f"bad fault: {error}. The faults are {names}") from None
