"""What `cacheproof conform --list` shows."""

from collections.abc import Sequence

from cacheproof.conformance.reference.broken_agents import FAULTS
from cacheproof.conformance.scenarios import Scenario
from cacheproof.reports.layout.console import Screen


def render(scenarios: Sequence[Scenario], screen: Screen) -> str:
    sections = {
        "Scenarios for any agent": {s.name: s.about for s in scenarios if s.any_agent},
        "Scenarios for the reference engine only": {
            s.name: s.about for s in scenarios if not s.any_agent
        },
        "Faults": {name: fault.about for name, fault in FAULTS.items()},
    }
    paragraphs = []
    for title, entries in sections.items():
        rows = (
            screen.wrap(about, f"  {screen.safe(name):<22} ") for name, about in entries.items()
        )
        if lines := [line for row in rows for line in row]:
            paragraphs.append("\n".join([screen.paint(title, "strong"), *lines]) + "\n")
    return "\n".join(paragraphs)
