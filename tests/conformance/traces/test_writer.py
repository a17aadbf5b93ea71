import json
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec import Raw

from cacheproof.conformance.traces import Recordings, TraceWriter, read_exchanges
from cacheproof.wire.errors import InputError
from cacheproof.wire.exchange import Exchange, Response
from tests.conformance.traces.helpers import BETA, URL, USAGE

FILL_THE_DISK = """
import pathlib, resource, sys
from msgspec import Raw
from cacheproof.conformance.traces import TraceWriter
from cacheproof.wire.exchange import Exchange

resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
with TraceWriter(pathlib.Path(sys.argv[1])) as writer:
    for size in (1, 2000, 3):
        try:
            writer.write(Exchange(url="/", body=Raw(b'["%s"]' % (b" " * size))))
        except OSError:
            print(size)
"""


def test_concurrent_exchanges_are_read_back_whole(tmp_path):
    response = Response(id="msg_1", usage=USAGE)
    exchanges = [
        Exchange(
            ts=n, url=URL, headers=BETA, body={"n": [Raw(b"%d" % n)] * 20_000}, response=response
        )
        for n in range(64)
    ]
    with TraceWriter(tmp_path / "t") as writer, ThreadPoolExecutor(8) as pool:
        list(pool.map(writer.write, exchanges))
    found = sorted(read_exchanges(tmp_path / "t"), key=lambda each: each.ts)
    assert [(e.ts, e.headers, e.body, e.response) for e in found] == [
        (e.ts, e.headers, e.body, e.response) for e in exchanges
    ]


def test_an_earlier_trace_is_replaced_and_made_private_only_by_the_first_write(tmp_path):
    path = tmp_path / "t"
    path.write_text(earlier := json.dumps({"url": URL, "body": {}}))
    path.chmod(0o644)
    with pytest.raises(InputError, match="is there already"):
        TraceWriter(path, overwrite=False)
    with TraceWriter(path) as writer:
        assert path.read_text() == earlier
        writer.write(Exchange(url="/new"))
    assert json.loads(path.read_text())["url"] == "/new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    "content", [b"import anthropic\n", b'{"url": "https://a.test/", "body": 1}', b"\xff\0", b"\n"]
)
def test_no_other_file_is_replaced(tmp_path, content):
    (tmp_path / "mine").write_bytes(content)
    with pytest.raises(InputError, match="is no trace"):
        TraceWriter(tmp_path / "mine")
    assert (tmp_path / "mine").read_bytes() == content


def test_a_write_that_runs_out_of_room_leaves_no_half_line(tmp_path):
    command = [sys.executable, "-B", "-c", FILL_THE_DISK, tmp_path / "t"]
    assert subprocess.check_output(command) == b"2000\n"
    [recording] = Recordings([tmp_path / "t"])
    assert [len(each.text) for each in recording.scan()] == [5, 7]
    assert recording.notes.remarks == []


def test_a_path_that_cannot_be_written(tmp_path):
    with pytest.raises(InputError, match=r"cannot write the trace .*No such file"):
        TraceWriter(tmp_path / "missing" / "t")


def test_no_empty_file_is_left_behind(tmp_path):
    TraceWriter(tmp_path / "new.jsonl").close()
    assert list(tmp_path.iterdir()) == []
