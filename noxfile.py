"""`nox` runs what CI runs. `nox --list` shows the other sessions."""

import os
import shutil
import subprocess
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|virtualenv"

PYPROJECT = nox.project.load_toml("pyproject.toml")
GENERATE = ("python", "-m", "cacheproof.reports.pages.generate")

NPM_AGENTS = ("opencode-ai@1.19.5", "@openai/codex@0.177.4", "@google/gemini-cli@0.72.0")
FRAMEWORKS = (
    "pydantic-ai-slim[anthropic]==2.85.0",
    "langchain==1.7.1",
    "langchain-anthropic==1.9.3",
    "openai-agents==0.30.0",
)
OFFLINE = ("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$0" "$@"')


def install(session: nox.Session, *groups: str) -> None:
    session.install("--editable", ".", *nox.project.dependency_groups(PYPROJECT, *groups))


@nox.session
def lint(session: nox.Session) -> None:
    """Lint all the code, and check its format."""
    session.install(*nox.project.dependency_groups(PYPROJECT, "lint"))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")


@nox.session
def types(session: nox.Session) -> None:
    """Type-check the source, strictly."""
    install(session, "types")
    session.run("mypy")


@nox.session
def imports(session: nox.Session) -> None:
    """Hold the layers to their import contract."""
    install(session, "imports")
    session.run("lint-imports")


@nox.session
def tests(session: nox.Session) -> None:
    """Fail on stale reports, then run the tests and the conformance suite."""
    install(session, "test")
    session.run(*GENERATE, "--check", "reports/generated")
    session.run("pytest", *(session.posargs or ["--numprocesses=auto"]))


@nox.session(default=False)
def snapshots(session: nox.Session) -> None:
    """Accept changed snapshots. Read the diff before you commit it."""
    install(session, "test")
    session.run("python", "-m", "tests.accept_snapshots", *session.posargs)


@nox.session(default=False)
def reports(session: nox.Session) -> None:
    """Regenerate reports/generated. It accepts no snapshot, so it cannot approve a regression."""
    install(session)
    session.run(*GENERATE, "reports/generated")


@nox.session(default=False)
def canaries(session: nox.Session) -> None:
    """Simulate every canary. For real: `nox -s canaries -- all --provider P --live`."""
    install(session)
    session.run("cacheproof", "canary", *(session.posargs or ["all", "--simulate"]))


@nox.session(default=False)
def llama(session: nox.Session) -> None:
    """Measure a cache that is not ours. Needs llama.cpp's `llama-server` on PATH."""
    install(session, "test", "llama")
    session.run("pytest", "tests/llama", *session.posargs)


@nox.session(default=False)
def bench(session: nox.Session) -> None:
    """Measure speed beside the floor and the best peers."""
    session.install(".", *nox.project.dependency_groups(PYPROJECT, "bench"))
    if shutil.which("npm"):
        prefix = ("--global", "--prefix", session.virtualenv.location)
        session.run_install("npm", "install", *prefix, "@copilotkit/aimock@1.44.0", external=True)
    session.run("python", "-m", "tests.bench", *session.posargs)


@nox.session(default=False)
def agents(session: nox.Session) -> None:
    """Put real agents through the scenarios, and regenerate their matrix. Needs npm."""
    session.install("--editable", ".", *FRAMEWORKS)
    folder, scratch = Path(session.virtualenv.location), Path(session.create_tmp()).resolve()
    npm = ("npm", "install", "--global", "--prefix", folder, "--ignore-scripts")
    session.run_install(*npm, *NPM_AGENTS, external=True)

    offline = shutil.which("unshare") and subprocess.run([*OFFLINE, "true"]).returncode == 0
    if not offline:
        session.warn("No network namespace: only a proxy keeps the agents offline.")
    path = os.pathsep.join([session.bin, os.environ["PATH"]])
    apart = ("env", "-i", f"PATH={path}", f"HOME={scratch}", *(OFFLINE if offline else ()))
    # The one install script that is needed starts OpenCode, so it too is run apart.
    script = folder / "lib/node_modules/opencode-ai/postinstall.mjs"
    session.run(*apart, "node", script, external=True)

    names = ["opencode", "codex", "gemini", *sorted(Path("examples/frameworks").glob("*.toml"))]
    results = [scratch / f"{Path(name).stem}.json" for name in names]
    for name, result in zip(names, results, strict=True):
        # Breaks are what the matrix is there to show. A run with no verdict stops the session.
        conform = ("cacheproof", "conform", name, "--output", result)
        session.run(*apart, *conform, success_codes=[0, 1], external=True)
    page = "reports/generated/agents.md"
    session.run("python", "-m", "cacheproof.reports.pages.agents", *results, page)
