"""The one doorway to machine code. It checks every array that passes."""

import ctypes
import os
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dynnet.data.records import FLOAT
from dynnet.engine.emitter.code import CACHE_LINE, Code
from dynnet.engine.emitter.machine import WORKING_ARRAYS, Target, compile_code, current_target
from dynnet.engine.jobs import Jobs
from dynnet.engine.threads import run_shares, thread_count

NO_HISTORY = np.empty(CACHE_LINE)
FIRST = ctypes.c_int64(0)  # A share or a seat, which needs no converting at each call.
KEPT_HISTORY = 1 << 24  # The most doubles that a thread keeps for its next call.
GUARD = 64  # elements on either side of an array
GUARD_BITS = 0x7FF8_0000_DEAD_BEEF  # As a double it is NaN, so reading it shows too.

# glibc gives freed memory back to the system, until it has once freed a block this large. Mapping
# its working memory afresh would add up to a half to each call's time.
np.empty(1 << 21)

_kept = threading.local()


class Settings(NamedTuple):
    """How kernels are made. Tests set DYNNET_CPU and DYNNET_GUARD to vary it."""

    target: Target
    guarded: bool

    @classmethod
    def current(cls) -> "Settings":
        return cls(current_target(), os.environ.get("DYNNET_GUARD") == "1")


class Kernel:
    """A compiled sweep. It keeps nothing between calls, so any number of threads may share it."""

    def __init__(self, code: Code, lanes: int, settings: Settings) -> None:
        self._function = compile_code(code, settings.target)
        self._guarded, self._lanes = settings.guarded, lanes
        self._arguments = [(name, *argument) for name, argument in code.arguments.items()]
        self.columns = {name: argument.columns for name, argument in code.arguments.items()}
        self._tables = np.concatenate([[], *code.tables]).astype(np.int32)
        (self._scratch_size, _), (self._history_size, self.history_per_row) = code.working_sizes()
        self.positions = np.concatenate([np.empty(0, np.intp), *code.packed])

    def pack(self, values: np.ndarray) -> np.ndarray:
        """A network's values, with a zero after them, in the order that this kernel reads them."""
        spare = np.empty(len(self.positions) + CACHE_LINE)
        start = -(spare.ctypes.data // FLOAT.itemsize) % CACHE_LINE
        return values.take(self.positions, out=spare[start : start - CACHE_LINE], mode="wrap")

    def bind(
        self, jobs: Jobs, weights: np.ndarray, arrays: Mapping[str, np.ndarray]
    ) -> Callable[[], None]:
        """The call that runs the jobs on these arrays. It keeps them alive, and may be repeated.

        If the kernel has a history, only the thread that bound it may make the call.
        """
        if jobs.lanes != self._lanes or len(weights) != len(self.positions):
            raise ValueError("these jobs or weights were made for another kernel")
        threads = 1 if jobs.shares == 1 else min(jobs.shares, thread_count())
        scratch, history = np.empty((threads, self._scratch_size)), NO_HISTORY
        if self.history_per_row:
            history = _history(threads * (self._history_size + self.history_per_row * jobs.longest))
        given = [scratch, history, jobs.header, jobs.table, weights, self._tables]
        for name, columns, rows, written in self._arguments:
            array = arrays[name]
            shape, flags = array.shape, array.flags
            if not (
                (array.dtype is FLOAT or array.dtype == FLOAT)
                and len(shape) == 2
                and shape[1] == columns
                and shape[0] >= jobs.needs[rows]
                and (flags.carray if written else flags.c_contiguous and flags.aligned)
            ):
                raise ValueError(
                    f"{name} must be a C-contiguous float64 array of {columns} columns that "
                    f"covers the jobs, not {array.dtype} of shape {shape}"
                )
            given.append(array)
        if self._guarded:
            return partial(_call_guarded, self._function, given, jobs.shares, threads)
        if jobs.shares == 1:
            return partial(self._function, tuple(given), FIRST, FIRST)
        return partial(run_shares, self._function, tuple(given), jobs.shares, threads)


def _history(size: int) -> np.ndarray:
    """Memory for BPTT's record of a run. It is often too large for the allocator to keep."""
    memory = getattr(_kept, "history", NO_HISTORY)
    if len(memory) < size:
        memory = np.empty(size)
        if size <= KEPT_HISTORY:
            _kept.history = memory
    return memory[:size]


def _call_guarded(function: Any, arrays: list[np.ndarray], shares: int, threads: int) -> None:
    """Run on copies that lie between guard values, and fail if one of those changed."""
    fenced = []
    for number, array in enumerate(arrays):
        bits = np.full(array.size + 2 * GUARD, GUARD_BITS).astype(f"i{array.itemsize}")
        if number >= len(WORKING_ARRAYS):  # Working memory starts as guard values too.
            bits[GUARD:-GUARD] = array.reshape(-1).view(bits.dtype)
        fenced.append((bits, bits.copy()))
    run_shares(function, tuple(bits[GUARD:] for bits, _ in fenced), shares, threads)
    for number, (array, (bits, before)) in enumerate(zip(arrays, fenced, strict=True)):
        changed = np.flatnonzero(bits != before) - GUARD
        if changed.size and not 0 <= changed[0] <= changed[-1] < array.size:
            raise AssertionError(f"a kernel wrote outside its array number {number}")
        if changed.size:
            array.reshape(-1).view(bits.dtype)[changed] = bits[changed + GUARD]
