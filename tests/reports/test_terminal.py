import click
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cacheproof.conformance.gate import conclude
from cacheproof.reports.layout.console import Screen, columns
from cacheproof.reports.result import terminal
from tests.reports.helpers import agent_cases, case, expiry, finding, hostile, large_matrix, trace


def crowded():
    """Every column at once: threads, waits, and large reported figures."""
    busy = trace(finding(requests=[50, 51, 52, 90]), expiry(), length=2000, reported=True)
    busy.requests[1].thread = "t2"
    busy.requests[3].wait_s = 400
    return conclude([busy])


def folder(size):
    passing = [trace(source=f"cassettes/{n}.yaml", remarks=["Unknown model."]) for n in range(size)]
    others = [
        trace(length=1, source="cassettes/one.yaml"),
        trace(expiry(), source="cassettes/idle.yaml"),
    ]
    return conclude([*passing, *others, trace(finding(), source="cassettes/clock.yaml")])


RESULTS = {
    "pass": conclude([trace(passed_over=2, remarks=["The model is unknown."])]),
    "fail": conclude([trace(expiry(), finding(), reported=True)]),
    "removed": conclude([trace(finding(before="read_file", after=None, offset=None))]),
    "empty": conclude([trace(length=0)]),
    "single-request": conclude([trace(length=1)]),
    "crowded": crowded(),
    "folder": folder(2),
    "large-folder": folder(200),
    "agent": conclude(agent_cases()),
    "two-agents": conclude(agent_cases() + agent_cases("other")[:1]),
    "matrix": large_matrix(),
}


@pytest.mark.parametrize("name", RESULTS)
def test_report(name, snapshot):
    text = terminal.render(RESULTS[name])
    assert text == snapshot
    assert text.isascii()
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("name", RESULTS)
def test_colour_adds_no_information(name):
    coloured = terminal.render(RESULTS[name], Screen(colour=True))
    assert "\x1b[" in coloured
    assert click.unstyle(coloured) == terminal.render(RESULTS[name])


def test_verbose_leaves_nothing_out():
    assert terminal.render(crowded(), verbose=True).count("\n") > 2000
    assert terminal.render(folder(200), verbose=True).count("199.yaml") == 2
    many = conclude([trace(*(finding(path=f"field_{n}") for n in range(12)))])
    assert "which --verbose shows: system-changed (4)" in terminal.render(many)
    assert "field_11" in terminal.render(many, verbose=True)


def test_a_cause_that_moves_along_the_history_is_one_finding():
    moving = [finding(path=f"messages[{2 * n}].content", requests=[n]) for n in (1, 2, 3)]
    result = conclude([trace(*moving, finding(path="messages[8].content", accepted="Known."))])
    text = " ".join(terminal.render(result).split())
    assert "[1] error system-changed in requests 1-3 at messages[2].content" in text
    assert "lost 28,188 tokens, $0.0972" in text
    assert "first of 3 such findings, and the last is at messages[6].content." in text
    assert "[2] accepted" in text
    assert "[4] accepted" in terminal.render(result, verbose=True)


def test_one_fault_in_every_case_is_explained_once():
    text = terminal.render(large_matrix(broken=lambda row, column: True))
    assert text.count("error system-changed") == 1
    assert "967 more did not pass" in text


def test_a_matrix_wider_than_the_screen_comes_in_bands():
    cases = [case(f"s{number}", subject) for number in (1, 2) for subject in map(str, range(100))]
    lines = terminal.render(conclude(cases)).splitlines()
    assert sum(line.count(".") for line in lines if line.startswith("  s2")) == 100
    assert max(map(len, lines)) <= 80


def test_prompt_text_commands_neither_the_console_nor_a_ci_runner():
    lines = terminal.render(hostile()).split("\n")
    assert any(r"\x1b[2J" in line for line in lines)
    assert all(line.isprintable() for line in lines)
    assert not any(line.lstrip().startswith("::") or "##[" in line for line in lines)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    start=st.text("a 語é\n\x1b", min_size=1, max_size=120),
    end=st.text("a 語é\n\x1b", max_size=120),
    encoding=st.sampled_from(["utf-8", "ascii", "cp1252"]),
)
def test_the_caret_stands_under_the_first_difference(start, end, encoding):
    changed = finding(before=f"{start}X{end}", after=f"{start}Y{end}")
    before, after, caret = terminal.finding_lines(changed, Screen(encoding=encoding))[2:5]
    assert columns(before.partition("X")[0]) == columns(after.partition("Y")[0]) == caret.index("^")
    assert columns(after.encode(encoding).decode(encoding)) <= 80
