import pytest

from cacheproof.conformance.gate import Accepted, Gate
from cacheproof.conformance.gate_config import gate_from, load_gate
from cacheproof.wire.errors import InputError
from cacheproof.wire.toml import MAX_CONFIG_BYTES

SETTINGS = """\
fail_on = "warning"
min_cached_share = 0.8

[[accept]]
code = "system-changed"
path = "system"
reason = "Café hours."
"""
IN_TOOL_TABLE = "[tool.cacheproof]\n" + SETTINGS.replace("[accept]", "[tool.cacheproof.accept]")
GATE = Gate((Accepted("system-changed", "Café hours.", "system"),), 0.8, "warning")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project/.git").mkdir(parents=True)
    return tmp_path / "project"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cacheproof.toml", SETTINGS),
        ("cacheproof.toml", "\ufeff" + SETTINGS.replace("\n", "\r\n")),
        ("cacheproof.toml", IN_TOOL_TABLE),
        ("pyproject.toml", '[project]\nname = "a"\n' + IN_TOOL_TABLE),
    ],
    ids=["own file", "saved on Windows", "pasted from pyproject", "pyproject"],
)
def test_the_gate_is_found_from_anywhere_in_the_project(project, name, text):
    (project / name).write_bytes(text.encode())
    (project / "package").mkdir()
    (project / "package/pyproject.toml").write_text("[tool.ruff]\n")
    assert load_gate(project) == load_gate(project / "package") == GATE


def test_a_gate_outside_the_repository_is_not_ours(project):
    (project.parent / "cacheproof.toml").write_text(SETTINGS, "utf-8")
    assert load_gate(project) == Gate()


def test_two_gates_in_one_folder_are_refused(project):
    (project / "cacheproof.toml").touch()
    (project / "pyproject.toml").write_text(IN_TOOL_TABLE, "utf-8")
    with pytest.raises(InputError, match="keep one"):
        load_gate(project)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("fail_on", "fail-on", "unknown key 'fail-on': did you mean 'fail_on'?"),
        ("reason", "resaon", "unknown key 'resaon': did you mean 'reason'?"),
        ("system-changed", "system-change", "did you mean 'system-changed'?"),
        ("system-changed", "accepted-break-missing", "cannot be accepted"),
        ("tool.cacheproof", "tool.cachproof", "'cachproof': did you mean 'cacheproof'?"),
        ('reason = "Café hours."', "", "missing required field `reason`"),
        ("Café hours.", " ", "'system-changed' needs a reason"),
        ("0.8", "80", "write 80% as 0.8"),
        ("0.8", "nan", "between 0 and 1"),
        ("0.8", '"80%"', "$.min_cached_share"),
        ("0.8", "0,8", "line 3"),
        ('"warning"', '"warn"', "unknown severity 'warn': did you mean 'warning'?"),
        ("[[tool.cacheproof.accept]]", "[tool.cacheproof.accept]", "Expected `array`"),
        pytest.param("0.8", "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("0.8", " " * MAX_CONFIG_BYTES, "larger than the limit", id="large"),
    ],
)
def test_a_mistake_is_named(project, right, wrong, message):
    (project / "pyproject.toml").write_text(IN_TOOL_TABLE.replace(right, wrong), "utf-8")
    with pytest.raises(InputError, match=r"pyproject\.toml: ") as raised:
        load_gate(project)
    assert message in str(raised.value)


def test_another_encoding_is_named(project):
    (project / "cacheproof.toml").write_text(SETTINGS, "utf-16")
    with pytest.raises(InputError, match="not UTF-8"):
        load_gate(project)


def test_a_marker_may_give_plain_data():
    accept = [{"code": "system-changed", "reason": "Café hours.", "path": "system"}]
    settings = {"min_cached_share": 0.8, "fail_on": "warning"}
    assert gate_from(settings | {"accept": accept}) == GATE
    assert gate_from(settings | {"accept": GATE.accept}) == GATE
