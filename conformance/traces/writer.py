"""Writes a trace that only its owner can read, and that holds whole lines whatever happens."""

import os
import stat
import threading
from pathlib import Path
from typing import Self

from cacheproof.wire.errors import InputError
from cacheproof.wire.exchange import Exchange, trace_line

_OWNER_ONLY = 0o600


class TraceWriter:
    """Safe to share between threads."""

    def __init__(self, path: Path, *, overwrite: bool = True) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._size = 0
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, _OWNER_ONLY)
        except OSError as error:
            raise InputError(f"cannot write the trace {path}: {error.strerror}") from None
        self._file = os.fdopen(descriptor, "ab", buffering=0)
        found = os.fstat(descriptor)
        self._is_file = stat.S_ISREG(found.st_mode)  # It may be a pipe or a device.
        if found.st_size and not overwrite:
            self.close()
            raise InputError(f"{path} is there already; move it away, or name another trace")
        if self._is_file:
            path.chmod(_OWNER_ONLY)
            self._file.truncate(0)

    def write(self, exchange: Exchange) -> None:
        """Raises OSError, as on a full disk, having taken back the part that was written."""
        line = trace_line(exchange)
        with self._lock:
            try:
                written = 0
                while written < len(line):
                    written += self._file.write(line[written:])
            except OSError:
                if self._is_file:
                    self._file.truncate(self._size)
                raise
            self._size += len(line)

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
