"""Finds the recordings among files, folders and standard input."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

from cacheproof.conformance.traces import suffixes
from cacheproof.conformance.traces.calls import Calls
from cacheproof.conformance.traces.files import Progress, no_progress
from cacheproof.conformance.traces.recording import STDIN, Recording
from cacheproof.wire.errors import InputError
from cacheproof.wire.exchange import Exchange

T = TypeVar("T")
_SKIPPED_FOLDERS = (".git", "tool-results")
"""Folders that are not searched.

`tool-results` has the output of Claude Code's tools, which may be anyone's log.
"""
_SERIAL = re.compile(r"[-_]*(?:\b[a-f]*\d|\d|\.).*")
"""The end of a file's name, from its number, date, id or suffix on."""


class Recordings:
    """The files at some paths, each once. None is opened before it is read."""

    def __init__(
        self, paths: Iterable[Path], *, usage_only: bool = False, parallel: bool = True
    ) -> None:
        """`usage_only` leaves out the requests that a log gives only roughly, as Codex's does.

        `parallel` allows worker processes, which someone else's program may not be ready for.
        """
        self._recording = partial(Recording, usage_only=usage_only, parallel=parallel)
        self._found: dict[str, Recording] = {}
        self._other_files: list[Path] = []
        self._folders: set[str] = set()
        self.paths = list(paths)
        for path in self.paths:
            if path != STDIN and path.is_dir():
                self._add_folder(path)
            else:
                self._found[os.path.realpath(path)] = self._recording(path, named=True)

    def __iter__(self) -> Iterator[Recording]:
        """The files, except those that turned out to be no recordings when they were read."""
        return (each for each in self._found.values() if not each.is_other_file)

    @property
    def passed_over(self) -> list[Path]:
        """Files in the folders that are no recordings. Complete once all have been read."""
        opened = [each.path for each in self._found.values() if each.is_other_file]
        return sorted(self._other_files + opened)

    @property
    def size(self) -> int | None:
        """The bytes to be read, or None if some come through a pipe."""
        return None if any(each.is_pipe for each in self) else sum(each.size for each in self)

    def groups(self) -> list[list[Recording]]:
        """The files that share a cache. The pieces of a log are of one kind and named alike."""
        groups: defaultdict[object, list[Recording]] = defaultdict(list)
        for recording in self:
            log, name = recording.log(), _SERIAL.sub("", recording.path.name)
            groups[(log, name) if log else recording].append(recording)
        return list(groups.values())

    def in_time_order(
        self, use: Callable[[Iterator[Exchange]], T], progress: Progress = no_progress
    ) -> T:
        """What `use` makes of the calls of all files. It may be stopped and run again."""
        return Calls(list(self)).in_time_order(use, progress)

    def _add_folder(self, folder: Path) -> None:
        for parent, folders, names in os.walk(folder, onerror=self._add_closed, followlinks=True):
            real = os.path.realpath(parent)
            if real in self._folders:  # A link has led back here.
                folders.clear()
                continue
            self._folders.add(real)
            folders[:] = sorted(name for name in folders if name not in _SKIPPED_FOLDERS)
            for name in sorted(names):
                self._add_file(Path(parent, name))

    def _add_file(self, path: Path) -> None:
        recording = self._recording(path, named=False)
        if suffixes.may_be_recording(path) and not recording.is_pipe:
            self._found.setdefault(os.path.realpath(path), recording)
        else:
            self._other_files.append(path)

    def _add_closed(self, error: OSError) -> None:
        """A folder that cannot be listed cannot be opened either, which reading will report."""
        self._found[error.filename] = Recording(Path(error.filename), named=False)


def read_exchanges(path: str | Path) -> Iterator[Exchange]:
    """The exchanges of one recording of any kind, in time order and each call once.

    If some of it cannot be read, InputError follows the rest.
    """
    for recording in Recordings([Path(path)]):
        yield from Calls([recording], is_lone_trace=True).of_sorted_file()
        if recording.problem:
            raise InputError(f"{recording.source}: {recording.problem}")
