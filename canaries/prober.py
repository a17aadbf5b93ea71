"""Salted prompts of a chosen size, on a host whose tokenizer and minimum are unknown."""

from collections.abc import Sequence
from random import Random
from statistics import median
from typing import Any, Literal

from cacheproof.canaries.caller import Caller, Inconclusive, UnfitHost
from cacheproof.canaries.client import Probe
from cacheproof.canaries.records import Record, Sample
from cacheproof.canaries.statistics import Trial, trials
from cacheproof.canaries.target import CanaryTarget
from cacheproof.wire.formats.messages import Message, Text

CONTROL = "control"
_PAUSES_S = (0, 0, 0, 0.5, 1, 3)
"""The pause before each try at the first read.

Some hosts take seconds to make an entry readable.
"""
_NO_PAUSE_S = 0.1
_SHORTER = (0, 0, 0.25, 0.5)
_GROWTH = (1, 2, 4)
_LARGEST_BATCH = 4

# Every tokenizer counts repeated text at a steady rate, so two calls tell the size of any prompt.
_FILLER = " This is a test of the prompt cache, and it needs no more than a word in reply."
_FRAMING = 128
"""Tokens allowed for all that a request holds beside its prefix."""


class Prober:
    def __init__(self, caller: Caller, target: CanaryTarget, record: Record, seed: int) -> None:
        self.target, self.samples = target, record.samples
        self.random = Random(f"{seed} {record.canary}")
        self.chars_per_token = 1.0
        """Until it is measured, the worst case: a token for each byte."""
        self.chars = 0
        """The size of a prompt that the host caches."""
        self.batch = 1
        """How many prompts are written before they are read, so that they share one pause."""
        self._delay_s = self._slack_s = 0.0
        self._caller, self._record, self._overhead = caller, record, 0

    @property
    def now(self) -> float:
        """When the latest answer came. A canary reads no clock, so that it can be replayed."""
        return self.samples[-1].received

    @property
    def latency_s(self) -> float:
        """The time that one call takes up, a rate limit's share included."""
        answered_s = median(each.received - each.sent for each in self.samples)
        return max(answered_s, self.samples[-1].pace_s)

    @property
    def pause_s(self) -> float:
        """The time after which a new entry can be read."""
        return self._delay_s + self._slack_s

    def prepare(self, next_turn: bool = False) -> None:
        """Check the key, the model and the token counts, and then show that the host caches."""
        small, large = (self.write("sizing", chars) for chars in (200, 1800))
        rate = (large.total - small.total) / (large.chars - small.chars)
        if not 1 / 16 <= rate <= 2:
            raise UnfitHost("the host's token counts do not follow the size of the prompt")
        self.chars_per_token = 1 / rate
        self._overhead = max(round(small.total - small.chars * rate), 0)
        for growth in _GROWTH:
            self.chars = int(self.target.prefix_tokens * growth * self.chars_per_token)
            # If a prompt of 85% of the size is cached, the full size is safely above the minimum.
            written = self.write("warm-up", self.chars * 85 // 100)
            if 2 * written.total < written.chars * rate:
                raise UnfitHost("the host counts too few prompt tokens: it may omit cached ones")
            for pause_s in _PAUSES_S:
                sample = self.read("warm-up", written, self.now + pause_s, next_turn)
                shared = large.read if written.disturbed else max(large.read, written.read)
                if Trial(written, written, sample, shared).hit:
                    self._learn_pause(sample.sent - written.received, next_turn)
                    if not self.target.options.sequential:
                        room = int(self._delay_s / max(self.latency_s, _NO_PAUSE_S))
                        self.batch = min(1 + room, _LARGEST_BATCH)
                    return
        # Some hosts cache only exact repeats. The other canaries send those, so they can still run.
        raise (Inconclusive if next_turn else UnfitHost)(self._why_no_read(written))

    def write(self, label: str, chars: int = 0, **more: Any) -> Sample:
        """Send a prompt that the host has never seen. `more` are fields of the probe."""
        salt = f"{self.random.randrange(10**18):018}"
        return self._ask(label, salt, chars or self.chars, 0, (), more)

    def read(
        self, label: str, written: Sample, at: float = 0, next_turn: bool = False, **more: Any
    ) -> Sample:
        """Send `written` again, no sooner than `at`: as it was, or with another turn after it."""
        turn = (_says("assistant", f"{len(self.samples)} noted."), _says("user", "Go on."))
        added = turn if next_turn else ()
        more = {"ttl": written.ttl} | more
        return self._ask(label, written.prefix, written.chars, at, added, more)

    def pairs(self, label: str, sizes: Sequence[int], next_turn: bool = False) -> None:
        """Write a prompt of each size, and read it as soon as the host is ready."""
        while sizes:
            batch = [self.write(label, chars) for chars in sizes[: self.batch]]
            sizes, missed = sizes[len(batch) :], 0
            for written in batch:
                sample = self.read(label, written, written.received + self.pause_s, next_turn)
                trial = self.trial_of(sample)
                if trial and not trial.hit and written.chars >= self.chars:
                    missed += 1
            # The pause may be only just long enough, which would double the misses.
            self._slack_s = min(self._slack_s + missed * self.latency_s / 2, 2 * self.latency_s)
            if missed == self.batch:  # The cache may be too small for a batch.
                self.batch = 1

    def controls(self, count: int = 1) -> None:
        """Show that the host is caching, and how often it misses an entry that is there."""
        self.pairs(CONTROL, [self.chars] * count)

    def trial_of(self, sample: Sample) -> Trial | None:
        """The trial that `sample` belongs to. None if a retry may have touched its prefix."""
        return next((t for t in trials(self.samples, sample.label) if t.sample is sample), None)

    def _why_no_read(self, written: Sample) -> str:
        if 2 * written.read > written.total:
            return "the host reports cache reads for prompts that it has never seen"
        cause = "it does not cache them"
        if all(sample.no_cache_counter for sample in self.samples):
            cause = "its usage has no cache counter"
        elif self.target.options.base_url and self.target.needs_markers:
            cause = "a gateway may be dropping the breakpoints or the counts"
        elif self.target.options.base_url:
            cause += ". If this is Claude under another name, use --provider anthropic"
        return f"no cache read was reported on prompts of up to {written.total:,} tokens: {cause}"

    def _learn_pause(self, enough_s: float, next_turn: bool) -> None:
        """The first read may have come late through bad luck, so shorter pauses are tried too."""
        for share in _SHORTER if enough_s > _NO_PAUSE_S else ():
            self._delay_s = min(enough_s, sum(_PAUSES_S)) * share
            self.pairs("warm-up", [self.chars], next_turn)
            trial = self.trial_of(self.samples[-1])
            if trial and trial.hit and trial.idle_s <= self.pause_s + _NO_PAUSE_S:
                return
        self._delay_s = min(enough_s, sum(_PAUSES_S))

    def _ask(
        self,
        label: str,
        salt: str,
        chars: int,
        at: float,
        added: tuple[Message, ...],
        more: dict[str, Any],
    ) -> Sample:
        text = (salt + _FILLER * (chars // len(_FILLER) + 1))[:chars]
        tokens = int(chars / self.chars_per_token * 1.1) + self._overhead + _FRAMING
        messages = (_says("user", text), *added)
        probe = Probe(
            label=label, prefix=salt, chars=chars, tokens=tokens, messages=messages, **more
        )
        return self._caller.ask(self._record, probe, at)


def _says(role: Literal["user", "assistant"], text: str) -> Message:
    return Message(role, (Text(text),))
