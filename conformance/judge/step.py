"""A request in its place among the others, which is all that `explain` and the repairs see."""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from cacheproof.conformance.judge.account import Account
from cacheproof.conformance.judge.sent import Sent
from cacheproof.conformance.result import LinkBasis

Relation = Literal[
    "opens", "continues", "grows", "cuts", "restarts", "forks", "hands-off", "summarises"
]
"""What a request is to its parent:

- `opens`: it has none, and opens a thread.
- `continues`: the next step.
- `grows`: the next step of a history that is kept inside one text.
- `cuts`: the next step, which for once drops most of the history.
- `restarts`: the first step after a compaction.
- `forks`: a branch, while the parent's thread goes on.
- `hands-off`: another agent's turn at the same history.
- `summarises`: a call for a summary or a grade, made with a prompt of its own.
"""

IN_THREAD: frozenset[Relation] = frozenset({"continues", "grows", "cuts", "restarts"})
"""The relations that keep a request in its parent's thread."""
HABIT = 3
"""How many similar calls make a habit. Two, such as a question and its title, may be chance."""
_GOING_ON = 0.25
"""The share of a job's threads that must go on for that to be usual. A write pays from there."""


class Job(Struct, eq=False):
    """The requests that one prompt template builds. A repair applies to all of them."""

    steps: "list[Step]" = []
    openings: "list[Step]" = []
    continued: int = 0
    """How many of the openings have a second step."""
    grown: int = 0
    """How many steps are `grows`, and follow on from another that is."""
    turns: int = 0
    """How many steps of the threads that grow add a reply and the user's words as messages."""
    repeats: int = 0
    """How many of the openings have most of their text from another, behind a difference."""

    @property
    def repeats_its_texts(self) -> bool:
        """Whether it sends a long text again so often that the client can plan for it."""
        return self.repeats >= max(HABIT, _GOING_ON * len(self.openings))

    @property
    def keeps_history_in_text(self) -> bool:
        """Whether texts grow step after step, and often enough for that to be no chance."""
        return self.grown >= _GOING_ON * max(len(self.openings), self.turns)

    @property
    def is_one_offs(self) -> bool:
        """Whether the job's requests seldom have a second step."""
        return self.continued < _GOING_ON * len(self.openings)


class Step(Struct, eq=False):
    """A request with its links. `links.steps_of` fills them in, and nothing else changes them."""

    sent: Sent
    account: Account
    job: Job
    relation: Relation = "opens"
    parent: "Step | None" = None
    basis: LinkBasis | None = None
    successor: "Step | None" = None
    """The next step of its thread."""
    opening: "Step | None" = None
    """The first step of its thread. None in that step itself, so `first` is usually wanted."""
    source: "Step | None" = None
    """The earlier request that has the most in common with it."""
    repeater: "Step | None" = None
    """A later opening that has the most in common with it."""
    is_side_call: bool = False
    """Whether it quotes another agent's thread, as a router or a grader does."""
    is_failover: bool = False
    """Whether an attempt at it has failed at another model, provider or account."""

    @property
    def previous(self) -> "Step | None":
        """The step before it in its thread."""
        return self.parent if self.relation in IN_THREAD else None

    @property
    def first(self) -> "Step":
        """The first step of its thread, which may be itself."""
        return self.opening or self

    def onwards(self) -> "Iterator[Step]":
        """The step itself, and the later ones of its thread."""
        step: Step | None = self
        while step:
            yield step
            step = step.successor

    @property
    def stands_alone(self) -> bool:
        """Whether its thread has no other step."""
        return not self.previous and not self.successor

    @property
    def is_one_off(self) -> bool:
        """Whether it stands alone, as most requests of its job do."""
        return self.stands_alone and self.job.is_one_offs


def release(steps: Iterable[Step]) -> None:
    """Undo the steps' cycles, so that their requests are freed as soon as they are forgotten."""
    for step in steps:
        step.parent = step.successor = step.opening = step.source = step.repeater = None
        step.job.steps.clear()
        step.job.openings.clear()
