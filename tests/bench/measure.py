"""Timing processes and servers. Each gets a bare environment and a scratch home."""

import http.client
import os
import socket
import statistics
import subprocess
import time
from contextlib import ExitStack, contextmanager
from typing import NamedTuple


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes


def start(command, folder, **options):
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    return subprocess.Popen(list(map(str, command)), cwd=folder, env=environment, **options)


def run(command, folder):
    began = time.perf_counter()
    process = start(command, folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    output = process.stdout.read()
    usage = os.wait4(process.pid, 0)[2]
    return Run(time.perf_counter() - began, usage.ru_maxrss / 1024, output)


def best(commands, folder, rounds):
    """The quickest run of each. They take turns, so that a busy spell slows them all alike."""
    runs = [[run(command, folder) for command in commands] for _ in range(rounds)]
    return [min(column) for column in zip(*runs, strict=True)]


@contextmanager
def connected(command, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = start([*command, port], folder, **quiet)
    try:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        for _ in range(600):
            try:
                connection.connect()
                break
            except ConnectionError:
                time.sleep(0.05)
        yield connection
    finally:
        process.terminate()
        process.wait()


def latencies(commands, bodies, folder, warm_up):
    """For each server, its median seconds a request and its last reply. They take turns too."""
    headers = {"content-type": "application/json", "anthropic-version": "2023-06-01"}
    with ExitStack() as stack:
        connections = [stack.enter_context(connected(command, folder)) for command in commands]
        times, replies = [[] for _ in commands], [b""] * len(commands)
        for body in bodies:
            for n, connection in enumerate(connections):
                began = time.perf_counter()
                connection.request("POST", "/v1/messages", body, headers)
                response = connection.getresponse()
                replies[n] = response.read()
                times[n].append(time.perf_counter() - began)
                assert response.status == 200, (commands[n], replies[n])
    return [statistics.median(column[warm_up:]) for column in times], replies
