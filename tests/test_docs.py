"""The manual's commands and examples run, its links lead somewhere, and it lists every code."""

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
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RUNNABLE = re.compile(r"<!-- run(?:: exit (\d))? -->\n```(sh|python)\n(.*?)```", re.DOTALL)
EXAMPLES = [
    pytest.param(*found.groups(), id=f"{page.stem}-{number}")
    for page in PAGES
    for number, found in enumerate(RUNNABLE.finditer(page.read_text("utf-8")), 1)
]


@pytest.mark.parametrize(("status", "language", "source"), EXAMPLES)
def test_an_example_runs(tmp_path, status, language, source):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-ec", source] if language == "sh" else [sys.executable, "-c", source],
        cwd=tmp_path,
        env={"PATH": path, "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == int(status or 0), done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_links_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*/nox$", PAGES[0].read_text("utf-8"), re.MULTILINE)
    assert command in (ROOT / ".ci/run").read_text("utf-8").splitlines()


def test_every_code_is_listed_under_its_severity():
    sections = re.findall(
        r"## (\w+)s\n(.*?)\n(?=## )", (ROOT / "docs/findings.md").read_text("utf-8"), re.DOTALL
    )
    listed = {
        code: heading.lower()
        for heading, table in sections
        for code in re.findall(r"^\| `([\w-]+)`", table, re.MULTILINE)
    }
    assert listed == {name: code.severity for name, code in CODES.items()}


def test_the_example_of_a_rules_file_loads(tmp_path):
    (example,) = re.findall(
        r"```toml\n(.*?)```", (ROOT / "docs/providers.md").read_text("utf-8"), re.DOTALL
    )
    (path := tmp_path / "rules.toml").write_text(example)
    assert Rulebook([path]).rules("inhouse", "m-large").minimum == 256
