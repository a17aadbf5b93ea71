"""The matrix of real gateways, and the files that it is made from."""

import re
from pathlib import Path

from cacheproof.conformance.gateway.cases import load_cases
from cacheproof.conformance.result import Finding, TraceResult
from cacheproof.reports.pages import gateways

ROOT = Path(__file__).parents[3]


def test_a_row_shows_each_lanes_worst_outcome_and_where_each_code_occurs():
    dropped = Finding(code="ttl-dropped", severity="error", requests=[0])
    traces = [
        TraceResult(source="", subject="chat", scenario="loop", compared=1),
        TraceResult(source="", subject="chat", scenario="hour", compared=1, findings=[dropped]),
        TraceResult(source="", subject="chat streamed", scenario="loop", not_run="No streams."),
    ]
    product = gateways.Product("Small", "", [], npm="@small/gateway@1.2.3")
    rows = gateways.rows_of(gateways.GatewayRoute("Anthropic", "claude", ["chat"]), traces)
    heading, *_, row = gateways.section(product, rows).splitlines()
    assert heading == "## Small 1.2.3"
    assert re.search(r"fail \(1 of 2\) \|.*not run \| `ttl-dropped`: hour \|", row)


def test_the_page_is_of_the_pinned_versions_and_has_every_setting():
    page = (ROOT / "reports/generated/gateways.md").read_text("utf-8")
    for product in gateways.load_products():
        assert f"## {product.name} {product.version}\n" in page
        assert all(route.setting in page for start in product.start for route in start.route)


def test_the_manual_lists_every_case():
    guide = (ROOT / "docs/reference/gateway.md").read_text("utf-8")
    assert [case.name for case in load_cases() if f"`{case.name}`" not in guide] == []
