"""Running one long record as many short ones.

A stable network forgets where it started. So a record is cut into pieces, each piece starts early
from a guess, and all of them run side by side. The state at every seam is then compared with the
end of the piece before, and what doesn't agree to rounding is run again from the true state.
The cuts depend on the data and the network alone, never on the number of cores.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from dynnet.data.records import all_true
from dynnet.engine.jobs import LANES, Job, Jobs
from dynnet.engine.plan import Plan
from dynnet.engine.threads import planned_threads

TOLERANCE = 1e-13  # of a seam, relative to the size of the state there
FORGOTTEN = 1e-15  # how far a run-in aims to shrink the error of its guess
SHORTEST_RECORD = 512
SHORTEST_PROBED = 1800  # In a shorter simulation, a probe costs more rows than it saves.
USUAL_RUN_IN = 80
CACHE_SIZE = 1 << 19  # doubles
FEWEST_LAPS = 32  # Few networks forget their start in fewer passes around their longest loop.

# Work is counted in multiply-adds, as `Plan.work` counts it.
LEAST_WORK = 500_000  # The least that repays a cut.
STEP_LATENCY = 200  # The work that could be done while a step waits for the one before.
TINY = np.finfo(float).tiny

# Runs jobs, moves their states on, and stores their seams: the states after their skipped rows.
Simulate = Callable[[Jobs, np.ndarray, np.ndarray], None]


class Pieces:
    """The records in pieces. `jobs` runs each one with its run-in, whose rows it skips."""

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
        starts, destinations = (
            record.start[owners] + begins,
            record.destination[owners] + begins + skips,
        )
        self.jobs = Jobs(Job(starts, ends + run_in - begins, skips, slots, destinations), lanes)

    @np.errstate(invalid="ignore", over="ignore")
    def broken(self, seams: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The pieces that didn't start where the one before them ended."""
        true, found = ends.take(self._before_guessed, 0), seams.take(self.guessed, 0)
        # An infinite size leaves NaN here, which passes no test.
        excess = abs(true - found) - TOLERANCE * abs(true)
        if all_true(excess <= 0):
            return self.guessed[:0]
        # An entry that happens to pass through zero is judged by its usual size.
        usual = np.minimum(np.sort(abs(ends), axis=0)[len(ends) // 2], 100 * abs(true).max(axis=0))
        is_close = (excess <= TOLERANCE * usual) & np.isfinite(usual)
        agrees = is_close | (true.view(np.int64) == found.view(np.int64))
        return self.guessed[~agrees.all(axis=1)]

    def died_out(self, adjoints: np.ndarray, usual: np.ndarray) -> bool:
        """Whether each piece's errors, flowing back through its run-in, were gone by its start."""
        return all_true(abs(adjoints.take(self.guessed, 0)) <= 10 * TOLERANCE * usual)

    def run(self, simulate: Simulate, states: np.ndarray) -> np.ndarray:
        """Simulate all the records, and give their final states."""
        ends = states.take(self.owners, 0)
        seams = ends.copy()
        simulate(self.jobs, ends, seams)
        is_first_repair = True
        while len(todo := self.broken(seams, ends)):
            if not is_first_repair:
                # Only a record's first broken piece is sure to follow a true one.
                todo = todo[np.diff(self.owners[todo], prepend=-1) > 0]
            seams[todo] = ends[todo] = ends[todo - 1]
            simulate(_repairs(self, tuple(todo.tolist())), ends, seams)
            is_first_repair = False
        return ends.take(self.lasts, 0)


_pieces = lru_cache(64)(Pieces)


@lru_cache(64)
def _repairs(pieces: Pieces, numbers: tuple[int, ...]) -> Jobs:
    """These pieces without their run-ins."""
    start, length, skip, slot, destination = (field[list(numbers)] for field in pieces.jobs.given)
    return Jobs(Job(start + skip, length - skip, 0, slot, destination))


def cut(
    plan: Plan, work: int, records: Jobs, states: np.ndarray, simulate: Simulate
) -> Pieces | None:
    """Pieces of the records, or None if there are records enough or the network doesn't forget.

    `work` is that of one row: a simulation's, or more for a gradient.
    """
    longest, total = records.longest, records.total
    if longest < SHORTEST_RECORD or longest * work < LEAST_WORK or total > LANES * longest:
        return None
    # A probe only simulates, so beside a gradient it is cheap. But it has a fixed cost too.
    least = LEAST_WORK * (4 if longest >= SHORTEST_PROBED else 80)
    if longest * work < max(SHORTEST_PROBED * plan.work, least):
        return _halves(plan, records)

    probed = records.given.length.argmax()
    record = Job(*(int(field[probed]) for field in records.given))
    lanes = _lanes_for(total, plan.work, planned_threads())
    rows = _forgetting_time(plan, record, states[probed], simulate, lanes)
    if rows > longest // 3:
        return None
    run_in = 8 * math.ceil(rows / 8)
    # Long pieces waste less on run-ins, but BPTT's record of short ones stays in the cache.
    in_cache = CACHE_SIZE // (lanes * plan.row_size)
    length = max(min(max(12 * run_in, 2048), in_cache), 6 * run_in, 64)
    return _quickest(records, run_in, length, plan.work, lanes)


def _halves(plan: Plan, records: Jobs) -> Pieces | None:
    """A half for each of two threads, in the hope that a sixth of the record is run-in enough."""
    run_in = records.longest // 6
    has_idle_thread = records.total == records.longest and planned_threads() > 1
    if has_idle_thread and run_in >= FEWEST_LAPS * plan.longest_feedback:
        return _pieces(records, run_in, 2, 1)
    return None


def _step_time(lanes: int, work: int) -> int:
    """Reading the weights takes about as long as one more lane would."""
    return STEP_LATENCY + work * (lanes + 1)


@lru_cache(64)
def _lanes_for(rows: int, work: int, threads: int) -> int:
    """More lanes share the cost of a step, but each needs a run-in."""

    def time(lanes: int) -> float:
        return (rows / (lanes * threads) + USUAL_RUN_IN) * _step_time(lanes, work)

    return min(LANES // 2, LANES, key=time)


@lru_cache(64)
def _quickest(records: Jobs, run_in: int, length: int, work: int, lanes: int) -> Pieces | None:
    """Pieces that fill the lanes, a piece for each thread, or none: whichever takes least time."""

    def time(pieces: Pieces | None) -> float:
        jobs = pieces.jobs if pieces else records
        return jobs.duration * _step_time(jobs.lanes, work)

    at_a_time = lanes * planned_threads()
    count = at_a_time * math.ceil(records.total / (at_a_time * length))
    ways = (count, lanes), (planned_threads(), 1)
    return min([None, *(_pieces(records, run_in, *way) for way in ways)], key=time)


def _forgetting_time(
    plan: Plan, record: Job, state: np.ndarray, simulate: Simulate, lanes: int
) -> float:
    """Rows after which a run no longer depends on where it started.

    At several places in the record, two runs start a little apart in time. The rate at which they
    close in is extrapolated, since waiting for them to meet would cost as much as the run-in.
    """
    if not plan.delay_lines:
        return 0
    depth = max(depth for _, depth in plan.delay_lines)
    runs = np.empty((2, lanes, len(state)))  # The states in the middle of a block, and at its end.
    runs[1] = state
    length, done, block = record.length, 0, 32 + 2 * depth
    while done + block < length // LANES:
        simulate(_probe(record, done, block, lanes), runs[1], runs[0])
        done += block
        with np.errstate(invalid="ignore", over="ignore"):
            apart = np.abs(runs[:, ::2] - runs[:, 1::2]).max(axis=1)
            middle, end = (apart / (np.abs(runs).max(axis=(0, 1)) + TINY)).max(axis=1).tolist()
        if end <= 10 * FORGOTTEN:
            return done if middle > 10 * FORGOTTEN else done - block // 4
        remaining = (
            block / 2 * math.log(FORGOTTEN / end, end / middle) if end < middle else math.inf
        )
        if end < 1e-3 and end < middle:
            return done + 1.2 * remaining  # The slowest mode has yet to show.
        is_hopeless = done > 200 + 4 * depth and remaining > length // 2
        if is_hopeless or 32 * done > length:
            break
        block = done
    return math.inf


@lru_cache(64)
def _probe(record: Job, done: int, block: int, lanes: int) -> Jobs:
    """The next block of rows for each pair of runs, the first of which began earlier."""
    lead = 16
    pair, is_second = np.divmod(np.arange(lanes), 2)
    extra = np.where(is_second, 0, lead) if done == 0 else 0
    starts = record.start + record.length * pair // (lanes // 2) + lead + done - extra
    # These rows' results go to the record's start, which the real run then overwrites.
    return Jobs(
        Job(starts, block + extra, block // 2 + extra, np.arange(lanes), record.destination), lanes
    )
