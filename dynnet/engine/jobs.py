"""Jobs: the stretches of rows that a kernel runs, each from a state of its own."""

from __future__ import annotations

import math
from collections.abc import Iterator
from copy import copy
from functools import cached_property, lru_cache
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from dynnet.engine.threads import core_count, planned_threads

LANES = 8  # Jobs that run side by side, in the lanes of the CPU's vectors.

# Work is counted in multiply-adds, as `Plan.work` counts it.
CALL_WORK = 200_000_000  # The most for one kernel call, so that Ctrl-C is answered.
SHARE_WORK = 100_000  # The least that repays handing it to another thread.
STEP_LATENCY = 500  # The work that could be done while a step waits for the one before.
SHARE_STEPS = 16  # The fewest that repay a share's own sum of the gradient.

Number = TypeVar("Number")


class Job(NamedTuple, Generic[Number]):
    """One job, or with arrays for its fields, many."""

    start: Number  # its first row in the tables
    length: Number
    skip: Number  # rows at its start that give no result and no error
    slot: Number  # its row in the array of states
    destination: Number  # where its first result goes


class Shape(NamedTuple):
    """What a kernel must be compiled for, to run some jobs."""

    lanes: int
    seams: bool  # whether it stores each job's state after the rows that it skips


ALONE = Shape(1, seams=False)


class Jobs:
    """A table with a job in each row, and the sizes that a kernel's arrays must have for it.

    In lanes the jobs come longest first, and the table is padded with empty ones.
    """

    def __init__(self, given: Job, lanes: int) -> None:
        self.lanes, count = lanes, len(given.start)
        table = np.zeros((count + LANES, len(given)), np.int64)
        for field, column in enumerate(given):
            table[:count, field] = column
        self.given = job = Job(*table[:count].copy().T)
        if table.min() < 0 or (job.skip > job.length).any():
            raise ValueError("jobs must lie within the data")
        if lanes > 1:
            table[:count] = table[np.argsort(-job.length, kind="stable")]
        # Lanes always get seams, so that cut records and whole ones share a kernel.
        self.shape = Shape(self.lanes, self.lanes > 1 or bool(job.skip.any()))
        self.groups = -(-count // self.lanes)
        self.table = table[: self.groups * self.lanes]
        self.table.flags.writeable = False

        ends = job.start + job.length, job.destination + job.length - job.skip, job.slot + 1
        rows, results, slots = (int(end.max(initial=0)) for end in ends)
        self.needs = {"rows": rows, "results": results, "slots": slots}
        self.total = int(job.length.sum())
        self.divide([0, self.groups])
        self._calls: dict[tuple[int, int | None], list[tuple[Jobs, list[Jobs]]]] = {}

    @classmethod
    def quickest(cls, given: Job, work: int) -> Jobs:
        """The jobs in lanes or each by itself, whichever suits rows of this much work."""
        return cls(given, min(1, LANES, key=lambda lanes: run_time(given.length, lanes, work)))

    def divide(self, bounds: list[int]) -> None:
        """Share k, which one thread runs, is the groups from bounds[k] up to bounds[k + 1]."""
        lengths = self.table[bounds[0] * self.lanes : bounds[-1] * self.lanes, 1]
        self.shares, self.longest = len(bounds) - 1, int(lengths.max(initial=0))
        self.needs = self.needs | {"shares": self.shares}
        self.header = np.array([self.longest, *bounds], np.int64)

    @cached_property
    def leave_no_gaps(self) -> bool:
        """Whether the results lie end to end from row 0."""
        job = self.given
        return np.array_equal(job.destination, np.cumsum(job.length) - job.length)

    def calls(self, work: int, most_rows: int | None = None) -> list[tuple[Jobs, list[Jobs]]]:
        """The jobs as segments that follow one another in time, each with its kernel calls.

        `work` is one row's. The shares follow from it alone, so that sums have a fixed order.
        """
        if not (calls := self._calls.get(key := (work, most_rows))):
            segments = self._segments(most_rows or CALL_WORK // (work * self.lanes) + 1)
            calls = self._calls[key] = [(each, list(each._waves(work))) for each in segments]
        return calls

    def _segments(self, rows: int) -> Iterator[Jobs]:
        if self.longest <= rows:
            yield self
            return
        job = self.given
        for done in range(0, self.longest, rows):
            passed = np.minimum(done, job.length)
            length = np.minimum(job.length - passed, rows)
            skip = np.clip(job.skip - passed, 0, length)
            destination = job.destination + np.maximum(passed - job.skip, 0)
            segment = Jobs(Job(job.start + passed, length, skip, job.slot, destination), self.lanes)
            segment.shape = self.shape
            yield segment

    def _waves(self, work: int) -> Iterator[Jobs]:
        """Shares of about equal work, as many at a time as all cores finish in a short call."""
        lengths = self.table[:: self.lanes, 1]
        steps = int(lengths.sum())
        work *= steps * self.lanes
        worthwhile = min(2 * math.isqrt(work // (2 * SHARE_WORK)), steps // SHARE_STEPS)
        count = max(work // CALL_WORK + 1, worthwhile)
        middles = np.cumsum(lengths) - lengths / 2
        inner = middles.searchsorted(np.arange(1, count) * (steps / count)).tolist()
        bounds = sorted({0, *inner, self.groups})
        at_a_time = core_count() * max(1, CALL_WORK * (len(bounds) - 1) // (work + 1))
        for first in range(0, len(bounds) - 1, at_a_time):
            wave = copy(self)  # What it needs of the arrays is no more than all the jobs do.
            wave.divide(bounds[first : first + at_a_time + 1])
            yield wave


def step_time(lanes: int, work: int) -> int:
    """In multiply-adds. Reading the weights takes about as long as one more lane would."""
    return STEP_LATENCY + work * (lanes + 1)


def run_time(lengths: np.ndarray, lanes: int, work: int) -> float:
    """What the busiest thread takes, when jobs of these lengths are shared out in lanes."""
    steps = np.sort(lengths)[::-lanes]
    return max(steps.max(initial=0), steps.sum() / planned_threads()) * step_time(lanes, work)


def record_jobs(spans: np.ndarray, work: int = 0, end_to_end: bool = False) -> Jobs:
    """A job for each span. Its results go to its own rows, or else follow the last span's."""
    as_bytes = spans.astype(np.int64, copy=False).tobytes()
    return _record_jobs(as_bytes, work, end_to_end, planned_threads())


@lru_cache(64)  # Training runs the same spans again and again, and for a short record this is slow.
def _record_jobs(spans: bytes, work: int, end_to_end: bool, _threads: int) -> Jobs:
    starts, stops = np.frombuffer(spans, np.int64).reshape(-1, 2).T
    lengths = stops - starts
    destinations = np.cumsum(lengths) - lengths if end_to_end else starts
    return Jobs.quickest(Job(starts, lengths, 0, np.arange(len(starts)), destinations), work)


ONE_ROW = record_jobs(np.array([[0, 1]]))
