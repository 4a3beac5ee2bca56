"""Measuring how soon a run forgets the state that it started from.

At several places in a record, two runs start a little apart in time. The rate at which they close
in is extrapolated, since waiting for them to meet would cost as much as the run-in that is sought.
"""

import math
from functools import lru_cache

import numpy as np

from dynnet.engine.jobs import LANES, Job, Jobs
from dynnet.engine.pieces import Simulate
from dynnet.engine.plan import Plan

FORGOTTEN = 1e-15  # how far a run-in aims to shrink the error of its guess
MET = 10 * FORGOTTEN  # Runs this close differ by rounding alone.
CLOSING = 1e-3  # Runs this close approach each other at a steady rate.
LEAD = 16  # rows by which the first run of a pair starts earlier
TINY = np.finfo(float).tiny


def forgetting_time(
    plan: Plan, record: Job, state: np.ndarray, simulate: Simulate, lanes: int
) -> float:
    """Rows after which a run no longer depends on where it started, or inf if they are many."""
    if not plan.delay_lines:
        return 0
    depth = max(depth for _, depth in plan.delay_lines)
    runs = np.empty((2, lanes, len(state)))  # The states in the middle of a block, and at its end.
    runs[1] = state
    length, done, block = record.length, 0, 32 + 2 * depth
    while done + block < length // LANES:
        simulate(_probe(record, done, block, lanes), runs[1], runs[0])
        done += block
        middle, end = _distances(runs)
        if end <= MET:
            return done if middle > MET else done - block // 4
        remaining = math.inf
        if end < middle:
            remaining = block / 2 * math.log(FORGOTTEN / end, end / middle)
            if end < CLOSING:
                return done + 1.2 * remaining  # The slowest mode has yet to show.
        is_hopeless = done > 200 + 4 * depth and remaining > length // 2
        if is_hopeless or 32 * done > length:
            break
        block = done
    return math.inf


@np.errstate(invalid="ignore", over="ignore")
def _distances(runs: np.ndarray) -> list[float]:
    """At each moment, the most that a pair of runs differ, relative to that entry's size."""
    apart = abs(runs[:, ::2] - runs[:, 1::2]) / (abs(runs).max(axis=(0, 1)) + TINY)
    return apart.max(axis=(1, 2)).tolist()


@lru_cache(64)
def _probe(record: Job, done: int, block: int, lanes: int) -> Jobs:
    """The next block of rows for each pair of runs."""
    slots = np.arange(lanes)
    pair, is_second = np.divmod(slots, 2)
    extra = np.where(is_second, 0, LEAD) if done == 0 else 0
    starts = record.start + record.length * pair // (lanes // 2) + LEAD + done - extra
    # These rows' results go to the record's start, which the real run then overwrites.
    return Jobs(Job(starts, block + extra, block // 2 + extra, slots, record.destination), lanes)
