"""Running one long record as many short ones.

A stable network forgets where it started. So a record is cut into pieces, each piece starts early
from a guess, and all of them run side by side. The state at every seam is then compared with the
end of the piece before, and what doesn't agree to rounding is run again from the true state.
The cuts depend on the data and the network alone, never on the number of cores.

This module decides whether a cut pays, and how to make it.
"""

import math
from functools import lru_cache

import numpy as np

from dynnet.engine.forgetting import forgetting_time
from dynnet.engine.jobs import LANES, Job, Jobs, run_time, step_time
from dynnet.engine.pieces import Pieces, Simulate
from dynnet.engine.plan import Plan
from dynnet.engine.threads import planned_threads

SHORTEST_RECORD = 512
SHORTEST_PROBED = 1800  # In a shorter simulation, a probe costs more rows than it saves.
USUAL_RUN_IN = 80
FEWEST_LAPS = 32  # Few networks forget their start in fewer passes around their longest loop.
CACHE_SIZE = 1 << 19  # doubles
LEAST_WORK = 500_000  # multiply-adds that repay a cut

_pieces = lru_cache(64)(Pieces)


def cut(
    plan: Plan, work: int, records: Jobs, states: np.ndarray, simulate: Simulate
) -> Pieces | None:
    """Pieces of the records, or None if there are records enough or the network doesn't forget.

    `work` is that of one row: a simulation's, or more for a gradient.
    """
    longest, total = records.longest, records.total
    if longest < SHORTEST_RECORD or longest * work < LEAST_WORK or total > LANES * longest:
        return None
    if not _repays_probe(plan, work, longest):
        return _halves(plan, records)

    probed = records.given.length.argmax()
    record = Job(*(int(field[probed]) for field in records.given))
    lanes = _lanes_for(total, plan.work, planned_threads())
    rows = forgetting_time(plan, record, states[probed], simulate, lanes)
    if rows > longest // 3:
        return None
    run_in = 8 * math.ceil(rows / 8)  # Rounded, so that training meets the same cuts again.
    length = max(12 * run_in, 2048)
    if work > plan.work:  # BPTT records each piece, and short ones stay in the cache.
        length = min(length, max(CACHE_SIZE // (lanes * plan.row_size), 6 * run_in, 64))
    return _quickest(records, run_in, length, plan.work, lanes)


def _repays_probe(plan: Plan, work: int, rows: int) -> bool:
    """A probe only simulates, so beside a gradient it is cheap.

    It also has a fixed cost, which a short record, having less to gain, repays far later.
    """
    least = LEAST_WORK * (4 if rows >= SHORTEST_PROBED else 80)
    return rows * work >= max(SHORTEST_PROBED * plan.work, least)


def _halves(plan: Plan, records: Jobs) -> Pieces | None:
    """A half for each of two threads, in the hope that a sixth of the record is run-in enough."""
    run_in = records.longest // 6
    has_idle_thread = records.total == records.longest and planned_threads() > 1
    if has_idle_thread and run_in >= FEWEST_LAPS * plan.longest_feedback:
        return _pieces(records, run_in, 2, 1)
    return None


@lru_cache(64)
def _lanes_for(rows: int, work: int, threads: int) -> int:
    """More lanes share the cost of a step, but each needs a run-in."""

    def time(lanes: int) -> float:
        return (rows / (lanes * threads) + USUAL_RUN_IN) * step_time(lanes, work)

    return min(LANES // 2, LANES, key=time)


@lru_cache(64)
def _quickest(records: Jobs, run_in: int, length: int, work: int, lanes: int) -> Pieces | None:
    """Pieces that fill the lanes, a piece for each thread, or none: whichever takes least time."""

    def time(pieces: Pieces | None) -> float:
        jobs = pieces.jobs if pieces else records
        return run_time(jobs.given.length, jobs.lanes, work)

    at_a_time = lanes * planned_threads()
    count = at_a_time * math.ceil(records.total / (at_a_time * length))
    ways = (count, lanes), (planned_threads(), 1)
    return min([None, *(_pieces(records, run_in, *way) for way in ways)], key=time)
