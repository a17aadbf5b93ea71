"""Spreads work over the processor's cores."""

import gc
import os
import signal
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, Final, Generic, TypeVar

from cacheproof.wire.limits import MB

T = TypeVar("T")
R = TypeVar("R")

_TASK_BYTES = 4 * MB
_MOST_WORKERS = 8
_START_METHOD: Final = "fork" if sys.platform == "linux" else "spawn"
_WORTH_PROCESSES = 4 * MB if _START_METHOD == "fork" else 32 * MB
"""A spawned worker must import cacheproof first."""
_KILLED = "a worker process was ended before it was done, perhaps for lack of memory"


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


class Worker(Generic[T]):
    """A process that makes the items of `produce`, from now on. They can be iterated over once.

    It ends with the iteration, or when it is dropped.
    """

    def __init__(self, produce: Callable[[], Iterable[T]]) -> None:
        from multiprocessing import get_context

        context: Any = get_context(_START_METHOD)
        self._receiver, sender = context.Pipe()  # A two-way pipe is a socket, which holds more.
        arguments = produce, sender, gc.get_threshold()[0]
        process = context.Process(target=_send_all, args=arguments, daemon=True)
        process.start()
        sender.close()  # Now the pipe ends if the worker does.
        self._end = weakref.finalize(self, _end, process, self._receiver)

    def __iter__(self) -> Iterator[T]:
        try:
            while (item := self._next()) is not None:
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            # Through its traceback, an error that this frame held would keep its callers' memory.
            item = None
            self._end()

    def _next(self) -> Any:
        try:
            return self._receiver.recv()
        except (EOFError, OSError):
            raise ChildProcessError(_KILLED) from None


def begun(work: Callable[[], R], *, in_worker: bool) -> Callable[[], R]:
    """Begin `work` on things as they are now, and give a function that waits for its result.

    Only a fork has those things without the cost of sending them, so elsewhere it is done at once.
    """
    if not (in_worker and are_forked() and _can_start()):
        result = work()
        return lambda: result
    worker = Worker(lambda: [work()])

    @cache
    def waited_for() -> R:
        [result] = worker
        return result

    return waited_for


def _end(process: Any, receiver: Any) -> None:
    process.kill()
    process.join()
    receiver.close()


def _send_all(produce: Callable[[], Iterable[object]], sender: Any, gc_threshold: int) -> None:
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
    """A fork could inherit a lock that another thread holds.

    Each worker has a thread that watches its parent, so it starts no worker itself.
    """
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
