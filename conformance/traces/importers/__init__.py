"""Tells by a file's first records what kind of recording it is, and has that kind read it."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, count, islice
from pathlib import Path

from cacheproof.conformance.traces.files import is_blank
from cacheproof.conformance.traces.importers import jsonl
from cacheproof.conformance.traces.importers.importer import Importer
from cacheproof.conformance.traces.records import FileRecord, Notes, json_lines, records
from cacheproof.conformance.traces.suffixes import promises_recording
from cacheproof.wire import limits
from cacheproof.wire.errors import InputError
from cacheproof.wire.exchange import Exchange

TRACE = Importer("trace", lambda record: True, lambda notes: jsonl.read)

_SAMPLE = 50
"""The records that are looked at to tell a file's kind."""
_OPENING_BYTES = 64 * 1024
_MITMPROXY_DUMP = re.compile(rb"\d+:\d+:[a-z_]+[;,]")
_LFS_POINTER = b"version https://git-lfs"
# A file that matches this but cannot be parsed is a broken recording, not some other kind of file.
_TELLTALE = re.compile(
    rb'"log"\s*:\s*\{[^}]*"(?:entries|creator)"\s*:|"(?:http_)?interactions"\s*:\s*\['
    rb"|^(?:http_)?interactions:|^requests:|^when:|^log:"
    rb'|"(?:resourceSpans|ModelInvocationLog|request_created_at|call_type|provided_model_name)\\?"'
    rb'|\A\{\s*"request"\s*:\s*\{\s*"method"',
    re.MULTILINE,
)


class NoRecording(InputError):
    """The file is something else, as opposed to a broken recording."""

    def __init__(self) -> None:
        super().__init__("it is no trace (one JSON object a line), known log, HAR file or cassette")


def read(lines: Iterator[bytes], notes: Notes, path: Path, named: bool) -> Iterator[Exchange]:
    """A bad record is noted and left out. InputError means that no more can be read."""
    opening = _opening(lines)
    _refuse_stand_ins(opening, path, named)
    lines = chain(opening, lines)
    if jsonl.recognises(opening):
        importer, found = TRACE, json_lines(lines, notes, jsonl.decode_line)
    else:
        importer, found = _recognise(opening, records(opening, lines, notes), notes, path, named)
    if importer.drops:
        notes.add_remark(f"Read as {importer.name}. {importer.drops}")
        notes.log = None if importer.is_whole_session else importer.name
    reader, positions = importer.reader(notes), count()
    for place, record in _parts(importer, found):
        try:
            for exchange in reader(record):
                exchange.place = place
                if importer.drops:
                    exchange.origin = exchange.origin or importer.name
                else:
                    exchange.index = next(positions)
                yield exchange
        except InputError as error:
            notes.add_problem(f"{place or 'line 1'}: {error}")
        except RecursionError:
            notes.add_problem(f"{place or 'line 1'}: it is nested too deeply")


def _opening(lines: Iterator[bytes]) -> list[bytes]:
    """Enough lines to tell the layout by: two that are not blank, and more if they are short."""
    opening, size, filled = [], 0, 0
    for line in islice(lines, limits.BLANK_LINES):
        opening.append(line)
        size += len(line)
        filled += 0 if is_blank(line) else 1
        if size > _OPENING_BYTES and filled >= 2:
            break
    return opening


def _refuse_stand_ins(opening: list[bytes], path: Path, named: bool) -> None:
    """Files that stand where a recording should be. To pass over them could hide a break."""
    is_empty = all(map(is_blank, opening))
    is_expected = named or promises_recording(path)
    if not is_expected and (is_empty or opening[0].startswith(_LFS_POINTER)):
        raise NoRecording
    if is_empty:
        raise InputError("it is empty")
    if opening[0].startswith(_LFS_POINTER):
        raise InputError("it is a Git LFS pointer; `git lfs pull` fetches the recording")
    if _MITMPROXY_DUMP.match(opening[0]):
        export = f"mitmdump -nr {path} --set hardump=out.har"
        raise InputError(f"it is mitmproxy's own dump; `{export}` makes a HAR file of it")


def _recognise(
    opening: list[bytes], found: Iterator[FileRecord], notes: Notes, path: Path, named: bool
) -> tuple[Importer, Iterator[FileRecord]]:
    from cacheproof.conformance.traces.importers.kinds import IMPORTERS  # A trace needs none.

    head = b"".join(opening)[:_OPENING_BYTES]
    is_expected = named or ".har" in path.suffixes or _TELLTALE.search(head)
    sample = []
    try:
        for place, record in islice(found, _SAMPLE):
            sample.append((place, record))
            for importer in IMPORTERS:
                if importer.recognises(record):
                    return importer, chain(sample, found)
    except InputError:
        if is_expected:
            raise
    if is_expected and notes.problems:
        raise InputError("no known kind of recording")
    if named and sample:
        jsonl.explain(sample[0])
    raise NoRecording


def _parts(importer: Importer, found: Iterable[FileRecord]) -> Iterator[FileRecord]:
    if importer.parts is None:
        return iter(found)
    noun, parts_in = importer.parts
    parts = (part for _, record in found for part in parts_in(record))
    return ((f"{noun} {number}", part) for number, part in enumerate(parts))
