import pytest

from cacheproof.engine import relocate_env
from tests.engine.helpers import ENV, MOVED, SYSTEM

TAGS = ENV[ENV.index("<env>") :]
SENTENCE = ENV.partition("\n")[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (SYSTEM, MOVED),
        (f"A\n{ENV}\nB\n", f"A\n\nB\n{ENV}"),
        (f"{ENV}\nB", f"\nB\n{ENV}"),
        (f"A\n{TAGS}\nB", f"A\n\nB\n{TAGS}"),
        (f"{SENTENCE}\nNever push.\n{TAGS}\nB", f"{SENTENCE}\nNever push.\n\nB\n{TAGS}"),
        (f"A\r\n{ENV}\r\nB\r\n", f"A\r\n\r\nB\r\n{ENV}"),
    ],
)
def test_the_block_moves_to_the_end(text, expected):
    assert relocate_env(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "",
        MOVED,
        f"A\n{ENV}\n",
        f"A {ENV}",
        f"{ENV}\nA\n{ENV}\nB",
        f"See <env> below.\n{ENV}\nB",
        f"{TAGS}\n{SENTENCE}\nB",
        "A\n<env>\nHOME=/root\n</env>\nB",
        f"{SENTENCE}\n</env><env>\nB",
        SYSTEM.replace("</env>", ""),
    ],
)
def test_a_block_at_the_end_or_in_doubt_stays(text):
    assert relocate_env(text) == text
