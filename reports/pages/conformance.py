"""The generated pages on the reference engine: its conformance matrix, and what it saves."""

from cacheproof.conformance.gate import conclude
from cacheproof.conformance.reference import cases, matrix, savings
from cacheproof.conformance.reference.broken_agents import FAULTS
from cacheproof.conformance.reference.expectations import STRICT
from cacheproof.conformance.scenarios import load_scenarios
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.reports.result import markdown, summary
from cacheproof.reports.result.markdown import code, prose, table


def matrix_page() -> str:
    rulebook, scenarios = Rulebook(), {scenario.name: scenario for scenario in load_scenarios()}
    pairs = matrix.cases(list(scenarios.values()), matrix.SUBJECTS)
    result = conclude(list(cases.play_all(pairs, rulebook, prices=_no_price)), STRICT)
    rows = [
        [code(s.route), s.family, s.endpoint.provider, s.endpoint.format, code(s.endpoint.model)]
        for s in {subject.route: subject for subject in matrix.SUBJECTS}.values()
    ]
    caught = []
    for name, fault in FAULTS.items():
        scenario, subject = scenarios[fault.scenario], matrix.BY_NAME[fault.subject]
        trace = cases.play(scenario, subject, rulebook, fault.variant, _no_price).trace
        found = ", ".join(map(code, summary.open_codes(trace))) or "not caught"
        caught.append([code(name), prose(fault.about), code(summary.title(trace)), found])
    parts = [
        "# Conformance of the reference engine",
        "What `cacheproof conform` finds, against the fake hosts. A subject is a route and a mode.",
        markdown.render(result).rstrip(),
        "## Routes",
        table(["Route", "Family", "Provider", "Format", "Model"], rows),
        "## Broken variants",
        table(["Fault", "What it does", "Case", "Findings"], caught),
    ]
    return "\n\n".join(parts) + "\n"


def costs_page() -> str:
    parts = [
        "# What the engine's techniques are worth",
        "Predicted by the fake hosts, and not measured on a provider. A cost is in thousands of "
        "tokens at the model's ordinary input price: reads and writes count at the multiples in "
        f"`fakes/providers/`, and output at an assumed {savings.OUTPUT_PRICE}. In brackets is the "
        "change from the first option. A turn is three tool steps with results of 4,000 "
        "characters, and an answer. `conformance/reference/savings.py` defines the work.",
    ]
    for comparison in savings.comparisons(Rulebook()):
        rows = [[code(row.route), row.work, *_cells(row.costs)] for row in comparison.rows]
        options = comparison.options
        parts += [f"## {comparison.title}", comparison.about]
        parts.append(table(["Route", "Work", *options], rows, numbers=len(options)))
    return "\n\n".join(parts) + "\n"


def _cells(amounts: list[float]) -> list[str]:
    first, *others = amounts
    changes = ("same" if each == first else f"{each / first - 1:+.1%}" for each in others)
    later = [f"{each / 1000:,.1f} ({change})" for each, change in zip(others, changes, strict=True)]
    return [f"{first / 1000:,.1f}", *later]


def _no_price(*_: object) -> None:
    """A page must not move with the price list."""
