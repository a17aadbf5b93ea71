"""Finds the recordings among files, folders and standard input, and opens them in turn."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from msgspec import Struct

from cacheproof.conformance.traces.files import read_chunks
from cacheproof.conformance.traces.importers import NoRecording, read_any
from cacheproof.wire.errors import InputError
from cacheproof.wire.exchange import Exchange

STDIN = Path("-")
_SUFFIX = re.compile(r"\.(?:jsonl?|ndjson|ya?ml|har)(?:\.gz)?$|\.zz$", re.IGNORECASE)


class Recording(Struct):
    source: str
    exchanges: Iterator[Exchange]
    """All of them, model calls or not, so that counting them gives each its index."""
    remarks: list[str]
    """What could not be read although the rest could. Complete once `exchanges` is used up."""
    named: bool
    """The user named this file, and not just a folder above it."""


class Recordings:
    """Each recording's file stays open until the next one is asked for."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.passed_over: list[Path] = []
        """Files in the folders that are no recordings. Complete once `read` is used up."""
        self._named: dict[Path, bool] = {}
        for path in paths:
            if path != STDIN and path.is_dir():
                self._add_folder(path)
            else:
                self._named[path] = True

    @property
    def size(self) -> int | None:
        """The bytes to be read, or None if some come through a pipe."""
        if any(path == STDIN or not path.is_file() for path in self._named):
            return None
        return sum(path.stat().st_size for path in self._named)

    def read(self, progress: Callable[[int], None] = lambda size: None) -> Iterator[Recording]:
        """`progress` is told of every piece of `size` as it is read."""
        for path, named in self._named.items():
            source = "standard input" if path == STDIN else str(path)
            remarks: list[str] = []
            with _blamed(source):
                opened = nullcontext(sys.stdin.buffer) if path == STDIN else path.open("rb")
                with opened as file:
                    try:
                        exchanges = read_any(read_chunks(file, progress, remarks), remarks, named)
                    except NoRecording:
                        if named:
                            raise
                        self.passed_over.append(path)
                    else:
                        yield Recording(source, _handed_on(source, exchanges), remarks, named)

    def _add_folder(self, folder: Path) -> None:
        for parent, folders, names in os.walk(folder, onerror=_refuse_folder):
            folders[:] = sorted(name for name in folders if name != ".git")
            for path in sorted(Path(parent, name) for name in names):
                if _SUFFIX.search(path.name) and path.is_file():
                    self._named.setdefault(path, False)
                else:
                    self.passed_over.append(path)


def read_exchanges(path: Path) -> Iterator[Exchange]:
    """The exchanges of one recording of any kind."""
    for recording in Recordings([path]).read():
        yield from recording.exchanges


@contextmanager
def _blamed(source: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except OSError as error:
        raise InputError(f"{source}: {error.strerror}") from None


def _handed_on(source: str, exchanges: Iterator[Exchange]) -> Iterator[Exchange]:
    with _blamed(source):
        for exchange in exchanges:
            exchange.mask_keys()
            yield exchange


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}")
