"""Each changed value has a label of its own, so that accepting one excuses no other."""

import pytest

from cacheproof.conformance.judge.explain.values import changed_values
from tests.conformance.judge.helpers import loud
from tests.traffic import ANTHROPIC, MARK, SYSTEM, TOOLS, judged, messages, text, tool_loop


def labels(old, new):
    return [label for label, _, _ in changed_values(old, new)]


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ("Date: {}\nId: {}\nGo.", ["Date", "Id"]),
        ("- Date: {}\n- Request: {}", ["Date", "Request"]),
        ("Current date: {}\nCurrent request id: {}", ["Current date", "Current request id"]),
        ("<date>{}</date><request>{}</request>", ["date", "request"]),
        ("date={} request={}", ["date", "request"]),
        ("日期\uff1a{}\uff0c请求\uff1a{}", ["日期", "请求"]),
        ("The date is {}. The id is {}.", ["The date", "The id"]),
        ("今天是{}。请求是{}。", ["今天是", "请求是"]),
    ],
)
def test_two_values_have_two_labels_whichever_part_of_them_changes(layout, expected):
    old = layout.format("30 May, 10:01", "7ab")
    assert labels(old, layout.format("1 June, 09:15", "91c")) == expected
    assert labels(old, layout.format("30 May, 10:02", "7ac")) == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [("17 things", "23 things"), ("Files: a\nb", "Files: c"), ("Notes: a", f"Notes: {'b' * 201}")],
)
def test_other_changes_have_no_label(old, new):
    assert labels(old, new) == [""]


def test_a_value_may_be_200_characters_long():
    assert labels("Notes: a", f"Notes: {'b' * 200}") == ["Notes"]


def test_an_edit_hides_none_in_a_later_system_block_or_tool():
    def body(n):
        system = [text(SYSTEM), text(f"Time: {n}"), text(f"Request: {n}", **MARK)]
        tools = [each | {"description": f"Used {n} times."} for each in TOOLS[:2]]
        return messages(tool_loop(n), system=system, tools=tools)

    paths = [finding.path for finding in loud(judged(ANTHROPIC, body(0), body(1)))]
    assert paths == [
        "tools[0].description",
        "tools[1].description",
        "system[1].text",
        "system[2].text",
    ]
