"""What requests share in the cache's memory does not leak from one branch to another."""

from tests.traffic import CHAT, RESPONSES, calls, chat, prose, responses, sent, talk, usages


def last_read(*turns_and_times):
    requests = [sent(CHAT, chat(talk(n), model="gpt-4o"), at=at) for n, at in turns_and_times]
    return usages(CHAT, *requests)[-1].read


def test_reading_the_start_of_a_prompt_renews_only_that():
    start, whole = last_read((2, 0), (2, 1)), last_read((6, 0), (6, 1))
    assert start <= last_read((6, 0), (2, 200), (6, 400)) < last_read((3, 0), (3, 1))
    assert last_read((6, 0), (6, 200), (6, 400)) == whole


def test_a_longer_prompt_renews_all_that_it_repeats():
    assert last_read((2, 0), (4, 200), (6, 400), (2, 600)) == last_read((2, 0), (2, 1))


def test_a_chain_can_fork_from_a_reply_that_was_continued_long_ago():
    def step(name, after):
        return sent(RESPONSES, responses(prose(name), previous_response_id=after), reply=name)

    steps = [step("a", None), step("b", "a"), step("c", "b"), step("d", "c"), step("e", "b")]
    asked = calls(RESPONSES, *steps)[-1].prompt.history[::2]
    assert [block.value for block in asked] == [prose(name) for name in "abe"]
