"""What the examples share. Each breaks its cache as its framework does, unless given `--fixed`."""

import sys

FIXED = "--fixed" in sys.argv
# Long enough to be cached, as a real agent's instructions are.
INSTRUCTIONS = "You work at a help desk.\n" + "\n".join(
    f"Team {n % 9 + 1} answers for parcels to zone {n}." for n in range(400)
)


def questions(count: int) -> list[str]:
    """Of about 500 tokens each."""
    return [
        f"Where is parcel {parcel}? "
        + " ".join(f"Parcel {parcel} was seen at depot {depot}." for depot in range(50))
        for parcel in range(1000, 1000 + count)
    ]


def track_parcel(number: str) -> str:
    """Say where a parcel is."""
    return f"Parcel {number} is on its way."
