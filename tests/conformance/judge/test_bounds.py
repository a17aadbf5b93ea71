"""The bounds that keep the judge linear, each from both sides."""

from hashlib import sha256

import pytest

from cacheproof.conformance.judge import audit
from cacheproof.conformance.judge.account import Account
from cacheproof.conformance.judge.sent import Sent
from cacheproof.conformance.judge.window import Link, Window
from cacheproof.conformance.result import TokenClasses
from tests.conformance.judge.habits import RULES, own, question, turns
from tests.conformance.judge.helpers import MAIN, loud, side_call
from tests.traffic import ANTHROPIC, MARK, calls, judged, messages, sent, text, user


@pytest.mark.parametrize(("others", "found"), [(63, True), (64, False)])
def test_a_summary_call_that_quotes_no_sentence_must_be_recent(others, found):
    assert finds_summary_call(turns(3, size=31), others) == found


def test_a_summary_call_that_quotes_a_sentence_is_found_in_any_traffic():
    assert finds_summary_call(turns(3, size=32), 300)


def finds_summary_call(history, others):
    said = "\n".join(f"User: {message['content'][0]['text']}" for message in history)
    between = [side_call(own(n), [user(own(-n))]) for n in range(1, others + 1)]
    before = [messages(history[:3]), messages(history), side_call("Sum up.", [user(said)])]
    findings = loud(
        judged(ANTHROPIC, messages(history[:1]), *before, *between, messages([user(own("sum"))]))
    )
    return [finding.code for finding in findings] == ["compaction-unshared"]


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


def lines(numbers, size=64):
    return "".join(f"{sha256(str(n).encode()).hexdigest()[:size]}\n" for n in numbers)


def finds_passage(passage, earlier):
    bodies = [
        side_call("Read.", [user(f"{own(n, 20)}\n{words}{own(-n, 20)}")])
        for n, words in enumerate((earlier, passage), 1)
    ]
    return judged(ANTHROPIC, *bodies).tokens.behind_change > 0


@pytest.mark.parametrize(("last", "found"), [(6, False), (7, True)])
def test_a_passage_is_found_by_every_eighth_sentence(last, found):
    """The first of the eight is the line before the passage."""
    assert finds_passage(lines(range(last + 1)), lines(range(12))) == found


@pytest.mark.parametrize("separator", ["\n", " "])
def test_a_passage_of_short_rows_or_without_punctuation_is_found(separator):
    passage = lines(range(400), 8).replace("\n", separator)
    assert finds_passage(passage, passage)
    assert not finds_passage(passage, lines(range(400, 800), 8).replace("\n", separator))


@pytest.mark.parametrize(("place", "found"), [(5, True), (6, False), (14, False), (15, True)])
def test_a_summary_call_must_quote_from_the_ends_of_a_history(place, found):
    history = turns(11)
    assert len(history) == 21
    quoting = side_call("Sum up.", [user(f"{history[0]} {history[place]}")])
    bodies = messages(history[:-2]), messages(history), quoting, messages([user(own("sum"))])
    codes = [finding.code for finding in loud(judged(ANTHROPIC, *bodies))]
    assert codes == ["compaction-unshared"] * found


@pytest.mark.parametrize(("branches", "kept"), [(8, True), (9, False)])
def test_only_the_latest_branches_from_a_request_are_remembered(branches, kept):
    window, (call,) = Window(), calls(ANTHROPIC, MAIN[0])
    parent, *children = (Sent(number, call) for number in range(branches + 1))
    window.add(parent, Account(TokenClasses()), None)
    for child in children:
        window.add(child, Account(TokenClasses()), Link(parent, "continues", "exact"))
    assert (children[0] in window.successors(parent)) == kept


@pytest.mark.parametrize(("edits", "last"), [(10, [10]), (11, [10, 11])])
def test_a_cause_that_moves_is_listed_at_ten_places(edits, last):
    history, bodies = turns(edits + 3), []
    for n in range(edits + 1):
        history[2 * n] = user(own(f"edit {n}"))
        bodies.append(messages(history[: 2 * n + 5]))
    findings = judged(ANTHROPIC, *bodies).findings
    assert (len(findings), findings[-1].requests) == (10, last)
