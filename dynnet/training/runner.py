"""Independent tasks on local threads, or on any `concurrent.futures.Executor`.

A task runs with one thread of its own and one of BLAS's wherever it is, so its result doesn't
depend on where that is.
"""

import pickle
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (Its BLAS must be loaded before it can be limited.)
from threadpoolctl import ThreadpoolController

from dynnet.engine.threads import core_count, single_thread
from dynnet.errors import ModelError
from dynnet.model.transfers import Transfer, adopt_transfers, registered_transfers

INTERRUPTED = "interrupted"
TIME_LIMIT = "time limit"

Progress = Callable[[float, str], None]  # Given the fraction done, and a line of text.
Result = TypeVar("Result")


@dataclass(frozen=True)
class _Orders:
    """When the work on this thread has to end."""

    deadline: float = float("inf")
    interrupt: threading.Event = field(default_factory=threading.Event)
    in_task: bool = False


_orders: ContextVar[_Orders | None] = ContextVar("orders", default=None)


def stop_requested() -> str | None:
    """Why the running task should return its best result now, if it should."""
    if orders := _orders.get():
        if orders.interrupt.is_set():
            return INTERRUPTED
        if time.time() >= orders.deadline:
            return TIME_LIMIT
    return None


def interrupt() -> None:
    """Ask all the work in the enclosing `limited` block to stop, as Ctrl-C does."""
    if orders := _orders.get():
        orders.interrupt.set()


@contextmanager
def limited(seconds: float | None) -> Iterator[None]:
    """Run a block against the clock. Ctrl-C inside `run_tasks` asks the whole block to stop."""
    outer = _orders.get() or _Orders()
    deadline = outer.deadline if seconds is None else min(outer.deadline, time.time() + seconds)
    with _following(_Orders(deadline, outer.interrupt, outer.in_task)):
        yield


@contextmanager
def inline() -> Iterator[None]:
    """Work on this thread, with the engine's threads. Ctrl-C ends the block, and asks to stop."""
    try:
        with _one_blas_thread:
            yield
    except KeyboardInterrupt:
        interrupt()


def run_tasks(
    tasks: Sequence[Callable[[], Result]],
    executor: futures.Executor | None = None,
    waiting: Callable[[int], None] | None = None,
) -> list[Result | None]:
    """Each task's result, in order. With an executor, tasks and results must pickle.

    Tasks are expected to poll `stop_requested`. One that a time limit or Ctrl-C kept from
    running gives None; the first always runs. `waiting(tasks done)` is called now and then.
    Tasks started from inside a task run in turn on its thread.
    """
    orders = _orders.get() or _Orders()
    if executor is None and orders.in_task:
        return [None if index and stop_requested() else task() for index, task in enumerate(tasks)]

    if executor is not None and not hasattr(executor, "submit"):
        raise ModelError(f"executor is {executor!r}. Give a concurrent.futures.Executor, or None.")

    with ExitStack() as stack:
        if executor is None:
            executor = stack.enter_context(futures.ThreadPoolExecutor(core_count()))
        local = isinstance(executor, futures.ThreadPoolExecutor)
        event = orders.interrupt if local else None
        jobs: list[futures.Future[Result | None]] = []
        try:
            for index, task in enumerate(tasks):
                sent = task if local else _Parcel(registered_transfers(), pickle.dumps(task))
                jobs.append(executor.submit(_run, sent, index == 0, orders.deadline, event))
            while pending := futures.wait(jobs, 0.1, futures.FIRST_EXCEPTION).not_done:
                for job in set(jobs) - pending:
                    job.result()
                if waiting is not None:
                    waiting(len(jobs) - len(pending))
        except BaseException as error:
            orders.interrupt.set()
            if not local:
                for job in jobs:
                    job.cancel()
            if not isinstance(error, KeyboardInterrupt):
                raise
            # Threads here hand in their best so far. Work elsewhere can't be told to.
            futures.wait(jobs, None if local else 0)
            finished = [job.done() and not job.cancelled() and not job.exception() for job in jobs]
            results = [job.result() if ok else None for job, ok in zip(jobs, finished, strict=True)]
            return results + [None] * (len(tasks) - len(jobs))
        return [job.result() for job in jobs]


@dataclass(frozen=True)
class _Parcel:
    """A task for another process, where a network can't be unpickled before its transfers are."""

    transfers: tuple[Transfer, ...]
    task: bytes

    def __call__(self) -> Any:
        adopt_transfers(self.transfers)
        return pickle.loads(self.task)()


def _run(
    task: Callable[[], Result],
    required: bool,
    deadline: float,
    event: threading.Event | None,
) -> Result | None:
    orders = _Orders(deadline, event or threading.Event(), in_task=True)
    with _following(orders), single_thread(), _one_blas_thread:
        return task() if required or not stop_requested() else None


@contextmanager
def _following(orders: _Orders) -> Iterator[None]:
    token = _orders.set(orders)
    try:
        yield
    finally:
        _orders.reset(token)


class _OneBlasThread:
    """The limit holds for the whole process, so only the last thread to leave lifts it."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()
        self._controller = ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._limit.enter_context(self._controller.limit(limits=1, user_api="blas"))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.close()


_one_blas_thread = _OneBlasThread()
