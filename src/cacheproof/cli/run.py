"""`cacheproof run`."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import click

from cacheproof.cli.hosting import MakeHarness, hosting
from cacheproof.cli.output import Reporter, reporting
from cacheproof.conformance.harness.egress import Guard
from cacheproof.conformance.harness.environment import redirection
from cacheproof.conformance.harness.process import run_child
from cacheproof.fakes.server import Server
from cacheproof.wire.errors import InputError

_STDERR = 2
_NO_REQUEST = (
    "No model call reached the fake hosts. Check that the program makes one, and that it takes its"
    " base URL from ANTHROPIC_BASE_URL, OPENAI_BASE_URL or GOOGLE_GEMINI_BASE_URL, not from its"
    " code or a file. Any other client can be pointed at $CACHEPROOF_URL."
)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("program", nargs=-1, required=True, metavar="-- COMMAND...")
@click.option(
    "--allow-host",
    metavar="HOST",
    multiple=True,
    help="Let HTTPS to this host by; * is any text. Never a provider's. Repeatable.",
)
@click.option(
    "--max-requests",
    type=click.IntRange(min=1),
    default=500,
    show_default=True,
    help="Stop a program that sends more.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="Stop a program that runs longer.",
)
@hosting
@reporting
def command(
    program: Sequence[str],
    allow_host: Sequence[str],
    max_requests: int,
    timeout: float | None,
    save: Path | None,
    make_harness: MakeHarness,
    report: Reporter,
) -> None:
    """Run a program with the fake hosts as its providers, and judge its requests.

    It gets the hosts' URLs and dummy keys in its environment, and its HTTPS is refused.
    """
    if not shutil.which(program[0]):  # Before --save replaces an earlier trace.
        raise InputError(f"cannot run {program[0]}: it is no executable file, nor one on PATH")
    report.spare(save)
    harness = make_harness(_title(program), max_requests=max_requests)
    with (
        Guard(harness.host.rulebook, allow_host) as guard,
        harness.saving(save),
        Server(harness.host) as server,
    ):
        try:
            failure = run_child(
                program,
                {**os.environ, **redirection(server.url, os.environ), **guard.environment},
                timeout_s=timeout,
                give_up=lambda: harness.host.capped,
                stdout=None if report.format == "terminal" else _STDERR,
            )
        except KeyboardInterrupt:
            failure = "The run was interrupted."
    problems = [guard.problem(), failure, None if harness.called else _NO_REQUEST]
    report.finish([harness.trace(problems, guard.remarks())])


def _title(program: Sequence[str]) -> str:
    """Such as `python agent.py`. Arguments that are not files may be a prompt, or a key."""
    return " ".join([Path(program[0]).name, *filter(os.path.isfile, program[1:])])
