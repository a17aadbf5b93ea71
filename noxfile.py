"""`nox` runs what CI runs. `nox --list` shows the other sessions."""

import shutil

import nox

nox.options.default_venv_backend = "uv|virtualenv"

PYPROJECT = nox.project.load_toml("pyproject.toml")
GENERATE = ("python", "-m", "cacheproof.reports.generate")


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
    session.run("pytest", "--snapshot-update", *session.posargs)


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
