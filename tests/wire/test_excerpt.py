import json

import pytest

from cacheproof.wire.prompt.excerpt import Excerpt

SECRET = "QZ7" * 40
"""Longer than an excerpt, and of letters that no other text here has."""


@pytest.mark.parametrize(
    ("text", "path"),
    [
        (SECRET, "messages[1].content[0].input.api_key"),
        (json.dumps({"a": 1, "password": SECRET}), "messages[1].tool_calls[0].arguments"),
        (f"one\nDB_PASSWORD={SECRET}\ntwo", "system"),
        (f"use sk-{SECRET} or postgres://app:{SECRET}@db", "system[0].text"),
        (json.dumps({"password": f'a"{SECRET}'}), "messages[1].content[0]"),
    ],
    ids=["field", "json", "variable", "shapes", "quote"],
)
def test_no_part_of_a_secret_is_shown_from_any_offset(text, path):
    for offset in range(len(text) + 1):
        excerpt = Excerpt(text, path, offset)
        assert "masked-" in str(excerpt)
        assert not set("QZ") & set(str(excerpt) + repr(excerpt))


def test_an_excerpt_behind_a_secret_is_of_the_right_place():
    text = f"API_KEY={SECRET} {'a' * 100}|{'b' * 100}"
    assert str(Excerpt(text, "system", text.index("|"))) == f"...{'a' * 30}|{'b' * 39}..."
