"""What the `prompt_cache` fixture gives a test."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from cacheproof.conformance.gate import conclude, excuse, gate_from, load_gate
from cacheproof.conformance.result import Result
from cacheproof.conformance.rig import Rig
from cacheproof.fakes.faults import faults_from
from cacheproof.fakes.rulebook import Rulebook
from cacheproof.fakes.script import Step
from cacheproof.reports import terminal
from cacheproof.wire.conversation import ToolCall
from cacheproof.wire.exchange import Exchange
from cacheproof.wire.jsontext import Json


class PromptCache:
    """`settings` are a marker's. They go on top of the gate of the project in the folder `root`."""

    def __init__(self, source: str, url: str, root: Path, settings: Mapping[str, Any]) -> None:
        self.url = url
        """Where the hosts are served, for a client that takes no URL from the environment."""
        self.exchanges: list[Exchange] = []
        self.judged = False

        self._project = load_gate(root)
        own: dict[str, Any] = {
            "min_cached_share": self._project.min_cached_share,
            "fail_on": self._project.fail_on,
            **settings,
        }
        rules, provider = own.pop("rules", ()), own.pop("provider", None)
        self._gate = gate_from(own)
        files = [rules] if isinstance(rules, str | Path) else rules
        rulebook = Rulebook([root / file for file in files])
        self._rig = Rig(
            source, rulebook=rulebook, provider=provider, listener=self.exchanges.append
        )
        self.host = self._rig.host

    def advance(self, *, hours: float = 0, minutes: float = 0, seconds: float = 0) -> None:
        """Move the hosts' clock on, without waiting."""
        wait = timedelta(hours=hours, minutes=minutes, seconds=seconds)
        self.host.clock.advance(wait.total_seconds())

    def reply(
        self,
        text: str | None = None,
        *,
        calls: Sequence[ToolCall] = (),
        reasoning: str | None = None,
        input_tokens: int | None = None,
    ) -> None:
        """Add a reply to the script."""
        self.host.script.add(Step(text, calls, reasoning, input_tokens))

    def call_tool(self, name: str, arguments: Json | str | None = None) -> None:
        """Add a reply that calls one tool."""
        self.reply(calls=[ToolCall(name, {} if arguments is None else arguments)])

    def misbehave(self, **faults: float) -> None:
        """Set the faults, such as `rate_limit=0.2`, from the next request on."""
        self.host.misbehave(faults_from(faults))

    def result(self) -> Result:
        """The verdict so far, with every request and finding."""
        self.judged = True
        # One test sees only part of a project, so the project's accepted breaks need not occur in
        # it. They are excused between two passes, since the first can add findings.
        (trace,) = conclude([self._rig.trace()], self._gate).traces
        return conclude([excuse(trace, self._project.accept)], self._gate)

    def assert_stable(self) -> None:
        """Raise AssertionError if the cache broke, or if no request continued another."""
        __tracebackhide__ = True
        result = self.result()
        if result.verdict != "pass":
            raise AssertionError(
                f"{terminal.verdict_lines(result)[0]}\n\n{terminal.render(result)}"
            )
