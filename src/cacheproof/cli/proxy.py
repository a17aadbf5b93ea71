"""`cacheproof proxy`."""

import time
from collections import deque
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from cacheproof.cli.options import port_option, simulation_options
from cacheproof.cli.output import Reporter, reporting, screen_of, show
from cacheproof.conformance.gate import mark_accepted
from cacheproof.conformance.harness.process import stop_signals
from cacheproof.conformance.harness.proxy import Proxy
from cacheproof.conformance.harness.recorder import REMEMBERED_REQUESTS, Recorder
from cacheproof.conformance.harness.replay import replay
from cacheproof.conformance.harness.upstream import Upstream
from cacheproof.conformance.result import Finding, TraceResult
from cacheproof.engine import Context, Engine, load_config
from cacheproof.fakes.cache.call import Call
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.fakes.cache.simulation import Simulation
from cacheproof.fakes.loopback import listen
from cacheproof.reports.result import terminal
from cacheproof.reports.result.redaction import redact_finding
from cacheproof.wire.errors import InputError
from cacheproof.wire.exchange import Exchange
from cacheproof.wire.usage import Usage

_WAITING_LINES = 10_000


@click.command()
@click.option("--upstream", "url", required=True, metavar="URL", help="The provider's base URL.")
@port_option(default=8788)
@click.option(
    "--save",
    type=click.Path(dir_okay=False, path_type=Path),
    default=lambda: time.strftime("cacheproof-%Y%m%d-%H%M%S.jsonl"),
    help="The trace to write, a new file.  [default: cacheproof-DATE-TIME.jsonl]",
)
@click.option("--engine", is_flag=True, help="Apply the engine's policy layer to the requests.")
@click.option(
    "--engine-config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The engine's configuration, in place of the default one. Implies --engine.",
)
@click.option(
    "--repair",
    is_flag=True,
    help="Also add missing breakpoints, and keep the tools' order and the key steady."
    " Implies --engine.",
)
@simulation_options
@reporting
def command(
    url: str,
    port: int,
    save: Path,
    engine: bool,
    engine_config: Path | None,
    repair: bool,
    rulebook: Rulebook,
    provider: str | None,
    report: Reporter,
) -> None:
    """Record and judge real traffic on its way to one provider."""
    report.spare(save)
    upstream, log, prepare = Upstream(url), LiveLog(report), None
    if upstream.is_loopback and upstream.port == port:
        raise InputError(f"--upstream {upstream.url} is the proxy itself; choose another --port")
    if engine or engine_config or repair:
        context = Context(provider=provider, repair=repair, relayed=True)
        prepare = partial(Engine(load_config(engine_config)).prepare, context=context)
    recorder = Recorder(str(save), REMEMBERED_REQUESTS, on_problem=log.add, prices=report.prices)
    record = partial(replay, recorder, Simulation(rulebook, provider), log.add_call)
    with (
        listen(port) as listener,
        recorder.saving(save, overwrite=False),
        stop_signals() as stopped,
        Proxy(upstream, listener, record, prepare) as proxy,
    ):
        log.lines += [
            f"Forwarding {proxy.url} to {upstream.url}{', with the engine' if prepare else ''}",
            f"Make that the client's base URL. The trace is {save}",
            "Ctrl-C stops the proxy and gives the verdict.\n",
        ]
        while not stopped():
            log.print()
            time.sleep(0.05)
    log.lines.append("")
    log.print()
    report.finish([recorder.trace()])


class LiveLog:
    """Lines wait here for the main thread, so that a stalled console holds up no request."""

    def __init__(self, report: Reporter) -> None:
        self.lines: deque[str] = deque(maxlen=_WAITING_LINES)
        self._report = report
        self._stream = report.console
        self._screen = screen_of(self._stream)
        self._latest: set[tuple[str, str | None]] = set()

    def add(self, text: str) -> None:
        self.lines += self._screen.wrap(text)

    def add_call(self, call: Call, exchange: Exchange, findings: list[Finding]) -> None:
        failed = f"failed with status {exchange.status}"
        usage = f"predicted {_usage(call.predicted)}; reported {_usage(call.reported)}"
        self.lines += self._screen.wrap(failed if call.failed else usage, f"{call.index:>4}  ")
        excused = mark_accepted(TraceResult(source="", findings=findings), self._report.gate.accept)
        for finding in excused.findings:
            shown = redact_finding(finding) if self._report.redact else finding
            lines = terminal.finding_lines(shown, self._screen)
            # A cause that strikes every request is spelt out only once.
            self.lines += lines[:1] if (finding.code, finding.path) in self._latest else lines
        self._latest = {(finding.code, finding.path) for finding in findings}

    def print(self) -> None:
        with suppress(InputError):  # Nor does a full one end the proxy.
            while self.lines:
                show(f"{self.lines.popleft()}\n", self._stream, self._screen.colour)


def _usage(usage: Usage | None) -> str:
    return f"{usage.read:,} of {usage.total:,} read" if usage else "nothing"
