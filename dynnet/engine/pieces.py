"""Records in pieces that each start early from a guess, and the checks of their seams."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from dynnet.data.records import all_true
from dynnet.engine.jobs import Job, Jobs

TOLERANCE = 1e-13  # of a seam, relative to the size of the state there

# Runs jobs, moves their states on, and stores their seams: the states after their skipped rows.
Simulate = Callable[[Jobs, np.ndarray, np.ndarray], None]


class Pieces:
    """The records in about `count` pieces. `jobs` runs each with its run-in, whose rows it skips.

    `owners` gives each piece's record, and `firsts` and `lasts` each record's first and last piece.
    """

    def __init__(self, records: Jobs, run_in: int, count: int, lanes: int) -> None:
        record = records.given
        counts = np.maximum(1, record.length * count // records.total)
        counts[record.length <= 2 * run_in] = 1
        self.owners = owners = np.repeat(np.arange(len(counts)), counts)
        self.lasts = np.cumsum(counts) - 1
        self.firsts = self.lasts + 1 - counts
        slots = np.arange(len(owners))
        numbers = slots - self.firsts[owners]
        (self.guessed,) = np.nonzero(numbers)
        self._before_guessed = self.guessed - 1
        # With their run-ins, a record's pieces are all equally long.
        rest = record.length[owners] - run_in
        begins, ends = ((numbers + k) * rest // counts[owners] for k in (0, 1))
        skips = np.where(numbers, run_in, 0)
        starts = record.start[owners] + begins
        destinations = record.destination[owners] + begins + skips
        self.jobs = Jobs(Job(starts, ends + run_in - begins, skips, slots, destinations), lanes)

    @np.errstate(invalid="ignore", over="ignore")
    def broken(self, seams: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The pieces that didn't start where the one before them ended."""
        true, found = ends.take(self._before_guessed, 0), seams.take(self.guessed, 0)
        # An infinite size leaves NaN here, which passes no test.
        excess = abs(true - found) - TOLERANCE * abs(true)
        if all_true(excess <= 0):
            return self.guessed[:0]
        # An entry that passes through zero is judged by its usual size. One that rests near zero,
        # as large terms cancel, has their rounding errors. But it may just have smaller units.
        usual = _median(abs(ends))
        usual = np.minimum(np.maximum(usual, _median(usual) / 10), 100 * abs(true).max(axis=0))
        is_close = (excess <= TOLERANCE * usual) & np.isfinite(usual)
        agrees = is_close | (true.view(np.int64) == found.view(np.int64))
        return self.guessed[~agrees.all(axis=1)]

    def died_out(self, adjoints: np.ndarray, usual: np.ndarray) -> bool:
        """Whether each piece's errors, flowing back through its run-in, were gone by its start."""
        return all_true(abs(adjoints.take(self.guessed, 0)) <= 10 * TOLERANCE * usual)

    def run(self, simulate: Simulate, states: np.ndarray, work: int) -> np.ndarray:
        """Simulate all the records, and give their final states. `work` is one row's."""
        ends = states.take(self.owners, 0)
        seams = ends.copy()
        simulate(self.jobs, ends, seams)
        is_first_repair = True
        while len(todo := self.broken(seams, ends)):
            if not is_first_repair:
                # Only a record's first broken piece is sure to follow a true one.
                todo = todo[np.diff(self.owners[todo], prepend=-1) > 0]
            seams[todo] = ends[todo] = ends[todo - 1]
            simulate(_repairs(self, tuple(todo.tolist()), work), ends, seams)
            is_first_repair = False
        return ends.take(self.lasts, 0)


def _median(values: np.ndarray) -> np.ndarray:
    """Along the first axis, with NaN as the greatest."""
    return np.sort(values, axis=0)[len(values) // 2]


@lru_cache(64)
def _repairs(pieces: Pieces, numbers: tuple[int, ...], work: int) -> Jobs:
    """These pieces without their run-ins."""
    start, length, skip, slot, destination = (field[list(numbers)] for field in pieces.jobs.given)
    return Jobs.quickest(Job(start + skip, length - skip, 0, slot, destination), work)


@np.errstate(over="ignore", invalid="ignore")
def matrices_agree(true: np.ndarray, found: np.ndarray) -> bool:
    """Whether they are equal to rounding, whatever the units of each row and column."""
    size = abs(true)
    by_row, by_column = size.max(axis=1, initial=0), size.max(axis=0, initial=0)
    usual = np.outer(by_row / (by_row.max(initial=0) or 1), by_column)
    return all_true(abs(true - found) - TOLERANCE * (size + usual) <= 0)
