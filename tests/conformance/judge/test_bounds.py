"""The bounds that keep the judge linear, each from both sides."""

import pytest

from cacheproof.conformance.judge import audit
from tests.conformance.judge.habits import RULES, own, question, turns
from tests.conformance.judge.helpers import MAIN, loud, side_call, transcript
from tests.traffic import ANTHROPIC, MARK, calls, judged, messages, sent, text, user


@pytest.mark.parametrize(("others", "found"), [(63, True), (64, False)])
def test_a_summary_call_is_looked_for_among_the_latest_threads(others, found):
    between = [side_call(own(n), [user(own(-n))]) for n in range(1, others + 1)]
    bodies = [*MAIN, side_call("Sum up.", transcript(3)), *between, messages([user(own("sum"))])]
    codes = [finding.code for finding in loud(judged(ANTHROPIC, *bodies))]
    assert codes == ["compaction-unshared"] * found


@pytest.mark.parametrize(("others", "elsewhere"), [(6, True), (7, False)])
def test_a_prefix_is_looked_for_under_the_latest_accounts(others, elsewhere):
    asking = question([text(RULES, **MARK)], "Why?")
    between = [sent(ANTHROPIC, question(own(n), own(-n)), account=f"{n}") for n in range(others)]
    first, last = (sent(ANTHROPIC, asking, account=name) for name in "ab")
    assert bool(judged(ANTHROPIC, first, *between, last).tokens.elsewhere) == elsewhere


@pytest.mark.parametrize(("long_turn", "first"), [(20, 1), (21, 2)])
def test_a_breakpoint_that_stays_is_followed_for_twenty_requests(long_turn, first):
    history = turns(long_turn + 1, size=20)
    history[-3] = user(own("long", 9000))
    system = [text(RULES, **MARK)]
    bodies = [
        messages(history[: 2 * n + 1], marked=False, system=system) for n in range(long_turn + 1)
    ]
    (finding,) = judged(ANTHROPIC, *bodies).findings
    assert (finding.code, finding.requests[0]) == ("breakpoint-missing", first)


@pytest.mark.parametrize(("others", "linked"), [(3, True), (4, False)])
def test_lines_without_a_body_are_linked_past_a_few_side_calls(others, linked):
    def line(tokens):
        usage = {"input_tokens": tokens, "cache_read_input_tokens": 0}
        unrecorded = frozenset({"body"})
        return sent(ANTHROPIC, {}, usage=usage, conversation="c", unrecorded=unrecorded)

    trace = judged(ANTHROPIC, line(900), *(line(50) for _ in range(others)), line(950))
    assert (trace.requests[-1].parent == 0) == linked


@pytest.mark.parametrize(("batch_bytes", "forgets"), [(10_000, True), (100_000, False)])
def test_a_judge_that_forgets_says_so(monkeypatch, batch_bytes, forgets):
    monkeypatch.setattr(audit, "BATCH_BYTES", batch_bytes)
    bodies = [side_call("Read.", [user(own(n, 10_000))]) for n in range(8)]
    remarks = judged(ANTHROPIC, *bodies).remarks
    assert any("forgotten" in remark for remark in remarks) == forgets


@pytest.mark.parametrize(("shared", "joins"), [(10_000, True), (9000, False)])
def test_a_request_that_lacks_much_of_a_template_does_not_narrow_it(shared, joins):
    def read_by_the_second(last):
        systems = [f"{own(n, 30)}\n{rules}" for n, rules in enumerate([RULES] * 3 + [last])]
        bodies = [question([text(system, **MARK)], own(n)) for n, system in enumerate(systems)]
        judge = audit.Audit()
        for call in calls(ANTHROPIC, *bodies):
            judge.add(call)
        return judge.rest()[1].proof.after.read

    assert (read_by_the_second(RULES[:shared]) < read_by_the_second(RULES)) == joins
