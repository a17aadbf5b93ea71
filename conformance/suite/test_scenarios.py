"""The cases of `cacheproof conform`. Select one with `-k "resume and claude-smart"`."""

from itertools import product

import pytest
from msgspec.structs import replace

from cacheproof.conformance.gate import conclude
from cacheproof.conformance.reference.cases import play
from cacheproof.conformance.reference.expectations import STRICT, reported_read
from cacheproof.conformance.reference.matrix import BY_NAME, SUBJECTS, cases
from cacheproof.conformance.scenarios import load_scenarios
from cacheproof.engine.policy.registry import FAMILIES, NEUTRAL
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.reports.result import terminal
from cacheproof.reports.snapshots import WireChanges

RULEBOOK = Rulebook()
CASES = cases(load_scenarios(), SUBJECTS)

# A snapshot of every case would be too long to review. Two subjects have one of each scenario, and
# the other formats and modes have one where they differ in kind.
SNAPSHOT_SUBJECTS = {"claude smart", "gpt smart"}
SNAPSHOT_CASES = {
    *product(["tool-loop", "reasoning", "compaction-manual"], ["deepseek smart", "gemini smart"]),
    ("tool-loop", "claude legacy"),
    ("tool-loop", "claude off"),
    ("compaction-manual", "gpt legacy"),
    ("tool-found", "chatgpt smart"),
}


@pytest.mark.parametrize(
    ("scenario", "subject"),
    CASES,
    ids=[f"{scenario.name}/{subject.route}-{subject.mode}" for scenario, subject in CASES],
)
def test_case(scenario, subject, snapshot):
    played = play(scenario, subject, RULEBOOK)
    assert played.trace.verdict == "pass", terminal.render(conclude([played.trace], STRICT))
    if subject.name in SNAPSHOT_SUBJECTS or (scenario.name, subject.name) in SNAPSHOT_CASES:
        assert played.exchanges == snapshot(extension_class=WireChanges)

    declared = scenario.breaks_of(subject.name)
    for finding in played.trace.findings:
        for move in (played.moves[index] for index in finding.requests):
            excuse = declared.get((finding.code, move.step))
            if excuse and excuse.still_hits == "nothing":
                assert not reported_read(move), "a part still hits, so the break must say which"


def test_every_family_has_a_subject():
    assert {subject.family for subject in SUBJECTS} == {f.policy for f in (*FAMILIES, NEUTRAL)}


@pytest.mark.parametrize("route", dict.fromkeys(subject.route for subject in SUBJECTS))
def test_a_mode_is_left_out_only_where_it_changes_nothing(route):
    (scenario,) = load_scenarios(["compaction-manual"])

    def sent(mode):
        subject = replace(BY_NAME[f"{route} smart"], mode=mode)
        return [(e.headers, bytes(e.body)) for e in play(scenario, subject, RULEBOOK).exchanges]

    for mode in ("off", "legacy"):
        assert (sent(mode) != sent("smart")) == (f"{route} {mode}" in BY_NAME)
