"""The telemetry file: JSON Lines that any number of processes may append to."""

import logging
import os
from pathlib import Path

import msgspec

from cacheproof.engine.telemetry.usage import UsageLedger
from cacheproof.wire.codecs.json import Json

TELEMETRY_VERSION = 1

log = logging.getLogger("cacheproof.engine")


def owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class LogFile:
    """A file of lines that never makes its writer fail. None stands for no file."""

    def __init__(self, path: str | None) -> None:
        # Unlike Path's method, this does not raise for an unknown user.
        self.path = Path(os.path.expanduser(path)) if path else None  # noqa: PTH111
        self._failing = False

    def append(self, lines: bytes) -> None:
        if self.path is None or not lines:
            return
        try:
            if not self.path.parent.is_dir():
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with open(self.path, "a+b", buffering=0, opener=owner_only) as file:
                if file.seekable() and file.tell():
                    # A line cut off by a crash or a full disk must not take the next one with it.
                    file.seek(-1, os.SEEK_END)
                    lines = lines if file.read(1) == b"\n" else b"\n" + lines
                file.write(lines)  # One write in append mode does not interleave with another.
            self._failing = False
        except (OSError, ValueError) as error:
            if not self._failing:
                log.warning("cannot write %s: %s", self.path, error)
            self._failing = True


def stamped(events: list[Json], sid: str | None, now_ms: int) -> bytes:
    stamp = {"v": TELEMETRY_VERSION, "sid": sid, "ts": now_ms}
    records = ({"kind": event["kind"]} | stamp | event for event in events)
    return b"".join(msgspec.json.encode(record) + b"\n" for record in records)


class _Totals(msgspec.Struct):
    read: int = 0
    write: int = 0


class _Usage(msgspec.Struct, tag_field="kind", tag="usage", rename="camel"):
    sid: str
    ts: int
    cumulative: _Totals
    cursor: str | None = None
    watermark: int | msgspec.UnsetType | None = msgspec.UNSET
    usage_samples: int = 0


def stored_ledger(path: Path | None, sid: str) -> UsageLedger:
    """Where the session's last `usage` record left off. Raises OSError if that is unknowable."""
    ledger, name = UsageLedger(), msgspec.json.encode(sid)
    if path is None or not path.is_file():
        return ledger
    with path.open("rb") as lines:
        for line in lines:
            try:
                last = msgspec.json.decode(line, type=_Usage) if name in line else None
            except msgspec.DecodeError:
                continue  # another kind of record, or half of one
            if last and last.sid == sid:
                # OpenCode's plugin stores no watermark, but counted nothing later than its record.
                watermark = last.ts if last.watermark is msgspec.UNSET else last.watermark
                totals = last.cumulative
                ledger = UsageLedger(
                    last.cursor, watermark, totals.read, totals.write, last.usage_samples
                )
    return ledger
