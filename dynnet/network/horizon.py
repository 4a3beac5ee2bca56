"""Predictions several rows ahead of the measurements."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dynnet.engine.batch import Batch
from dynnet.engine.engine import FREE, Engine
from dynnet.engine.jobs import LANES, Job, Jobs

BRANCHES_SIZE = 1 << 19  # Doubles of branch states held at a time.


def predict_ahead(engine: Engine, batch: Batch, horizon: int) -> np.ndarray:
    """From the forced run's state before each row, run `horizon` rows free and keep the last."""
    assert batch.measured is not None
    plan = engine.plan
    predictions = np.empty_like(batch.measured)
    step = max(1, BRANCHES_SIZE // plan.state_size)
    for (start, stop), state in zip(batch.spans.tolist(), batch.states, strict=True):
        if start == stop:
            continue
        length = min(horizon, stop - start)
        last_branch = stop - length
        for first in range(start, last_branch + 1, step):
            starts = np.arange(first, min(first + step, last_branch + 1))
            rows = slice(first, first + len(starts))
            spans = np.array([[0, len(starts)]])
            forced = Batch(batch.inputs[rows], spans, state[None], batch.measured[rows])
            states, state = _states_before_each_row(engine, forced)
            # Early rows have nothing to branch from, so the first branch gives all of its own.
            skip = np.where(starts == start, 0, length - 1)
            jobs = Jobs(Job(starts, length, skip, starts - first, starts + skip), LANES)
            tables, seams = {"inputs": batch.inputs}, np.empty_like(states)
            engine.simulate(FREE, plan.outputs, tables, predictions, jobs, states, seams)
    return predictions


def _states_before_each_row(engine: Engine, forced: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Those states, and the one after the last row."""
    stored, (final,) = engine.run(forced, engine.state_slices, stored=True)
    states, column = np.empty((len(stored), len(final))), 0
    for signal, place in engine.plan.state_slices.items():
        rows = np.append(forced.states[0, place], stored[:, column : column + signal.size])
        states[:, place] = sliding_window_view(rows, place.stop - place.start)[: -1 : signal.size]
        column += signal.size
    return states, final
