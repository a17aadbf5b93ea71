"""What two texts have in common."""

import json

import pytest

from cacheproof.conformance.judge import text
from tests.traffic import sentences


@pytest.mark.parametrize(("length", "found"), [(63, False), (64, True)])
def test_a_shared_passage_must_be_long_enough_not_to_be_chance(length, found):
    passage = sentences("shared", length)
    assert text.shared_text(f"<{passage}>", f"[{passage}]") == (passage if found else "")


def test_spans_are_what_stands_between_the_shared_passages():
    one, two = sentences("one", 900), sentences("two", 900)
    assert text.spans(f"A{one}B{two}", f"CC{one}{two}D") == [
        text.Span(0, "A", "CC"),
        text.Span(902, "B", ""),
        text.Span(1802, "", "D"),
    ]


@pytest.mark.parametrize(("shared", "alike"), [(490, False), (510, True)])
def test_texts_are_alike_if_they_share_half(shared, alike):
    one, other = (sentences("both", shared) + sentences(n, 1000 - shared) for n in "ab")
    assert text.alike(one, other) == alike


def test_shared_code_is_found_behind_other_code_with_the_same_phrases():
    def code(numbers):
        body = "(order):\n    if order is None:\n        return None\n    return order.total\n"
        return "".join(f"def handle_{n}{body}" for n in numbers)

    shared = code(range(500, 560))
    old, new = (f"{n}{code(range(n, n + 200))}{shared}{n}" for n in (1000, 2000))
    assert shared in text.shared_text(old, new)


@pytest.mark.parametrize("quote", [str, repr, json.dumps, lambda x: json.dumps(json.dumps(x))])
def test_a_text_has_the_same_letters_however_it_is_quoted(quote):
    assert text.letters(quote('Café "中文"\n\t1')) == "Café中文1".encode()


@pytest.mark.parametrize(("end", "found"), [(1031, False), (1032, True)])
def test_a_long_text_is_sampled_at_32_places_of_32_characters(end, found):
    passage = sentences("shared", end - 900)
    new = f"{'x' * 900}{passage}".ljust(32_000, "x")
    assert text.shared_text(f"<{passage}>", new) == (passage if found else "")


@pytest.mark.parametrize(("repeated", "longest"), [(255, 600), (256, 344)])
def test_a_passage_is_preferred_to_a_repeat_of_its_start(repeated, longest):
    passage = sentences("shared", 600)
    runs = text.shared_runs(f"<{passage[:repeated]}|{passage}>", f"{passage}]")
    assert max(run.length for run in runs) == longest
