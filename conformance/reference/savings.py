"""What each technique is worth: the same work with and without it, priced by the hosts' rules."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from cacheproof.conformance.reference.matrix import BY_NAME, Subject
from cacheproof.conformance.reference.runner import FAITHFUL, Moment, Move, ScenarioRunner, Variant
from cacheproof.conformance.scenarios import Setup
from cacheproof.conformance.scenarios.steps import Compact, NextDay, Recall, Say, Step, Wait
from cacheproof.engine.config import Options
from cacheproof.engine.session import Settings
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.wire.formats.messages import Conversation

OUTPUT_PRICE = 5
"""As a multiple of the input price. It is Anthropic's ratio, and is assumed for all."""

_SETUP = Setup(result_tokens=1_000)


class CostRow(Struct, frozen=True):
    route: str
    work: str
    costs: list[float]


class Comparison(Struct, frozen=True):
    title: str
    about: str
    options: Sequence[str]
    rows: list[CostRow]


def cost_of(move: Move) -> float:
    """In tokens at the model's ordinary input price."""
    usage, rules = move.call.predicted, move.call.rules
    output = move.receipt.reply.usage.output if move.receipt and move.receipt.reply.usage else 0
    return (
        usage.uncached
        + usage.read * rules.read_price
        + (usage.write - usage.write_long) * rules.write_price
        + usage.write_long * rules.long_write_price
        + output * OUTPUT_PRICE
    )


def comparisons(rulebook: Rulebook) -> Iterator[Comparison]:
    for compare in (_modes, _lifetimes, _relocation, _idle_compaction):
        yield compare(rulebook)


def _cost(
    rulebook: Rulebook,
    subject: Subject,
    steps: Sequence[Step],
    setup: Setup = _SETUP,
    variant: Variant = FAITHFUL,
) -> float:
    runner = ScenarioRunner(subject, setup, rulebook, variant)
    for step in steps:
        runner.play(step)
    return sum(map(cost_of, runner.moves))


def _turns(number: int, *between: Step) -> list[Step]:
    """Turns of three tool steps each."""
    turns = [(*between, Say(f"Go on with part {n}.", tool_steps=3)) for n in range(number)]
    return [step for turn in turns for step in turn][len(between) :]


def _modes(rulebook: Rulebook) -> Comparison:
    works: dict[str, list[Step]] = {
        "6 turns": _turns(6),
        "a compaction after 3 of 6 turns": [*_turns(3), Compact(), *_turns(3)],
        "a new memory after 3 of 6 turns": [*_turns(3), Recall(("CI is slow.",)), *_turns(3)],
        "3 steps of 30 parallel calls": [Say("Read it all.", tool_steps=3, parallel=30)],
    }
    modes = ("off", "legacy", "smart")
    rows = [
        CostRow(route, work, [_cost(rulebook, BY_NAME[f"{route} {mode}"], steps) for mode in modes])
        for route in ("claude", "claude-vertex", "gpt", "chatgpt", "grok")
        for work, steps in works.items()
    ]
    about = (
        "The hosts here have one replica, so a key that only steers requests has nothing to gain."
        " Where a key partitions the cache, the lineage key loses the tools and the system prompt"
        " at every compaction."
    )
    return Comparison("Modes", about, modes, rows)


def _lifetimes(rulebook: Rulebook) -> Comparison:
    works = {
        "6 turns, no waits": _turns(6),
        "3 turns, 10 minutes apart": _turns(3, Wait(10)),
        "8 turns, 10 minutes apart": _turns(8, Wait(10)),
        "2 waits of 10 minutes, then 6 turns": [*_turns(3, Wait(10)), *_turns(6)],
        "6 turns, 90 minutes apart": _turns(6, Wait(90)),
    }
    options = {
        "5m": Settings(),
        "1h": Settings(prompt_cache_ttl="1h"),
        "wait-cache": Settings(wait_cache=True),
    }
    setups = [replace(_SETUP, settings=settings) for settings in options.values()]
    claude = BY_NAME["claude smart"]
    rows = [
        CostRow(claude.route, work, [_cost(rulebook, claude, steps, setup) for setup in setups])
        for work, steps in works.items()
    ]
    about = "An hour costs more to write, and pays only for waits of 5 to 60 minutes."
    return Comparison("Lifetimes", about, list(options), rows)


def _with_env_block(request: Conversation, moment: Moment) -> Conversation:
    role, rest = request.system.split("\n", 1)
    fields = f"Working directory: /srv\nPlatform: linux\nToday's date: {moment.situation.date}"
    return replace(request, system=f"{role}\n<env>\n{fields}\n</env>{rest}")


def _relocation(rulebook: Rulebook) -> Comparison:
    works = {
        "6 turns": _turns(6),
        "midnight after 1 of 2 turns": _turns(2, NextDay()),
        "midnight after 6 of 12 turns": [*_turns(6), NextDay(), *_turns(6)],
    }

    def cost(subject: Subject, steps: list[Step], on: bool) -> float:
        config = replace(FAITHFUL.config, policies={subject.family: Options(stabilize_system=on)})
        return _cost(
            rulebook, subject, steps, _SETUP, Variant(sends=_with_env_block, config=config)
        )

    rows = [
        CostRow(route, work, [cost(BY_NAME[f"{route} smart"], steps, on) for on in (False, True)])
        for route in ("glm", "mimo")
        for work, steps in works.items()
    ]
    about = (
        "For this table the system prompt has a dated `<env>` block near its start, as OpenCode's"
        " does. Moving it to the end saves the system prompt at midnight, but not the history."
    )
    return Comparison("Env relocation", about, ("off", "on"), rows)


def _idle_compaction(rulebook: Rulebook) -> Comparison:
    large = Say("Read it all.", tool_steps=6, parallel=20)
    works: dict[str, list[Step]] = {
        "back after 45 minutes, for 1 turn": [large, Wait(45), *_turns(1)],
        "back after 45 minutes, for 6 turns": [large, Wait(45), *_turns(6)],
        "back after 4.5 minutes, for 1 turn": [large, Wait(4.5), *_turns(1)],
        "never back": [large, Wait(45)],
    }
    setups = [replace(_SETUP, settings=Settings(idle_compact=on)) for on in (False, True)]
    rows = [
        CostRow(route, work, [_cost(rulebook, BY_NAME[f"{route} smart"], steps, s) for s in setups])
        for route in ("claude", "gpt")
        for work, steps in works.items()
    ]
    about = (
        "The session first reads 120 files, which takes it past 100,000 tokens. A summary is about"
        " 900 tokens. What the model must read again, as the summary left it out, is not counted."
    )
    return Comparison("Idle compaction", about, ("without", "with"), rows)
