"""Running kernels on all cores. They release the GIL, so threads are enough."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from dynnet.engine.emitter.crew import Board, crew

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Mode(threading.local):
    single = False


_mode = _Mode()


@cache
def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_count() -> int:
    """The threads that the engine may use for this thread's work."""
    return 1 if _mode.single else core_count()


def planned_threads() -> int:
    """The threads to cut work up for. It is the same on every machine, so that results are too."""
    return 1 if _mode.single else 2


@contextmanager
def single_thread() -> Iterator[None]:
    """Within the block, the engine does this thread's work on this thread alone."""
    before, _mode.single = _mode.single, True
    try:
        yield
    finally:
        _mode.single = before


@cache
def _helpers() -> tuple[ThreadPoolExecutor, Board]:
    return ThreadPoolExecutor(core_count(), "dynnet"), Board()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)  # A child inherits no threads.


def _start(task: Callable[[], None], count: int) -> list[Future[None]]:
    """Give the task to so many helpers. None starts once Python has begun to exit."""
    (pool, _), started = _helpers(), []
    with suppress(RuntimeError):
        for _ in range(count):
            started.append(pool.submit(task))
    return started


def run_shares(kernel: Any, arrays: tuple[np.ndarray, ...], shares: int, threads: int) -> None:
    """Call a kernel for each share, on so many threads at most. This one is among them."""
    if threads == 1:
        for share in range(shares):
            kernel(arrays, share, 0)
        return
    (_, board), (lead, serve) = _helpers(), crew()
    if (asleep := threads - 1 - board.awake) > 0:
        _start(partial(serve, board), asleep)
    lead(board, kernel, arrays, shares, threads - 1)


def in_pipeline(
    items: Iterable[Item],
    count: int,
    work: Callable[[Item], Result],
    take: Callable[[Result], None],
) -> None:
    """take(work(item)) for each of `count` items. They are made and taken in order, singly.

    The calling thread works too, and so it answers Ctrl-C.
    """
    threads = max(1, min(count, thread_count()))
    numbered, making, taking = enumerate(items), threading.Lock(), threading.Lock()
    room = threading.Semaphore(threads + 1)  # Results must not pile up behind a stalled thread.
    finished: dict[int, Result] = {}
    taken, is_over = 0, False

    def take_part() -> None:
        nonlocal taken, is_over
        try:
            while room.acquire() and not is_over:
                with making:
                    following = next(numbered, None)
                if following is None:
                    return
                number, item = following
                finished[number] = work(item)
                with taking:
                    while taken in finished:
                        take(finished.pop(taken))
                        taken += 1
                        room.release()
        finally:
            is_over = True  # After an error, the other threads stop too.
            room.release(threads)

    helpers = _start(take_part, threads - 1)
    take_part()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
