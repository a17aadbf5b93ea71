import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from cacheproof.conformance.codes import CODES
from cacheproof.conformance.gate import conclude
from cacheproof.reports.layout.escape import visible
from cacheproof.reports.result import html
from tests.reports.helpers import (
    HOSTILE,
    agent_cases,
    expiry,
    finding,
    hostile,
    large_matrix,
    trace,
)

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        found = filter(None, map(shutil.which, BROWSERS))
        path = next(found, playwright.chromium.executable_path)
        if not Path(path).exists():
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up("no Chromium: put one on PATH, or run `playwright install chromium`")
        launched = playwright.chromium.launch(executable_path=path)
        yield launched
        launched.close()


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's page. No page may load anything else, or log an error."""
    context = browser.new_context(offline=True)
    page, file, surprises = context.new_page(), tmp_path / "report.html", []
    page.on("request", lambda sent: sent.url == file.as_uri() or surprises.append(sent.url))
    page.on("console", lambda message: surprises.append(message.text))
    page.on("pageerror", lambda error: surprises.append(error))

    def opened(result):
        file.write_text(html.render(result), "utf-8")
        page.goto(file.as_uri())
        return page

    yield opened
    context.close()
    assert surprises == []


def eventful():
    """A side call at 1, a wait at 3, an expiry at 5, and a clock at 7."""
    played = trace(expiry(requests=[5]), finding(requests=[7]), length=9)
    played.requests[1].thread = "t2"
    played.requests[3].wait_s, played.requests[5].wait_s = 180, 420
    return conclude([played])


def bar(page, index):
    return page.locator(f'.bar[data-index="{index}"]')


def test_each_thread_is_a_row_of_bars_to_scale(show):
    page = show(eventful())
    assert [row.locator(".bar").count() for row in page.locator(".thread").all()] == [8, 1]
    first, last = (bar(page, index).locator("i").bounding_box()["height"] for index in (0, 8))
    assert first / last == pytest.approx(9000 / 12200, abs=0.01)
    # Of 12,200 tokens, 11,796 are read and 400 written.
    assert "--r:96.7%;--w:100.0%" in bar(page, 8).locator("i").get_attribute("style")
    assert page.locator(".wait").all_inner_texts() == ["3m\nwait", "7m\nexpired"]
    assert html.EXPIRY in CODES


def test_a_click_on_a_break_opens_its_diff_cause_cost_and_fix(show):
    page = show(eventful())
    opened = page.locator(".finding[open]")
    bar(page, 5).click()
    expect(opened).to_contain_text("Ask for a longer lifetime.")
    bar(page, 7).click()
    assert opened.locator("del, ins").all_inner_texts() == ["05", "10"]
    for text in ("system[0].text, offset 8,020", finding().cause, "$0.0324", finding().fix):
        expect(opened.get_by_text(text)).to_be_visible()
    expect(page.locator(".readout")).to_contain_text("Predicted: 0 read, 11,796 written")


def test_where_the_excerpts_are_cut_is_no_difference(show):
    cut = finding(
        before="Today is Wednesday. Parcels lea...", after="Today is Friday. Parcels leave ..."
    )
    page = show(conclude([trace(cut)]))
    assert page.locator("del, ins").all_inner_texts() == ["Wednesday", "Friday"]
    assert page.locator(".excerpt").all_inner_texts() == [cut.before, cut.after]


def test_the_keyboard_reaches_every_request_and_finding(show):
    page = show(eventful())
    for _ in ("the theme switch", "the trace", "its first thread"):
        page.keyboard.press("Tab")
    moves = [("ArrowRight", 2), ("End", 8), ("p", 7), ("Home", 0), ("n", 5), ("ArrowLeft", 4)]
    for key, index in [*moves, ("Tab", 1)]:
        page.keyboard.press(key)
        expect(bar(page, index)).to_be_focused()
    expect(page.locator(".finding[open]")).to_contain_text(html.EXPIRY)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text(finding().fix)).to_be_visible()


def test_the_theme_follows_the_system_until_it_is_switched(show):
    page = show(eventful())
    light, dark = "rgb(245, 246, 248)", "rgb(14, 17, 22)"
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_role("button", name="Switch theme").click()
    expect(page.locator("body")).to_have_css("background-color", light)


def test_two_thousand_requests_are_all_there_and_fit_a_phone(show):
    page = show(conclude([trace(finding(), expiry(requests=[1990]), length=2000, reported=True)]))
    page.set_viewport_size({"width": 400, "height": 700})
    assert page.locator(".bar").count() == 2000
    bar(page, 1990).click()
    expect(page.get_by_text("Ask for a longer lifetime.")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 400


def test_a_failed_cell_of_the_matrix_leads_to_its_timeline(show):
    page = show(large_matrix())
    cells = {name: page.locator(f".matrix .{name}") for name in ("pass", "accepted", "fail")}
    assert [found.count() for found in cells.values()] == [927, 40, 1]
    cells["fail"].click()
    expect(page.locator(".trace")).to_contain_text("claude/gemini/smart: scenario-number-3")
    expect(page.locator(".trace")).to_be_in_viewport()


def test_an_agents_outcomes_are_kept_apart_and_open_on_demand(show):
    page = show(conclude(agent_cases()))
    outcomes = ["pass", "fail", "accepted break", "not run", "no verdict"]
    assert page.locator(".listing .badge").all_inner_texts() == outcomes
    reason = page.get_by_text("Plan mode has its own prompt.")
    expect(reason).to_be_hidden()
    page.get_by_role("link", name="mode-switch").click()
    expect(reason).to_be_visible()


def test_prompt_text_is_no_markup(show):
    page = show(hostile())
    page.locator(".bar[data-findings]").first.click()
    assert page.locator("img").count() == 0
    assert page.locator(".excerpt").first.text_content() == visible(HOSTILE)


def test_an_empty_run_says_so(show):
    expect(show(conclude([])).locator("h1")).to_have_text("NO VERDICT There was nothing to judge.")
