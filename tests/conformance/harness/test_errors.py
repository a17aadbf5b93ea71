"""Whatever goes wrong, status 1 is kept for a broken cache."""

from click.testing import CliRunner

from cacheproof.cli import check, main


def test_a_key_from_a_file_cannot_send_escape_codes_to_the_terminal(tmp_path):
    (script := tmp_path / "script.toml").write_text('[[reply]]\n"\\u001b[31mx" = 1')
    done = CliRunner().invoke(main, ["run", "--script", str(script), "--", "true"], color=True)
    assert (done.exit_code, "\x1b" in done.output, "[31mx" in done.output) == (2, False, True)


def test_a_fault_of_our_own_gives_no_verdict(monkeypatch):
    monkeypatch.setattr(check, "Recordings", lambda paths: 1 / 0)
    done = CliRunner().invoke(main, ["check", "-"])
    assert (done.exit_code, "ZeroDivisionError" in done.output) == (2, True)
