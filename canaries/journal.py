"""A run's journal: a line before each attempt, and a line for each answer.

A canary's choices follow from the seed and its samples alone. So a run resumes by starting over,
and taking its answers from the journal for as long as they last.
"""

import os
import secrets
import time
from pathlib import Path

import msgspec
from msgspec import Struct
from xxhash import xxh32_hexdigest

from cacheproof.canaries.records import Sample, Spend
from cacheproof.canaries.target import CanaryOptions
from cacheproof.wire.errors import InputError

VERSION = 1
_UNNAMED_MODELS = {"qwen": "qwen-flash"}
"""The first journals name no model. These were the defaults then, where they have changed since."""


class Header(Struct):
    version: int
    seed: int = 0
    model: str | None = None


class Attempt(Struct, tag="attempt"):
    """What a call may cost, noted before it is sent.

    The charge stands unless a sample follows, or an attempt with the negative charge as a refund.
    """

    charge: Spend


class Journal:
    """Without a path it keeps nothing."""

    def __init__(self, seed: int = 0, path: Path | None = None, model: str | None = None) -> None:
        self.seed, self.path = seed, path
        self.model = model
        """A resumed run keeps to it, whatever the provider's default has become."""
        self.earlier: list[Attempt | Sample] = []
        """The lines from before an interruption."""

    def add(self, line: Header | Attempt | Sample) -> None:
        if self.path:
            with self.path.open("ab") as file:
                file.write(msgspec.json.encode(line) + b"\n")
                file.flush()
                os.fsync(file.fileno())


def start(folder: Path, canary: str, options: CanaryOptions, model: str) -> Journal:
    folder.mkdir(parents=True, exist_ok=True)
    seed, now = secrets.randbits(48), time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    journal = Journal(seed, folder / f"{_stem(canary, options)}-{now}-{seed % 10**4:04}.jsonl")
    journal.add(Header(VERSION, seed, model))
    return journal


def resume(folder: Path, canary: str, options: CanaryOptions) -> Journal:
    """The latest unfinished run of this canary with these options."""
    paths = folder.glob(f"{_stem(canary, options)}-*.jsonl")
    path = max(paths, key=lambda each: each.stat().st_mtime, default=None)
    if path is None:
        raise InputError(f"{folder} has no unfinished run of {canary} with these options")
    *lines, cut = path.read_bytes().split(b"\n")
    number = 1
    try:
        header = msgspec.json.decode(lines[0] if lines else b"", type=Header)
        if header.version != VERSION:
            raise ValueError(f"its version is {header.version}; this cacheproof reads {VERSION}")
        model = header.model or options.model or _UNNAMED_MODELS.get(options.provider)
        journal = Journal(header.seed, path, model)
        for line in lines[1:]:
            number += 1
            journal.earlier.append(msgspec.json.decode(line, type=Attempt | Sample))
    except (ValueError, msgspec.MsgspecError) as error:
        raise InputError(f"{path}:{number}: {error}") from None
    os.truncate(path, path.stat().st_size - len(cut))  # A kill may have left half a line.
    return journal


def _stem(canary: str, options: CanaryOptions) -> str:
    return f"{canary}-{xxh32_hexdigest(msgspec.json.encode(options))}"
