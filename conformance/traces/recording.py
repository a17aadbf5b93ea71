"""One file of recorded traffic, and what could not be read of it."""

import io
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain
from pathlib import Path

from cacheproof.conformance.traces.files import BUFFER_BYTES, Progress, no_progress, read_lines
from cacheproof.conformance.traces.importers import Reading
from cacheproof.conformance.traces.importers.importer import Requests
from cacheproof.conformance.traces.importers.signs import NoRecording
from cacheproof.conformance.traces.records import Notes, opening_of, records
from cacheproof.wire.errors import InputError
from cacheproof.wire.exchange import Exchange
from cacheproof.wire.formats.billing import read_response

STDIN = Path("-")
# No log has these suffixes, and such files are slow to read.
_CASSETTE_SUFFIXES = {".yaml", ".yml", ".har", ".zz"}
_SQLITE = b"SQLite format 3\0"


class Recording:
    """One file, which can be read more than once. `notes` are those of the latest reading."""

    def __init__(
        self, path: Path, *, named: bool, usage_only: bool = False, parallel: bool = False
    ) -> None:
        self.path = path
        self.source = "standard input" if path == STDIN else str(path)
        self.named = named
        """The user named this file, and not just a folder above it."""
        self.is_other_file = False
        """Whether the file was found in a folder, and reading has shown that it is no recording."""
        self.notes = Notes()
        self.unrestored: dict[str, type[Requests]] = {}
        """See `Reading.unrestored`."""
        self._usage_only = usage_only
        self.allows_workers = parallel and not self.is_pipe
        self._copy: io.BufferedRandom | None = None

    @property
    def is_pipe(self) -> bool:
        path = self.path
        return path == STDIN or (not path.is_file() and path.exists() and not path.is_dir())

    @property
    def size(self) -> int:
        with suppress(OSError):
            return self.path.stat().st_size
        return 0

    @property
    def problem(self) -> str | None:
        """What could not be read, one place a line."""
        unnamed = self.notes.problem_count - len(self.notes.problems)
        more = [f"and {unnamed:,} more"] if unnamed else []
        return "\n".join(self.notes.problems + more) or None

    def take_findings(self, copy: "Recording") -> None:
        """Take over what a worker process has learnt by reading its copy of this recording."""
        self.is_other_file, self.notes = copy.is_other_file, copy.notes
        self.unrestored = copy.unrestored

    def scan(self, progress: Progress = no_progress) -> Iterator[Exchange]:
        """The file's exchanges. Those of an agent's session still lack their bodies."""
        self.notes, self.unrestored = Notes(), {}
        with self._noting_faults(), self._lines(self.notes, progress) as lines:
            reading = Reading(lines, self.notes, self.path, self.named)
            self.unrestored = reading.unrestored
            for exchange in reading.exchanges(self._usage_only):
                exchange.source = self.source
                exchange.mask_keys()
                read_response(exchange)
                yield exchange

    def log(self) -> str | None:
        """The kind of log that this file in a folder is a piece of, by its first record."""
        if self.named or _CASSETTE_SUFFIXES & set(self.path.suffixes):
            return None
        with self._noting_faults(), self._lines(Notes()) as lines:
            kind = Reading(lines, Notes(), self.path, self.named).kind
            return kind.name if kind.drops and not kind.is_whole_session else None
        return None

    def requests(self, kind: type[Requests]) -> Requests:
        """Read the file again, for the requests of one kind of session."""
        with self._noting_faults(), self._lines(Notes()) as lines:
            opening = opening_of(lines)
            return kind(records(opening, chain(opening, lines), Notes()), set(self.unrestored))
        return kind((), set())

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except NoRecording as error:
            self.is_other_file = not self.named
            self.notes = Notes()
            if self.named:
                self.notes.break_off(str(error))
        except InputError as error:
            self.notes.break_off(str(error))
        except OSError as error:
            self.notes.break_off(error.strerror or str(error))

    @contextmanager
    def _lines(self, notes: Notes, progress: Progress = no_progress) -> Iterator[Iterator[bytes]]:
        if self.is_pipe:
            self._copy = self._copy or _copy_of(self.path)
            raw = io.FileIO(self._copy.fileno(), closefd=False)
            raw.seek(0)
        else:
            raw = io.FileIO(self.path)
        buffered = min(BUFFER_BYTES, os.fstat(raw.fileno()).st_size + io.DEFAULT_BUFFER_SIZE)
        file: io.BufferedReader = io.BufferedReader(raw, buffered)
        with file:
            if self._copy is None and raw.read(len(_SQLITE)) == _SQLITE:
                from cacheproof.conformance.traces.importers.agents.opencode import lines_in

                yield lines_in(self.path)
                progress(self.size)
            else:
                raw.seek(0)
                yield read_lines(file, notes.remarks, progress)


def _copy_of(pipe: Path) -> io.BufferedRandom:
    """A temporary copy of the pipe's content.

    A pipe cannot be read twice. The copy has no name, and is gone when the process ends.
    """
    import tempfile  # It is slow to import, and few runs read a pipe.

    copy = tempfile.TemporaryFile()  # noqa: SIM115
    with nullcontext(sys.stdin.buffer) if pipe == STDIN else pipe.open("rb") as source:
        shutil.copyfileobj(source, copy)
    copy.flush()
    return copy
