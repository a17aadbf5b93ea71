"""How much one-off requests must share to get advice, and which, each from both sides."""

import pytest

from cacheproof.conformance.judge import text as texts
from tests.conformance.judge.habits import RULES, own, question
from tests.traffic import (
    ANTHROPIC,
    DEEPSEEK,
    MARK,
    RESPONSES,
    assistant,
    chat,
    found,
    judged,
    messages,
    responses,
    text,
    user,
)


def asking(*parts):
    return question([text(RULES, **MARK)], "\n".join(parts))


def codes_of(request, url, *bodies):
    return [code for code, requests, _ in found(url, *bodies) if request in requests]


@pytest.mark.parametrize(("having", "others", "advised"), [(3, 4, True), (2, 3, False)])
def test_a_passage_is_a_template_if_three_quarters_of_the_neighbours_have_it(
    having, others, advised
):
    def job(n):
        passage = own("template" if n <= 2 + having else f"passage {n}", 6000)
        return asking(own(n, 4000), passage, own(-n, 4000))

    bodies = map(job, range(1, 3 + others))
    assert codes_of(1, ANTHROPIC, *bodies) == ["shared-text-late"] * advised


def twice(document, question_size=80):
    return [asking(own((document, n), question_size), own(document, 9000)) for n in range(2)]


@pytest.mark.parametrize(("others", "advised"), [(4, True), (5, False)])
def test_asking_again_is_a_pattern_if_a_quarter_of_the_neighbours_do_it(others, advised):
    once = [asking(own(n)) for n in range(others - 2)]
    bodies = *once, *twice("a"), *twice("b")
    assert codes_of(len(once) + 1, ANTHROPIC, *bodies) == ["shared-text-late"] * advised


@pytest.mark.parametrize(("question_size", "advised"), [(8800, True), (9200, False)])
def test_a_request_asks_again_if_half_of_it_is_one_earlier_passage(question_size, advised):
    bodies = *twice("a", question_size), *twice("b", question_size)
    assert codes_of(1, ANTHROPIC, *bodies) == ["shared-text-late"] * advised


def around_a_value(n, before, behind):
    return f"{own('before', before)}\n{n}\n{own('behind', behind)}"


@pytest.mark.parametrize(("behind", "is_late"), [(6200, True), (5800, False)])
def test_shared_text_is_late_if_half_of_the_loss_is_behind_the_difference(behind, is_late):
    bodies = [asking(around_a_value(n, 6000, behind)) for n in range(2)]
    assert codes_of(1, ANTHROPIC, *bodies) == [
        "shared-text-late" if is_late else "breakpoint-missing"
    ]


@pytest.mark.parametrize(("behind", "blamed"), [(6200, True), (5800, False)])
def test_an_unmarked_system_text_is_blamed_if_half_of_the_loss_is_behind_its_change(behind, blamed):
    bodies = [question(around_a_value(n, 6000, behind), own(n)) for n in range(2)]
    assert codes_of(1, ANTHROPIC, *bodies) == ["system-changed"] * blamed + ["breakpoint-missing"]


def small_openings(before, behind):
    systems = [around_a_value(n, before, behind) for n in range(2)]
    return [chat([user(f"{n}?")], each, "deepseek-v4-pro") for n, each in enumerate(systems)]


@pytest.mark.parametrize(("behind", "advised"), [(2100, True), (1900, False)])
def test_a_value_in_a_small_opening_counts_if_it_loses_half_of_it(behind, advised):
    assert codes_of(1, DEEPSEEK, *small_openings(2000, behind)) == ["system-changed"] * advised


@pytest.mark.parametrize(("behind", "advised"), [(650, True), (600, False)])
def test_a_tiny_opening_is_not_worth_moving(behind, advised):
    assert codes_of(1, DEEPSEEK, *small_openings(0, behind)) == ["system-changed"] * advised


@pytest.mark.parametrize(("values", "findings"), [(0, 0), (1, 1), (2, 1)])
def test_one_off_requests_are_told_of_the_first_value_in_their_system_text(values, findings):
    def job(n):
        fields = "".join(f"{name}: {n}\n" for name in ["Customer", "Order"][:values])
        return question([text(fields + RULES, **MARK)], own(n))

    assert codes_of(1, ANTHROPIC, job(0), job(1)) == ["system-changed"] * findings


@pytest.mark.parametrize(("rivals", "measured"), [(1, True), (2, False)])
def test_a_request_is_measured_against_the_two_that_last_sent_most_of_it(rivals, measured):
    """The first request has all the documents, but each rival has since sent a larger one."""
    documents = [own(n, 4200) for n in range(rivals)] + [own("small", 2100)]
    jobs = documents, *([each] for each in documents[:-1]), [], documents
    bodies = [question([text(RULES, **MARK)], f"{n}?", *job) for n, job in enumerate(jobs)]
    repeated = judged(ANTHROPIC, *bodies).requests[-1].tokens.behind_change
    assert repeated == pytest.approx(1500 if measured else 1000, rel=0.05)


@pytest.mark.parametrize(("size", "is_version"), [(1999, False), (2000, True)])
def test_only_a_long_text_is_the_same_text_with_another_value(size, is_version):
    one, other = (f"{n}{RULES}"[:size] for n in range(2))
    assert texts.differ_by_a_value(one, other) == is_version


@pytest.mark.parametrize(("openings", "in_vain"), [(8, False), (9, True)])
def test_first_turns_are_worth_writing_if_a_quarter_of_them_go_on(openings, in_vain):
    histories = [[user(own(n, 12_000))] for n in range(openings)]
    again = [[*each, assistant("No."), user("Try again.")] for each in histories[:2]]
    findings = found(ANTHROPIC, *map(messages, histories + again))
    assert [code for code, _, _ in findings] == ["write-unread"] * in_vain


@pytest.mark.parametrize(("keys", "advised"), [("abc", True), ("abb", False)])
def test_a_key_that_two_requests_have_is_meant(keys, advised):
    bodies = [
        responses([user(own(n))], instructions=RULES, prompt_cache_key=key)
        for n, key in enumerate(keys)
    ]
    assert ("cache-key-changed" in codes_of(1, RESPONSES, *bodies)) == advised
