"""Past a limit a recording is refused by name. The sizes are scaled down to keep this quick."""

import gzip

import pytest

from cacheproof.wire import limits
from cacheproof.wire.errors import InputError
from tests.conformance.traces.helpers import COMPRESSORS, LINE, URL, har, jsonl, read, vcr

SPACES = b" " * (3 * limits.MB)
ALIASES = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
DEEP = "[" * 100_000 + "]" * 100_000
PAST_A_LIMIT = {
    "long-line": (gzip.compress(jsonl(LINE).encode() + SPACES), "line 2: longer than 1 MB"),
    "blank-lines": (gzip.compress(jsonl(LINE).encode() + b"\n" * limits.MB), "blank lines"),
    "large-har": (gzip.compress(har().encode() + SPACES), "larger than 1 MB"),
    "many-values": (jsonl(LINE | {"headers": [[]] * 20_000}), "line 1: .*commas, brackets"),
    "many-har-values": (har(more=[[]] * 20_000, indent=None), "commas, brackets"),
    "aliases": (f"{vcr()}a0: &a0 x\n{ALIASES}", r"line \d+: .*aliases expanded"),
    "deep-yaml": (f"interactions:\n{'- ' * 9_000}", "line 2: .*nest"),
    "deep-trace": (f'{{"url": "{URL}", "body": {DEEP}}}', "line 1: .*nested too deeply"),
    "deep-har": (f'{{"log": {{"entries": {DEEP}}}}}', "nested too deeply"),
    **{
        f"{name}-reply": (
            vcr(response={"headers": {"content-encoding": name}, "body": pack(SPACES)}),
            "interaction 0: the body is larger than",
        )
        for name, pack in COMPRESSORS.items()
    },
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_recording_past_a_limit_is_refused(tmp_path, monkeypatch, name):
    for size in ("LINE_BYTES", "DOCUMENT_BYTES", "BODY_BYTES"):
        monkeypatch.setattr(limits, size, limits.MB)
    if name.startswith("many"):
        monkeypatch.setattr(limits, "JSON_VALUES", 10_000)
    content, message = PAST_A_LIMIT[name]
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
