"""Rules files of the first release: one that its canary wrote, and the one in its manual."""

from pathlib import Path

from cacheproof.fakes.cache.rulebook import Rulebook

HERE = Path(__file__).parent


def test_a_file_that_a_canary_wrote():
    rules = Rulebook([HERE / "rules-canary.toml"]).rules("deepseek", "deepseek-flash")
    assert rules.step == 128
    assert rules.evidence["step"] != Rulebook().rules("deepseek", "deepseek-flash").evidence["step"]


def test_the_file_in_the_manual():
    rulebook = Rulebook([HERE / "rules-manual.toml"])
    rules = rulebook.rules(rulebook.provider_at("llm.example.com"), "large")
    assert (rules.step, rules.minimum, rules.lifetime_s) == (16, 256, 600)
