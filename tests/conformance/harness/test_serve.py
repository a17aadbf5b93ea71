import re
import signal
import socket

import httpx

from cacheproof.wire.formats.requests import write_request
from tests.conformance.harness.helpers import finish, start
from tests.fakes.helpers import talk


def serve(folder):
    process = start(folder, "serve", "--port", 0, "--format", "json")
    return process, re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]


def test_it_shows_how_to_connect_and_gives_its_verdict_when_stopped(tmp_path):
    process, url = serve(tmp_path)
    try:
        for turns in (1, 2):
            request = write_request("anthropic-messages", talk(turns=turns))
            httpx.post(f"{url}/v1/messages", json=request).raise_for_status()
            httpx.post(f"{url}/_clock?advance=360").raise_for_status()
    finally:
        process.send_signal(signal.SIGINT)
    status, trace, _ = finish(process)
    assert (status, [each["predicted"]["read"] for each in trace["requests"]]) == (0, [0, 0])
    assert [finding["severity"] for finding in trace["findings"]] == ["warning"]


def test_an_empty_run_never_passes(tmp_path):
    process, _ = serve(tmp_path)
    process.terminate()
    assert finish(process)[0] == 2


def test_a_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        status, _, err = finish(start(tmp_path, "serve", "--port", port))
    assert status == 2
    assert str(port) in err
