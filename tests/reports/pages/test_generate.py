from click.testing import CliRunner
from msgspec.structs import replace

from cacheproof.conformance.reference import matrix
from cacheproof.conformance.reference.broken_agents import FAULTS
from cacheproof.conformance.reference.runner import FAITHFUL
from cacheproof.conformance.scenarios import load_scenarios
from cacheproof.reports.engine import policy
from cacheproof.reports.pages import generate

MATRIX = "conformance-matrix.md"


def test_check_fails_on_a_stale_page_and_writes_nothing(tmp_path, monkeypatch):
    def status(*options):
        return CliRunner().invoke(generate.main, [*options, str(tmp_path)]).exit_code

    monkeypatch.setattr(generate, "PAGES", {"matrix.md": policy.matrix_page})
    (tmp_path / "agents.md").write_text("Made by other means.")
    assert [status("--check"), status(), status("--check")] == [1, 0, 0]
    (tmp_path / "matrix.md").write_text("Edited.")
    assert (status("--check"), (tmp_path / "matrix.md").read_text()) == (1, "Edited.")
    (tmp_path / "stray.md").touch()
    assert [status(), status("--check")] == [0, 1]


def test_a_failing_case_or_a_fault_that_passes_fails_and_writes_no_matrix(tmp_path, monkeypatch):
    undeclared = replace(load_scenarios(["new-memory"])[0], breaks=())
    harmless = replace(FAULTS["clock-in-system"], variant=FAITHFUL)
    monkeypatch.setattr(
        matrix, "default_cases", lambda _: [(undeclared, matrix.BY_NAME["gpt smart"])]
    )
    monkeypatch.setattr(generate, "FAULTS", {"harmless": harmless})
    monkeypatch.setattr(generate, "PAGES", {MATRIX: generate.PAGES[MATRIX]})
    done = CliRunner().invoke(generate.main, [str(tmp_path)])
    assert done.exit_code == 1
    assert "gpt smart: new-memory does not pass\nthe fault harmless is not caught" in done.stderr
    assert not (tmp_path / MATRIX).exists()
