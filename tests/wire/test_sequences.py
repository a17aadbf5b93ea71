import pytest

from cacheproof.wire.sequences import starts_with


@pytest.mark.parametrize(
    ("start", "expected"),
    [([], True), ([1, 2], True), ([1, 2, 3], True), ([1, 3], False), ([1, 2, 3, 4], False)],
)
def test_starts_with_leaves_the_list_as_it_was(start, expected):
    items = [1, 2, 3]
    assert starts_with(items, start) is expected
    assert items == [1, 2, 3]
