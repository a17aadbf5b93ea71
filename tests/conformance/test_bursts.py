from itertools import count, islice

from cacheproof.conformance.bursts import in_bursts


def test_items_keep_their_order_and_none_is_lost():
    assert list(in_bursts(range(200_000))) == list(range(200_000))


def test_an_endless_stream_is_not_read_to_its_end():
    assert list(islice(in_bursts(count()), 3)) == [0, 1, 2]
