"""The manual's examples run and print what it shows, its links work, and it lists every code."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cacheproof.conformance.codes import CODES
from cacheproof.fakes.cache.rulebook import Rulebook

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [README, ROOT / "CHANGELOG.md", *MANUAL, *sorted(ROOT.glob("reports/generated/*.md"))]
EXAMPLE = re.compile(
    r"<!-- run(?:: exit (\d))? -->\n```(sh|python)\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL
)


def read(page):
    return (ROOT / page).read_text("utf-8")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def prose_of(page):
    return re.sub(r"```.*?```", "", read(page), flags=re.DOTALL)


def anchors_of(page):
    """`## The `run` command` has the anchor `the-run-command`, as on GitHub."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def wording_of(output):
    """Figures and times differ from run to run, and the spacing with them."""
    return " ".join(re.sub(r"\d[\d,.]*", "0", output).split())


def command_for(language, source, folder):
    if language == "sh":
        return ["bash", "-ec", source]
    (folder / "example.py").write_text(source, "utf-8")
    if "def test_" in source:
        return [sys.executable, "-m", "pytest", "example.py"]
    return [sys.executable, "example.py"]


def examples():
    """An example that stands on several pages runs once, and must print what each of them shows."""
    found = {}
    for page in PAGES:
        for number, (status, language, source, shown) in enumerate(EXAMPLE.findall(read(page)), 1):
            _, lines = found.setdefault(
                (status, language, source), (f"{name_of(page)}-{number}", [])
            )
            lines += [line for line in shown.splitlines() if "..." not in line]
    return [pytest.param(*example, lines, id=name) for example, (name, lines) in found.items()]


@pytest.mark.parametrize(("status", "language", "source", "shown"), examples())
def test_an_example_runs_and_prints_what_is_shown(tmp_path, status, language, source, shown):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        command_for(language, source, tmp_path),
        cwd=tmp_path,
        env={"PATH": path, "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    output = done.stdout + done.stderr
    assert done.returncode == int(status or 0), output
    printed = wording_of(output)
    assert [line for line in shown if wording_of(line) not in printed] == [], output


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_their_anchors_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_links_every_page():
    assert [page for page in map(name_of, MANUAL) if f"({page})" not in read(README)] == []


def test_the_places_for_a_change_exist():
    table = read("docs/architecture.md").partition("## Where does my change go?")[2]
    paths = re.findall(r"`([^`]+)`", table)
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*/nox$", read(README), re.MULTILINE)
    assert command in read(".ci/run").splitlines()


def test_every_code_is_listed_under_its_severity():
    page = read("docs/reference/findings.md")
    listed = {
        code: heading.lower()
        for heading, table in re.findall(r"## (\w+)s\n(.*?)\n(?=## )", page, re.DOTALL)
        for code in re.findall(r"^\| `([\w-]+)`", table, re.MULTILINE)
    }
    assert listed == {name: code.severity for name, code in CODES.items()}


def test_the_example_of_a_rules_file_loads(tmp_path):
    (example,) = re.findall(r"```toml\n(.*?)```", read("docs/reference/providers.md"), re.DOTALL)
    (path := tmp_path / "rules.toml").write_text(example)
    assert Rulebook([path]).rules("inhouse", "m-large").minimum == 256
