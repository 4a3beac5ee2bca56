"""Cutting records into chunks for RTRL, whose rows of results are too wide to hold all at once.

Rows are counted through the records laid end to end, so a chunk may start or stop within a record.
"""

from functools import lru_cache
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from dynnet.engine.jobs import Job, Jobs

LONGEST_RUN_IN = 4096


class Chunk(NamedTuple):
    """One kernel call."""

    jobs: Jobs
    fresh_shares: list[int]  # Those that start a record. The others go on from their last chunk.


class Halves(NamedTuple):
    """Chunks with a share for each half of the rows.

    The second half has its own states, which follow the first half's.
    """

    run_in: list[Chunk]  # While the second half runs in, the first is under way.
    rest: list[Chunk]
    middle: int  # the row after the first half
    record: int  # that of the row before it


@lru_cache(64)
def chunks(records: Jobs, most_rows: int, first_row: int = 0) -> list[Chunk]:
    """The rows from `first_row` on. Each chunk's results start at row 0."""
    found = []
    for low, high in pairwise(_even_cuts(first_row, records.total, most_rows)):
        job, is_fresh = _between(records, low, high)
        jobs = Jobs(job._replace(destination=job.destination - low), lanes=1)
        found.append(Chunk(jobs, [0] if is_fresh else []))
    return found


@lru_cache(64)
def halves(records: Jobs, most_rows: int) -> Halves:
    """Each result goes to its own row, where the first half overwrites those of the run-in."""
    run_in = min(records.total // 8, LONGEST_RUN_IN)
    run_in += (records.total - run_in) % 2
    middle = (records.total + run_in) // 2
    lead = middle - run_in  # of the second half over the first

    def side_by_side(low: int, high: int) -> Chunk:
        first, first_is_fresh = _between(records, low, high)
        second, second_is_fresh = _between(records, low + lead, high + lead)
        second = second._replace(slot=second.slot + records.needs["slots"])
        jobs = Jobs(Job(*map(np.append, first, second)), lanes=1)
        jobs.divide([0, len(first.start), jobs.groups])
        return Chunk(jobs, np.flatnonzero([first_is_fresh, second_is_fresh]).tolist())

    def phase(low: int, high: int) -> list[Chunk]:
        return list(starmap(side_by_side, pairwise(_even_cuts(low, high, most_rows))))

    (record,) = _between(records, middle - 1, middle)[0].slot
    return Halves(phase(0, run_in), phase(run_in, middle), middle, int(record))


def _even_cuts(low: int, high: int, most_rows: int) -> list[int]:
    """The bounds of equal chunks. An even number of them keeps two threads equally busy."""
    count = -(-(high - low) // most_rows)
    if count > 1:
        count += count % 2
    return sorted({low, *(low + (high - low) * (n + 1) // count for n in range(count))})


def _between(records: Jobs, low: int, high: int) -> tuple[Job, bool]:
    """The jobs for these rows, and whether the first of them starts a record."""
    record = records.given
    ends = np.cumsum(record.length)
    begins = ends - record.length
    met = np.arange(ends.searchsorted(low, "right"), begins.searchsorted(high))
    first, stop = np.maximum(begins[met], low), np.minimum(ends[met], high)
    starts = record.start[met] + first - begins[met]
    job = Job(starts, stop - first, np.zeros_like(met), record.slot[met], first)
    return job, begins[met[0]] == low
