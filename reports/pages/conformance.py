"""The generated pages on the reference engine: its conformance matrix, and what it saves."""

from collections.abc import Iterable, Mapping

from cacheproof.conformance.reference import matrix, savings
from cacheproof.conformance.reference.broken_agents import FAULTS
from cacheproof.conformance.result import Result, TraceResult
from cacheproof.reports.layout.markdown import code, prose, table
from cacheproof.reports.result import markdown, summary


def matrix_page(result: Result, broken: Mapping[str, TraceResult]) -> str:
    """`broken` has the case of each broken variant, by the variant's name."""
    routes = [
        [code(s.route), s.family, s.endpoint.provider, s.endpoint.format, code(s.endpoint.model)]
        for s in {subject.route: subject for subject in matrix.SUBJECTS}.values()
    ]
    caught = [
        [
            code(name),
            prose(FAULTS[name].about),
            code(summary.title(trace)),
            ", ".join(map(code, summary.open_codes(trace))),
        ]
        for name, trace in broken.items()
    ]
    parts = [
        "# Conformance of the reference engine",
        "What `cacheproof conform` finds, against the fake hosts. A subject is a route and a mode.",
        markdown.render(result).rstrip(),
        "## Routes",
        table(["Route", "Family", "Provider", "Format", "Model"], routes),
        "## Broken variants",
        table(["Fault", "What it does", "Case", "Findings"], caught),
    ]
    return "\n\n".join(parts) + "\n"


def costs_page(comparisons: Iterable[savings.Comparison]) -> str:
    parts = [
        "# What the engine's techniques are worth",
        "Predicted by the fake hosts, and not measured on a provider. A cost is in thousands of "
        "tokens at the model's ordinary input price: reads and writes count at the multiples in "
        f"`fakes/providers/`, and output at an assumed {savings.OUTPUT_PRICE}. In brackets is the "
        "change from the first option, and after it the share of prompt tokens read from the "
        "cache. A turn is three tool steps with results of 4,000 characters, and an answer. "
        "`conformance/reference/savings.py` defines the work.",
    ]
    for comparison in comparisons:
        rows = [
            [code(row.route), row.work, *(_cell(each, row.spent[0]) for each in row.spent)]
            for row in comparison.rows
        ]
        options = comparison.options
        parts += [f"## {comparison.title}", comparison.about]
        parts.append(table(["Route", "Work", *options], rows, numbers=len(options)))
    return "\n\n".join(parts) + "\n"


def _cell(spent: savings.Spent, first: savings.Spent) -> str:
    change = round(spent.cost / first.cost - 1, 3)
    brackets = f" ({change:+.1%})" if change else ""
    return f"{spent.cost / 1000:,.1f}{brackets}, {spent.cached_share:.0%}"
