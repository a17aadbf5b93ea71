"""A worker ends when it is no longer wanted, and its faults reach the one who waits for it."""

import gc
import itertools
import multiprocessing
import weakref

import pytest

from cacheproof.conformance import workers
from cacheproof.wire.errors import InputError


@pytest.fixture(autouse=True)
def spawned_without_collection(monkeypatch):
    """A test runner may have threads. `check` and `bill` all but turn the collector off."""
    monkeypatch.setattr(workers, "_START_METHOD", "spawn")
    gc.disable()
    yield
    gc.enable()


def started(produce):
    others = set(multiprocessing.active_children())
    worker = workers.Worker(produce)
    [process] = set(multiprocessing.active_children()) - others
    return worker, process


def test_a_worker_that_is_dropped_ends():
    worker, process = started(itertools.count)
    assert process.is_alive()
    del worker
    assert not process.is_alive()


def test_a_worker_that_is_killed_is_named_as_the_cause():
    worker, process = started(itertools.count)
    process.kill()
    with pytest.raises(ChildProcessError, match="a worker process was ended"):
        sum(worker)


def fails():
    yield 1
    raise InputError("line 2 is bad")


def test_a_workers_error_follows_its_items_and_keeps_nothing_in_memory():
    found, held = [], []

    def use():
        memory = {"that the caller holds"}
        held.append(weakref.ref(memory))
        found.extend(workers.Worker(fails))

    try:
        use()
    except InputError as error:
        found.append(str(error))
    assert (found, held[0]()) == ([1, "line 2 is bad"], None)
