"""The options, the outputs and the exit status of every command that gives a verdict."""

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn, TextIO

import click
from msgspec import Struct
from msgspec.structs import replace

from cacheproof.conformance.gate import SEVERITIES, Gate, conclude, load_gate, read_gate
from cacheproof.conformance.result import Result, Severity, TraceResult, Verdict
from cacheproof.reports.layout.console import Screen
from cacheproof.reports.result import terminal
from cacheproof.reports.result.redaction import redact
from cacheproof.wire.errors import InputError

FORMATS = ("terminal", "json", "markdown", "junit", "github", "html")
"""Each is the `render` of the module in `reports` that has its name."""

CONDENSED = ("terminal", "markdown", "html")
SUFFIXES = {
    ".txt": "terminal",
    ".json": "json",
    ".md": "markdown",
    ".xml": "junit",
    ".html": "html",
}
EXIT_STATUS: dict[Verdict, int] = {"pass": 0, "fail": 1, "inconclusive": 2}


class Output(Struct, frozen=True):
    format: str
    path: Path


class Reporter(Struct, kw_only=True):
    gate: Gate
    format: str = "terminal"
    """What stdout carries. Unless it is `terminal`, a command prints all else on stderr."""
    outputs: Sequence[Output] = ()
    redact: bool = False
    verbose: bool = False

    @property
    def console(self) -> TextIO:
        """Where all but the report goes."""
        return sys.stdout if self.format == "terminal" else sys.stderr

    def finish(self, traces: Sequence[TraceResult]) -> NoReturn:
        """Conclude, write every output, and exit with the verdict's status."""
        result = conclude(traces, self.gate)
        if self.redact:
            result = redact(result)
        # A full disk must not cost the printed report, nor a closed pipe the files.
        try:
            for trace in result.traces:
                self.spare(trace.source)
            for output in self.outputs:
                self._save(result, output)
        finally:
            self._print(result)
        sys.exit(EXIT_STATUS[result.verdict])

    def spare(self, trace: Path | str | None) -> None:
        """Refuse to write a report over `trace`."""
        for output in self.outputs:
            if trace and os.path.realpath(trace) == os.path.realpath(output.path):
                raise InputError(f"{trace} is one of the traces, so no report is written over it")

    def _print(self, result: Result) -> None:
        # Annotations are lines of a job's log, where people look for the report too.
        if self.format in ("terminal", "github"):
            screen = screen_of(sys.stdout)
            report = terminal.render(result, screen, verbose=self.verbose)
            show(report, sys.stdout, screen.colour)
        else:
            screen = screen_of(sys.stderr)
            verdict = "\n".join(terminal.verdict_lines(result, screen))
            show(f"{verdict}\n", sys.stderr, screen.colour)
        if self.format != "terminal":
            show(self._document(result, self.format), sys.stdout)

    def _save(self, result: Result, output: Output) -> None:
        try:
            output.path.write_bytes(self._document(result, output.format))
        except OSError as error:
            raise InputError(f"cannot write {output.path}: {error.strerror}") from None

    def _document(self, result: Result, format: str) -> bytes:
        """Always UTF-8, whatever the console's encoding is."""
        options = {"verbose": self.verbose} if format in CONDENSED else {}
        text: str = import_module(f"cacheproof.reports.result.{format}").render(result, **options)
        return text.encode()


def show(text: str | bytes, stream: TextIO, colour: bool = False) -> None:
    """Write to the console. A reader that has left, as `head` does, does not change the verdict."""
    try:
        click.echo(text, stream, nl=False, color=colour)
    except OSError as error:
        # Or Python would try the rest again as it exits, and end with a status of its own.
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise InputError(f"cannot write to {stream.name}: {error.strerror}") from None


def screen_of(stream: TextIO) -> Screen:
    """What `stream` can show. A pipe or a log gets 80 columns and no colour."""
    encoding = stream.encoding or "utf-8"
    if not stream.isatty():
        return Screen(encoding=encoding)
    return Screen(
        width=min(max(shutil.get_terminal_size().columns, 60), 110),
        colour=not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb",
        encoding=encoding,
    )


def reporting(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options for reports and the gate, and pass them on as `report`."""

    @click.option(
        "--format",
        type=click.Choice(FORMATS),
        default="terminal",
        help="What to print on stdout.",
    )
    @click.option(
        "-o",
        "--output",
        "outputs",
        metavar="[FORMAT=]FILE",
        multiple=True,
        help=f"Also write a report, as the suffix says ({' '.join(SUFFIXES)}). Repeatable.",
    )
    @click.option("--redact", is_flag=True, help="Keep prompt text out of every report.")
    @click.option("-v", "--verbose", is_flag=True, help="Show every trace, request and finding.")
    @click.option(
        "--fail-on",
        type=click.Choice(SEVERITIES),
        help="The least severity that fails.  [default: error]",
    )
    @click.option(
        "--config",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="The gate's settings.  [default: the nearest cacheproof.toml or pyproject.toml]",
    )
    @wraps(command)
    def with_reporter(
        *,
        format: str,
        outputs: Sequence[str],
        redact: bool,
        verbose: bool,
        fail_on: Severity | None,
        config: Path | None,
        **others: Any,
    ) -> Any:
        gate = read_gate(config) if config else load_gate(Path.cwd())
        if gate is None:
            raise InputError(f"{config} has no [tool.cacheproof] table")
        files = [_output(text) for text in outputs]
        # Nobody who names a file for the page wants its source on their console as well.
        if format == "html" and any(file.format == "html" for file in files):
            format = "terminal"
        gate = replace(gate, fail_on=fail_on or gate.fail_on)
        report = Reporter(gate=gate, format=format, outputs=files, redact=redact, verbose=verbose)
        return command(report=report, **others)

    return with_reporter


def _output(text: str) -> Output:
    """Read an `--output`, and fail now rather than after a long run."""
    named, _, rest = text.partition("=")
    path = Path(rest if named in FORMATS else text)
    format = named if named in FORMATS else SUFFIXES.get(path.suffix.lower())
    if format is None:
        raise InputError(
            f"--output {text}: end the name in one of {' '.join(SUFFIXES)},"
            f" or write FORMAT=FILE with one of {', '.join(FORMATS)}"
        )
    if path.is_dir() or path == Path("-"):
        raise InputError(f"--output {text}: name a file to write to; --format is for stdout")
    path.parent.mkdir(parents=True, exist_ok=True)
    return Output(format, path)
