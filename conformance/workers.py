"""Spreads work over the processor's cores."""

import gc
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import cache, partial
from typing import Any, Final, TypeVar

from cacheproof.wire.limits import MB

T = TypeVar("T")
R = TypeVar("R")

_TASK_BYTES = 4 * MB
_MOST_WORKERS = 8
_START_METHOD: Final = "fork" if sys.platform == "linux" else "spawn"
_WORTH_PROCESSES = 4 * MB if _START_METHOD == "fork" else 32 * MB
"""A spawned worker must import cacheproof first."""


def would_help(size: int) -> bool:
    """Whether workers save time on an input of so many bytes, and can be started."""
    return size >= _WORTH_PROCESSES and _can_start()


def are_forked() -> bool:
    """Whether a worker starts as a copy of this process. Otherwise all it needs is pickled."""
    return _START_METHOD == "fork"


def in_order(
    work: Callable[[T], R], items: Sequence[T], sizes: Sequence[int]
) -> Generator[R, None, None]:
    """What `work` makes of each item. Only a few results wait at a time, so memory is bounded."""
    if len(items) < 2 or not would_help(sum(sizes)):
        yield from map(work, items)
        return
    # These are slow to import, and small inputs never need them.
    from concurrent.futures import Future, ProcessPoolExecutor
    from multiprocessing import get_context

    context, count = get_context(_START_METHOD), _count()
    waiting: deque[Future[list[R]]] = deque()
    with ProcessPoolExecutor(count, context, start_worker, (gc.get_threshold()[0],)) as pool:
        for task in _tasks(items, sizes):
            waiting.append(pool.submit(_do, work, task))
            if len(waiting) > 4 * count:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()


def ahead(produce: Callable[[], Iterator[T]]) -> Iterator[T]:
    """What `produce` yields. A worker makes the items from now on, and ends with the iterator."""
    items = _received(produce)
    next(items)
    return items


def begun(work: Callable[[], R], *, in_worker: bool) -> Callable[[], R]:
    """Begin `work` on things as they are now, and give a function that waits for its result.

    Only a fork has those things without the cost of sending them, so elsewhere it is done at once.
    """
    if in_worker and are_forked() and _can_start():
        return cache(partial(next, ahead(lambda: iter([work()]))))
    result = work()
    return lambda: result


def _received(produce: Callable[[], Iterator[Any]]) -> Iterator[Any]:
    """None as soon as the worker runs, and then its items."""
    from multiprocessing import get_context

    context: Any = get_context(_START_METHOD)
    receiver, sender = context.Pipe()  # A two-way pipe is a socket, which holds more.
    arguments = produce, sender, gc.get_threshold()[0]
    worker = context.Process(target=_send_all, args=arguments, daemon=True)
    worker.start()
    sender.close()  # Now the pipe ends if the worker does.
    try:
        yield None
        while (item := receiver.recv()) is not None:
            if isinstance(item, Exception):
                raise item
            yield item
    except EOFError:
        raise RuntimeError("a worker process ended before its work did") from None
    finally:
        worker.kill()
        worker.join()
        receiver.close()


def _send_all(produce: Callable[[], Iterator[object]], sender: Any, gc_threshold: int) -> None:
    start_worker(gc_threshold)
    try:
        for item in produce():
            sender.send(item)
    except Exception as error:
        sender.send(error)
    sender.send(None)


def _can_start() -> bool:
    return _count() > 1 and _is_safe_to_start()


def _is_safe_to_start() -> bool:
    """A fork could inherit a lock that another thread holds. A worker has such a thread too."""
    return threading.active_count() == 1


def _count() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, _MOST_WORKERS)


def _tasks(items: Sequence[T], sizes: Sequence[int]) -> Iterator[Sequence[T]]:
    start = total = 0
    for end, size in enumerate(sizes, 1):
        total += size
        if total >= _TASK_BYTES or end == len(items):
            yield items[start:end]
            start, total = end, 0


def start_worker(gc_threshold: int) -> None:
    """The initializer of a pool's process, which then ends with its parent."""
    gc.set_threshold(gc_threshold)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent takes Ctrl-C, and ends its workers.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """Make this worker exit when its parent does.

    A worker would wait for ever on a parent that was killed.
    """
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _do(work: Callable[[T], R], task: Sequence[T]) -> list[R]:
    return list(map(work, task))
