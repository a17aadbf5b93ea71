"""The values in a file, whether it holds JSON lines, whole JSON documents, CSV or YAML."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from cacheproof.conformance.traces.files import is_blank, numbered_lines, whole
from cacheproof.wire import limits
from cacheproof.wire.codecs.json import mend_surrogates, parse
from cacheproof.wire.errors import InputError

FileRecord = tuple[str, Any]
"""Where a value stands, such as `line 7`, and the value."""

_NAMED_PROBLEMS = 10
_YAML_CASSETTE = re.compile(
    rb"^(?:http_)?interactions:|^requests:\s+- +(?:body|method|[&!]\S)|^log:\s+(?:_|creator)"
    rb"|^when:\s+(?:path|method|scheme|host|body|header):",
    re.MULTILINE,
)
_CSV_HEADER = re.compile(rb'(?:[\w" ]*,)+"?(?:start_?time|request_created_at)\b', re.IGNORECASE)
_OPENS_DOCUMENT = re.compile(rb"\s*(?:\{|\[\s*[{\[\]])")
# CloudWatch's export to S3 puts a time before each line.
_OPENS_LINE = re.compile(rb'(\d{4}-\d\d-\d\dT\S+ )?\{\s*"')
_SPACE = re.compile(r"[\s\ufeff\0]*")


class Notes(Struct):
    """What reading a file has shown."""

    log: str | None = None
    """The kind of log that it is a piece of."""
    remarks: list[str] = []
    """What the verdict can do without, such as a last line that a crash cut off."""
    problems: list[str] = []
    """The first few places that could not be read, each with the cause."""
    problem_count: int = 0

    def add_problem(self, problem: str) -> None:
        self.problem_count += 1
        if len(self.problems) < _NAMED_PROBLEMS:
            self.problems.append(problem)

    def add_remark(self, remark: str) -> None:
        if remark not in self.remarks:
            self.remarks.append(remark)


def records(opening: list[bytes], lines: Iterable[bytes], notes: Notes) -> Iterator[FileRecord]:
    """`opening` has the first few of `lines`, which show how the file is laid out."""
    head = b"".join(opening)
    filled = [line for line in opening if not is_blank(line)]
    has_json_lines = any(map(_OPENS_LINE.match, filled[1:]))
    if _OPENS_DOCUMENT.match(head):
        spans_lines = filled[0].rstrip().endswith((b"{", b"[")) or filled[0].startswith(b"[")
        is_document = spans_lines or not has_json_lines
        found = _json_documents(whole(lines)) if is_document else json_lines(lines, notes)
    elif _YAML_CASSETTE.search(head):
        from cacheproof.conformance.traces.yaml import load_documents  # PyYAML is slow to import.

        found = (("", document) for document in load_documents(whole(lines)) if document)
    elif _CSV_HEADER.match(b"," + head):
        found = _csv_rows(lines, notes)
    elif has_json_lines or _OPENS_LINE.match(head):
        found = json_lines(lines, notes)
    else:
        return
    for place, value in found:
        yield from _unwrapped(place, value)


def _parse_line(line: bytes) -> Any:
    try:
        return parse(line)
    except msgspec.DecodeError:
        with suppress(ValueError, RecursionError):  # Python's loggers write NaN and Infinity.
            return json.loads(mend_surrogates(line).decode())
        raise


def json_lines(
    lines: Iterable[bytes], notes: Notes, decode: Callable[[bytes], Any] = _parse_line
) -> Iterator[FileRecord]:
    """A line that cannot be decoded is noted, and the others are still read."""
    numbered = numbered_lines(lines)
    following = next(numbered, None)
    has_read_any = False
    while following:
        (number, line), following = following, next(numbered, None)
        if opening := _OPENS_LINE.match(line):
            line = line.removeprefix(opening[1] or b"")
        try:
            limits.check_values(line, limits.JSON_VALUES)
            value = decode(line)
        except (msgspec.DecodeError, InputError) as error:
            is_malformed = isinstance(error, msgspec.DecodeError) and line.startswith(b"{")
            is_cut = is_malformed and not line.rstrip().endswith(b"}")
            is_last = has_read_any and not following
            if is_last and (is_cut or (is_malformed and not line.endswith(b"\n"))):
                notes.add_remark(f"Line {number}, the last, is cut off and was left out.")
            else:
                notes.add_problem(f"line {number}: {'JSON is truncated' if is_cut else error}")
        else:
            has_read_any = True
            yield f"line {number}", value


def _json_documents(data: bytes) -> Iterator[FileRecord]:
    """One document, or several in a row, as `jq` and Firehose write them."""
    limits.check_values(data, limits.JSON_VALUES)
    try:
        text, decoder = mend_surrogates(data).decode(), json.JSONDecoder()
        start, line = _skip_space(text, 0), 1
        while start < len(text):
            value, end = decoder.raw_decode(text, start)
            following = _skip_space(text, end)
            is_alone = line == 1 and following == len(text)
            yield "" if is_alone else f"line {line}", value
            line += text.count("\n", start, following)
            start = following
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: JSON is malformed: {error.msg}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line}: JSON is not valid UTF-8") from None
    except ValueError:
        raise InputError("JSON holds a number that is too long") from None
    except RecursionError:
        raise InputError("JSON is nested too deeply") from None


def _skip_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start


def _csv_rows(lines: Iterable[bytes], notes: Notes) -> Iterator[FileRecord]:
    csv.field_size_limit(limits.LINE_BYTES)
    rows = csv.DictReader((line.decode(errors="replace") for line in lines), strict=True)
    try:
        for row in rows:
            if None in row or None in row.values():
                notes.add_problem(f"line {rows.line_num}: its columns are not those of the header")
            elif any(row.values()):
                yield f"line {rows.line_num}", row
    except csv.Error as error:
        raise InputError(f"line {rows.line_num}: CSV is malformed: {error}") from None


def _unwrapped(place: str, value: Any) -> Iterator[FileRecord]:
    """The rows of an array, or of a page that a log's API gave."""
    match value:
        case (
            list(rows)
            | {"data": list(rows)}
            | {"logEvents": list(rows)}
            | {"events": [{"message": _}, *_] as rows}
        ):
            for number, row in enumerate(rows, 1):
                yield f"{place}, row {number}".removeprefix(", "), row
        case _:
            yield place, value
