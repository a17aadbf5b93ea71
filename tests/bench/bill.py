"""The benchmark's rows for `cacheproof bill`, on the simulated log of examples/bill."""

import json
import sys
from pathlib import Path

from tests.bench import measure

SIMULATE = Path(__file__).parents[2] / "examples/bill/simulate.py"


def rows(cacheproof, floor, folder):
    """Each as the work, its seconds, the floor's seconds and the target."""
    logs = {days: folder / f"{days}.jsonl" for days in (1, 10, 20)}
    for days, log in logs.items():
        measure.run([sys.executable, SIMULATE, log, "--days", days], folder)
    commands = [[cacheproof, "bill", log, "--by=team", "--format=json"] for log in logs.values()]
    one, ten, twenty, parse = measure.best([*commands, [*floor, logs[10]]], folder, 1)
    for run in one, ten, twenty:
        assert_right(json.loads(run.output))
    rate = json.loads(ten.output)["requests"] / ten.seconds
    gigabytes = logs[10].stat().st_size / 1e9 * 3600 / ten.seconds
    yield f"bill, {rate:,.0f} requests/s, {gigabytes:.0f} GB/h", ten.seconds, parse.seconds, 15
    yield "bill, ten times the days", ten.seconds, one.seconds, 12
    for short, long in (one, ten), (ten, twenty):
        growth = long.megabytes / short.megabytes
        peaks = f"peak {long.megabytes:.0f} MB after {short.megabytes:.0f} MB"
        print(f"  {peaks}: {growth:.2f}x  {'meets' if growth <= 1.5 else 'MISSES'} 1.5x")


def assert_right(bill):
    """Beside a team's own cause, its text may expire overnight or be paid again by chance."""
    found = {}
    for group in bill["groups"]:
        main, *others = sorted(group["causes"], key=lambda cause: -cause["usd_lost"])
        assert {cause["code"] for cause in others} <= {"cache-expired", "text-repeated"}
        found[group["name"]] = main["code"], group["ttl_1h"] == "pays"
    assert found == {
        "helpdesk": ("system-changed", False),
        "triage": ("breakpoint-missing", False),
        "dispatch": ("cache-expired", False),
        "contracts": ("cache-expired", True),
    }
