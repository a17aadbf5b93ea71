import threading
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from cacheproof.conformance.harness.proxy import Proxy
from cacheproof.conformance.harness.recorder import Recorder
from cacheproof.conformance.harness.replay import replay
from cacheproof.conformance.harness.upstream import Upstream
from cacheproof.fakes.cache.rulebook import Rulebook
from cacheproof.fakes.cache.simulation import Simulation
from cacheproof.fakes.loopback import listen

KEY = "sk-test-0123456789abcdefghij"
SYSTEM = "You are a careful assistant. " * 400


def chat(*texts, system=SYSTEM, **fields):
    roles = ("user", "assistant")
    turns = [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]
    return {
        "model": "gpt-5.6",
        "messages": [{"role": "system", "content": system}, *turns],
    } | fields


@contextmanager
def proxying(url, path, prepare=None):
    """Everything has been recorded once the block has ended."""
    upstream, calls, problems = Upstream(url), [], []
    recorder = Recorder(str(path), on_problem=problems.append)
    record = partial(replay, recorder, Simulation(Rulebook()), lambda *call: calls.append(call))
    with (
        listen(0) as listener,
        recorder.saving(path),
        Proxy(upstream, listener, record, prepare) as proxy,
    ):
        yield SimpleNamespace(url=proxy.url, calls=calls, problems=problems, trace=recorder.trace)


@contextmanager
def upstream_that(answers):
    """A server that is not ours. `answers(handler)` finds the request's body in `handler.body`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
            answers(self)

        do_GET = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
