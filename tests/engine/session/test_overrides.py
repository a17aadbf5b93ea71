import msgspec
import pytest

from cacheproof.engine.session.overrides import (
    Decision,
    Overrides,
    Selector,
    decide,
    overlaid,
    switched,
)

CALL = Selector(project="/srv/shop", session="s", provider="p", model="vendor/m")
OFF = {
    "policy": {"mode": "off"},
    "project": {"projects": {"/srv/shop": {"mode": "off"}}},
    "sessions": {"sessions": {"mode": "none"}},
    "session": {"sessions": {"exclude": ["s"]}},
    "provider": {"providers": {"p": {"mode": "off"}}},
    "model": {"providers": {"p": {"exclude_models": ["m"]}}},
}
ON = {
    "policy": {"mode": "smart"},
    "project": {"projects": {"/srv/shop/": {"mode": "smart"}}},
    "provider": {"providers": {"p": {"mode": "smart"}}},
    "model": {"providers": {"p": {"models": ["m"]}}},
    "session": {"sessions": {"include": ["s"]}},
}


def policy(*tables):
    merged = Overrides()
    for table in tables:
        merged = overlaid(merged, msgspec.convert(table, Overrides))
    return merged


@pytest.mark.parametrize("rule", OFF)
def test_off_wins_over_every_enabler_and_earlier_rules_over_later(rule):
    enablers = [table for name, table in ON.items() if name != "project" or rule != "project"]
    later = list(OFF.values())[list(OFF).index(rule) :]
    assert decide(policy(*enablers, *later), CALL, "smart") == Decision("off", rule)


@pytest.mark.parametrize("rule", ON)
def test_the_first_enabler_decides(rule):
    later = list(ON.values())[list(ON).index(rule) :]
    scope = "project" if rule == "project" else "session"
    assert decide(policy(*later), CALL, "off") == Decision("smart", rule, scope, managed=True)


def test_the_scope_is_the_winning_layers_alone():
    assert decide(policy({"scope": "project"}, ON["provider"]), CALL).scope == "session"
    provider = {"providers": {"p": {"scope": "project"}}}
    assert decide(policy(provider, ON["model"]), CALL).scope == "project"


@pytest.mark.parametrize(("include", "mode"), [(["s"], "smart"), (["t"], "off"), ([], "off")])
def test_selected_sessions(include, mode):
    table = {"sessions": {"mode": "selected", "include": include}}
    assert decide(policy(table), CALL).mode == mode


@pytest.mark.parametrize("setting", ["off", "legacy", "smart", "strict"])
def test_where_the_policy_is_silent_the_setting_applies(setting):
    assert decide(Overrides(), CALL, setting) == Decision(setting)
    elsewhere = policy({"providers": {"q": {"mode": "smart"}}})
    assert decide(elsewhere, CALL, setting) == Decision(setting)


@pytest.mark.parametrize(
    ("entry", "matches"),
    [
        *((entry, True) for entry in ("vendor/m", "m", "p:vendor/m", "p/vendor/m")),
        *((entry, False) for entry in ("*", "vendor/*", "other/m", "q:vendor/m", "M", "vendor")),
    ],
)
def test_models_match_exactly(entry, matches):
    table = {"providers": {"p": {"models": [entry]}}}
    assert decide(policy(table), CALL).mode == ("smart" if matches else "legacy")


def test_a_layer_merges_fields_but_replaces_lists_and_project_entries():
    base = {
        "scope": "project",
        "projects": {"/a": {"mode": "off", "scope": "session"}, "/b": {"mode": "off"}},
        "sessions": {"include": ["a"], "exclude": ["b"]},
        "providers": {"p": {"mode": "smart", "models": ["m"]}},
    }
    layer = {
        "projects": {"/a": {"mode": "smart"}},
        "sessions": {"exclude": []},
        "providers": {"p": {"models": ["n"]}},
    }
    assert policy(base, layer) == policy(
        {
            "scope": "project",
            "projects": {"/a": {"mode": "smart"}, "/b": {"mode": "off"}},
            "sessions": {"include": ["a"], "exclude": []},
            "providers": {"p": {"mode": "smart", "models": ["n"]}},
        }
    )


@pytest.mark.parametrize(
    "target",
    [Selector(project="/srv/shop"), Selector(session="s"), Selector(provider="p", model="m")],
    ids=["project", "session", "model"],
)
@pytest.mark.parametrize("modes", [["off"], ["smart"], ["off", "smart"], ["smart", "off"]])
def test_an_edit_switches_its_target_and_leaves_the_neighbours_alone(target, modes):
    edited = Overrides()
    for mode in modes:
        edited = switched(edited, Overrides(), target, mode)
    assert decide(edited, CALL).mode == modes[-1]
    neighbour = Selector(project="/srv/blog", session="t", provider="p", model="n")
    assert decide(edited, neighbour).mode == "legacy"


def test_an_edit_of_a_layer_keeps_the_bases_exclusions():
    base = policy({"sessions": {"exclude": ["s"], "include": ["u"]}})
    layer = switched(Overrides(), base, Selector(session="t"), "off")
    assert layer == policy({"sessions": {"exclude": ["s", "t"]}})
